/* The parts of heddle-bench: it starts runners, collects their figures, judges them and writes them out. */
#pragma once

#include "harness/harness.h"

#include <stdio.h>
#include <sys/types.h>

#define MAX_ROUNDS 99
#define MAX_FIGURES 24
#define MAX_ENTRIES 16
#define TEXT_SIZE 160

/* Something that is measured. */
struct contender {
	const char *name;
	const char *runner; /* Beside heddle-bench. */
	bool executor;	    /* False for what is shown only for scale, and is never a rival. */
	bool java;
	bool chosen;
	bool built;
	char version[TEXT_SIZE];
};

struct figure {
	char name[32];
	unsigned count;
	double values[MAX_ROUNDS]; /* One a round. */
	double low, median, high;  /* The quartiles. */
};

/* One subject's measurements of one scenario. */
struct entry {
	const struct contender *contender;
	const struct scenario *scenario;
	const char *label; /* The subject's name, or the scenario's when it is only there as a rival. */
	struct figure figures[MAX_FIGURES];
	unsigned figure_count;
	bool not_applicable;
	char error[TEXT_SIZE];
	char note[TEXT_SIZE];
};

enum outcome {
	UNJUDGED,
	MET,
	MISSED
};

struct verdict {
	const struct target *target;
	enum outcome outcome;
	char goal[TEXT_SIZE];
	char result[TEXT_SIZE];
};

/* All that is known of one scenario. */
struct row {
	const struct scenario_group *group;
	const struct scenario *scenario;
	const char *skipped; /* Why, or NULL. */
	struct entry entries[MAX_ENTRIES];
	unsigned entry_count;
	struct verdict verdicts[MAX_TARGETS];
	unsigned verdict_count;
};

struct run {
	struct row *rows;
	size_t row_count;
	struct contender *contenders;
	size_t contender_count;
	unsigned rounds;
	unsigned budget_ms;
	char machine[2 * TEXT_SIZE];
};

/* launch.c */

/* Finds out whether the contender's runner was built and starts, and its version. */
void probe_contender(struct contender *contender);
/* Adds one round to the entry, from a fresh process. */
void measure_entry(struct entry *entry, unsigned budget_ms);

/* surroundings.c */

unsigned machine_cpus(void);
void describe_machine(char *text, size_t size);
/* Returns NULL, or why this machine cannot provide them. */
const char *surroundings_set_up(enum surroundings surroundings);
/* In a new child: moves it into the surroundings that are set up. */
bool surroundings_enter(void);
/* Async-signal-safe. */
void surroundings_tear_down(void);
/* Like fork(), but the child does not outlive this process. */
pid_t fork_bound(void);

/* judge.c */

/* Works out the quartiles and the verdicts. */
void judge_row(struct row *row);
/* These return NULL when there is none, and take NULL for an entry. */
const struct entry *find_entry(const struct row *row, const char *label);
const struct figure *find_figure(const struct entry *entry, const char *name);
const struct entry *best_rival(const struct row *row, const char *figure);
/* How many times lower our median is than theirs. NAN if either is missing, or ours is 0. */
double advantage(const struct figure *ours, const struct figure *theirs);

/* tables.c */

/* Three digits, and the unit that ends the figure's name. */
void format_value(char *text, size_t size, const char *figure, double value);
void print_heading(FILE *out, const struct run *run);
void print_row(FILE *out, const struct row *row);
void print_summary(FILE *out, const struct run *run);
void write_markdown(FILE *out, const struct run *run);

/* data.c */

void write_json(FILE *out, const struct run *run);
void write_tsv(FILE *out, const struct run *run);

static inline const char *outcome_name(enum outcome outcome)
{
	static const char *const names[] = {[UNJUDGED] = "not measured", [MET] = "met", [MISSED] = "missed"};

	return names[outcome];
}
