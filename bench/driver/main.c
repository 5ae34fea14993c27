/* heddle-bench: the command line, the choice of scenarios and subjects, and the order of the measurements. */
#include "driver/driver.h"

#include <err.h>
#include <fnmatch.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define USAGE_ERROR 2
#define SLOW_ROUNDS 3

static const char usage[] =
	"Usage: heddle-bench [OPTION]... [SCENARIO]...\n"
	"Measures Heddle beside its reference build and other executors, and judges its targets.\n"
	"A SCENARIO is a name, a part of one that ends at a slash (timer), or a pattern ('*/1x1').\n"
	"\n"
	"  -l, --list            list the scenarios and the subjects, and run nothing\n"
	"  -q, --quick           the headline scenarios against the reference, in about 10 s\n"
	"  -s, --subjects LIST   only these, separated by commas\n"
	"  -r, --rounds N        measurements of each subject, interleaved (default 5; 3 in slow scenarios)\n"
	"  -t, --time MS         the length of one measurement (default 100)\n"
	"  -j, --json FILE       write every figure of every round; - means standard output\n"
	"  -m, --markdown FILE   write the tables as Markdown\n"
	"      --tsv FILE        write the quartiles as tab-separated values\n"
	"  -h, --help            show this text\n"
	"\n"
	"The exit status is 1 if a measurement crashes, hangs, or loses or repeats a task, and 2 for a usage\n"
	"error. A missed target does not change it. To profile one measurement, run bench/run-SUBJECT SCENARIO.\n";

static struct contender contenders[] = {
	{"heddle", "run-heddle", .executor = true},
	{"reference", "run-reference", .executor = true},
	{"textbook", "run-textbook", .executor = true},
	{"glib", "run-glib", .executor = true},
	{"libuv", "run-libuv", .executor = true},
	{"libevent", "run-libevent", .executor = true},
	{"asio", "run-asio", .executor = true},
	{"tbb", "run-tbb", .executor = true},
	{"taskflow", "run-taskflow", .executor = true},
	{"folly", "run-folly", .executor = true},
	{"jdk", "run-jdk.jar", .executor = true, .java = true},
	{"moodycamel", "run-moodycamel", .executor = false},
	{"machine", "run-textbook", .executor = false},
};

static struct output {
	int option;
	void (*write)(FILE *out, const struct run *run);
	const char *path;
	FILE *file;
} outputs[] = {{'j', .write = write_json}, {'m', .write = write_markdown}, {'T', .write = write_tsv}};

static struct run run = {
	.contenders = contenders, .contender_count = LENGTH(contenders), .rounds = 5, .budget_ms = 100};
static const char *subject_list;
static bool quick;
static bool list_only;
static bool slow_rows_get_all_rounds;

static unsigned parse_number(const char *option, const char *text, long max)
{
	char *end;
	const long value = strtol(text, &end, 10);

	if (end == text || *end || value < 1 || value > max)
		errx(USAGE_ERROR, "%s takes a number from 1 to %ld, not '%s'", option, max, text);
	return (unsigned)value;
}

static void set_output(int option, const char *path)
{
	for (size_t i = 0; i < LENGTH(outputs); i++) {
		if (outputs[i].option == option) {
			outputs[i].path = path;
			return;
		}
	}
	errx(USAGE_ERROR, "see heddle-bench --help");
}

static void parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{"list", no_argument, NULL, 'l'},	    {"quick", no_argument, NULL, 'q'},
		{"subjects", required_argument, NULL, 's'}, {"rounds", required_argument, NULL, 'r'},
		{"time", required_argument, NULL, 't'},	    {"json", required_argument, NULL, 'j'},
		{"markdown", required_argument, NULL, 'm'}, {"tsv", required_argument, NULL, 'T'},
		{"help", no_argument, NULL, 'h'},	    {0},
	};

	for (int option; (option = getopt_long(argc, argv, "lqs:r:t:j:m:h", options, NULL)) != -1;) {
		switch (option) {
		case 'l':
			list_only = true;
			break;
		case 'q':
			quick = true;
			break;
		case 's':
			subject_list = optarg;
			break;
		case 'r':
			run.rounds = parse_number("--rounds", optarg, MAX_ROUNDS);
			slow_rows_get_all_rounds = true;
			break;
		case 't':
			run.budget_ms = parse_number("--time", optarg, 10000);
			break;
		case 'h':
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		default:
			set_output(option, optarg);
		}
	}
}

