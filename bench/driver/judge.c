/* From the rounds' values to quartiles, ratios and verdicts. */
#include "driver/judge.h"

#include "driver/format.h"
#include "driver/results.h"
#include "harness/scenario.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An executor that takes more CPU than this at a light load does not sleep. */
#define SLEEPER_CPU_PERCENT 5

static int compare_values(const void *left, const void *right)
{
	const double difference = *(const double *)left - *(const double *)right;

	return (difference > 0) - (difference < 0);
}

static double quantile(const double *sorted, unsigned count, double fraction)
{
	const double place = fraction * (count - 1);
	const double below = sorted[(unsigned)floor(place)];

	return below + (sorted[(unsigned)ceil(place)] - below) * (place - floor(place));
}

static void summarise(struct figure *figure)
{
	double sorted[MAX_ROUNDS];

	memcpy(sorted, figure->values, sizeof(sorted));
	qsort(sorted, figure->count, sizeof(*sorted), compare_values);
	figure->low = quantile(sorted, figure->count, 0.25);
	figure->median = quantile(sorted, figure->count, 0.5);
	figure->high = quantile(sorted, figure->count, 0.75);
}

static const struct entry *best_under(const struct row *row, const char *name, double max_cpu_percent)
{
	const struct entry *best = NULL;
	double lowest = INFINITY;

	for (unsigned i = 0; i < row->entry_count; i++) {
		const struct entry *entry = &row->entries[i];
		const struct figure *figure = find_figure(entry, name);
		const struct figure *cpu = find_figure(entry, "cpu_percent");

		if (!figure || !entry->contender->executor || strcmp(entry->contender->name, "heddle") == 0)
			continue;
		if (figure->median < lowest && (!cpu || cpu->median <= max_cpu_percent)) {
			best = entry;
			lowest = figure->median;
		}
	}
	return best;
}

const struct entry *best_rival(const struct row *row, const char *figure)
{
	return best_under(row, figure, INFINITY);
}

double advantage(const struct figure *ours, const struct figure *theirs)
{
	return ours && theirs && ours->median > 0 ? theirs->median / ours->median : NAN;
}

/* Heddle's own reference alone is too small a field for any claim about the best. */
static bool has_peer(const struct row *row, const char *figure)
{
	for (const struct entry *entry = row->entries; entry < row->entries + row->entry_count; entry++)
		if (find_figure(entry, figure) && entry->contender->executor &&
		    !strstr(BOTH_BUILDS, entry->contender->name))
			return true;
	return false;
}

static const struct entry *find_rival(const struct row *row, const struct target *target)
{
	const char *main_figure = row->scenario->workload->shown[0];

	if (strcmp(target->rival, BEST) == 0)
		return has_peer(row, target->figure) ? best_rival(row, target->figure) : NULL;
	if (strcmp(target->rival, BEST_SLEEPER) == 0)
		return has_peer(row, main_figure) ? best_under(row, main_figure, SLEEPER_CPU_PERCENT) : NULL;
	return find_entry(row, target->rival);
}

static void word_goal(char *text, size_t size, const struct target *target)
{
	char demand[64];

	if (target->rule == RULE_AT_MOST) {
		char limit[32];

		format_value(limit, sizeof(limit), target->figure, target->value);
		snprintf(demand, sizeof(demand), "at most %s", limit);
	} else if (target->rule == RULE_NO_WORSE) {
		snprintf(demand, sizeof(demand), "no worse than %s", target->rival);
	} else if (target->value < 1) {
		snprintf(demand, sizeof(demand), "within %gx of %s", 1 / target->value, target->rival);
	} else {
		snprintf(demand, sizeof(demand), "%gx lower than %s", target->value, target->rival);
	}
	snprintf(text, size, "%s%s%s %s", target->subject ? target->subject : "", target->subject ? "'s " : "",
		 target->figure, demand);
}

/* Names the rival only when the target does not. */
static void word_ratio(char *text, size_t size, double ratio, const struct target *target, const struct entry *rival)
{
	const bool named = strcmp(target->rival, rival->label) == 0;

	snprintf(text, size, "%.2fx %s%s%s", ratio < 1 ? 1 / ratio : ratio, ratio < 1 ? "higher" : "lower",
		 named ? "" : " than ", named ? "" : rival->label);
}

/* Half the notch of a box plot: two medians differ, at about 95% confidence, when their notches do not overlap. */
static double noise(const struct figure *figure)
{
	return 1.58 * (figure->high - figure->low) / sqrt(figure->count);
}

static void judge_target(const struct row *row, const struct target *target, struct verdict *verdict)
{
	const struct entry *judged = find_entry(row, target->subject ? target->subject : "heddle");
	const struct entry *rival = target->rival ? find_rival(row, target) : NULL;
	const struct figure *ours = find_figure(judged, target->figure);
	const struct figure *theirs = find_figure(rival, target->figure);
	const double ratio = advantage(ours, theirs);
	bool met;

	verdict->target = target;
	word_goal(verdict->goal, sizeof(verdict->goal), target);
	if (!ours)
		return;
	if (target->rule == RULE_AT_MOST) {
		met = ours->median <= target->value;
		format_value(verdict->result, sizeof(verdict->result), target->figure, ours->median);
	} else if (rival && theirs) {
		met = target->rule == RULE_NO_WORSE ? ours->median - theirs->median <= noise(ours) + noise(theirs)
						    : theirs->median >= ours->median * target->value;
		word_ratio(verdict->result, sizeof(verdict->result), ratio, target, rival);
	} else {
		return;
	}
	verdict->outcome = met ? MET : MISSED;
}

void judge_row(struct row *row)
{
	const struct target *targets = row->scenario->targets;

	for (unsigned i = 0; i < row->entry_count; i++)
		for (unsigned j = 0; j < row->entries[i].figure_count; j++)
			summarise(&row->entries[i].figures[j]);
	for (unsigned i = 0; i < MAX_TARGETS && targets[i].rule != RULE_NONE; i++)
		judge_target(row, &targets[i], &row->verdicts[row->verdict_count++]);
}