/* Tells whether `word` is in a list that spaces or commas separate. */
static bool listed(const char *list, const char *word, size_t length)
{
	while (*list) {
		const size_t item = strcspn(list, " ,");

		if (item == length && strncmp(list, word, length) == 0)
			return true;
		list += item + (list[item] != '\0');
	}
	return false;
}

static void choose_contenders(void)
{
	const char *list = subject_list || !quick ? subject_list : BOTH_BUILDS " libevent";

	for (const char *word = list; word && *word; word += strspn(word, " ,")) {
		const size_t length = strcspn(word, " ,");
		size_t i = 0;

		while (i < LENGTH(contenders) && !listed(contenders[i].name, word, length))
			i++;
		if (i == LENGTH(contenders))
			errx(USAGE_ERROR, "there is no subject '%.*s'; see --list", (int)length, word);
		word += length;
	}
	for (struct contender *contender = contenders; contender < contenders + LENGTH(contenders); contender++) {
		contender->chosen = !list || listed(list, contender->name, strlen(contender->name));
		if (contender->chosen)
			probe_contender(contender);
	}
}

static bool matches(const char *pattern, const char *name)
{
	const size_t length = strlen(pattern);

	if (length > 0 && pattern[length - 1] == '/')
		return strncmp(pattern, name, length) == 0;
	return fnmatch(pattern, name, FNM_LEADING_DIR) == 0;
}

static bool wanted(const struct scenario *scenario, char *const *patterns)
{
	if ((quick && !scenario->quick) || scenario->min_cpus > machine_cpus())
		return false;
	for (char *const *pattern = patterns; *pattern; pattern++)
		if (matches(*pattern, scenario->name))
			return true;
	return !*patterns;
}

static void add_entry(struct row *row, const struct contender *contender, const struct scenario *scenario)
{
	const char *label = scenario == row->scenario ? contender->name : scenario->name;

	if (contender->built && !find_entry(row, label) && row->entry_count < MAX_ENTRIES)
		row->entries[row->entry_count++] =
			(struct entry){.contender = contender, .scenario = scenario, .label = label};
}

static void add_entries(struct row *row)
{
	const struct scenario *scenario = row->scenario;
	const char *list = scenario->subjects ? scenario->subjects : row->group->subjects;
	const bool all_executors = !list || listed(list, "executors", strlen("executors"));

	for (const struct contender *contender = contenders; contender < contenders + LENGTH(contenders); contender++)
		if ((all_executors && contender->executor) ||
		    (list && listed(list, contender->name, strlen(contender->name))))
			add_entry(row, contender, scenario);
	/* A scenario that is another's rival runs again, in turn with it, so that both see the same machine. */
	for (const struct target *target = scenario->targets; target < scenario->targets + MAX_TARGETS; target++)
		if (target->rival && catalogue_find(target->rival))
			add_entry(row, &contenders[0], catalogue_find(target->rival));
}

static void choose_rows(char *const *patterns)
{
	size_t total = 1;

	for (const struct scenario_group *group = catalogue_groups(); group; group = group->next)
		total += group->count;
	run.rows = calloc(total, sizeof(*run.rows));
	if (!run.rows)
		err(EXIT_FAILURE, "calloc");
	for (const struct scenario_group *group = catalogue_groups(); group; group = group->next) {
		for (size_t i = 0; i < group->count; i++) {
			struct row *row = &run.rows[run.row_count];

			if (!wanted(&group->scenarios[i], patterns))
				continue;
			row->group = group;
			row->scenario = &group->scenarios[i];
			add_entries(row);
			run.row_count += row->entry_count > 0;
		}
	}
	for (char *const *pattern = patterns; *pattern; pattern++) {
		size_t i = 0;

		while (i < run.row_count && !matches(*pattern, run.rows[i].scenario->name))
			i++;
		if (i == run.row_count)
			errx(USAGE_ERROR, "no scenario for these subjects matches '%s'; see --list", *pattern);
	}
	if (run.row_count == 0)
		errx(USAGE_ERROR, "none of these subjects is built; see --list");
}

static void list_everything(void)
{
	for (size_t i = 0; i < run.row_count; i++) {
		if (i == 0 || run.rows[i].group != run.rows[i - 1].group)
			printf("%s\n", run.rows[i].group->title);
		printf("  %-28s %s\n", run.rows[i].scenario->name, run.rows[i].scenario->about);
	}
	puts("Subjects");
	for (size_t i = 0; i < LENGTH(contenders); i++)
		if (contenders[i].chosen)
			printf("  %-28s %s\n", contenders[i].name,
			       !contenders[i].built			    ? "not built"
			       : strcmp(contenders[i].name, "machine") == 0 ? "no executor"
									    : contenders[i].version);
}

static void show_progress(const struct row *row, const struct entry *entry, unsigned round)
{
	if (!isatty(STDERR_FILENO))
		return;
	fputs("\r\033[K", stderr);
	if (entry)
		fprintf(stderr, "[%td/%zu] %s, round %u: %s", row - run.rows + 1, run.row_count, row->scenario->name,
			round + 1, entry->label);
}

/* Returns false if a measurement failed. */
static bool measure_row(struct row *row)
{
	const struct scenario *scenario = row->scenario;
	const unsigned rounds = scenario->slow && !slow_rows_get_all_rounds ? SLOW_ROUNDS : run.rounds;
	bool sound = true;

	row->skipped = surroundings_set_up(scenario->surroundings);
	for (unsigned round = 0; round < rounds && !row->skipped; round++) {
		/* Each round begins with another subject, so that none always follows the same one. */
		for (unsigned turn = 0; turn < row->entry_count; turn++) {
			struct entry *entry = &row->entries[(round + turn) % row->entry_count];

			if (entry->not_applicable || entry->error[0])
				continue;
			show_progress(row, entry, round);
			measure_entry(entry, run.budget_ms * (scenario->stretch ? scenario->stretch : 1));
			sound &= !entry->error[0];
		}
	}
	show_progress(row, NULL, 0);
	surroundings_tear_down();
	judge_row(row);
	return sound;
}

/* Opens them before the long wait, so that a bad path costs nothing. Returns where the table goes. */
static FILE *open_outputs(void)
{
	FILE *table = stdout;

	for (struct output *output = outputs; output < outputs + LENGTH(outputs); output++) {
		if (!output->path)
			continue;
		output->file = strcmp(output->path, "-") == 0 ? stdout : fopen(output->path, "we");
		if (!output->file)
			err(USAGE_ERROR, "%s", output->path);
		if (output->file == stdout)
			table = stderr;
	}
	return table;
}

static void write_outputs(void)
{
	for (const struct output *output = outputs; output < outputs + LENGTH(outputs); output++) {
		if (!output->file)
			continue;
		output->write(output->file, &run);
		if (fflush(output->file) != 0 || ferror(output->file))
			err(EXIT_FAILURE, "%s", output->path);
	}
}

static void leave_on_signal(int number)
{
	surroundings_tear_down(); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is async-signal-safe. */
	_exit(128 + number);
}

int main(int argc, char **argv)
{
	bool sound = true;
	FILE *table;

	parse_options(argc, argv);
	choose_contenders();
	choose_rows(argv + optind);
	if (list_only) {
		list_everything();
		return EXIT_SUCCESS;
	}
	table = open_outputs();
	signal(SIGINT, leave_on_signal);
	signal(SIGTERM, leave_on_signal);
	steps_per_us = measure_steps_per_us();
	describe_machine(run.machine, sizeof(run.machine));
	print_heading(table, &run);
	for (size_t i = 0; i < run.row_count; i++) {
		fflush(table);
		sound &= measure_row(&run.rows[i]);
		print_row(table, &run.rows[i]);
	}
	print_summary(table, &run);
	write_outputs();
	return sound ? EXIT_SUCCESS : EXIT_FAILURE;
}
