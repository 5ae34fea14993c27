/*
 * Timing a workload and reporting its figures.
 *
 * A runner answers on its standard output, a line at a time: "figure NAME VALUE", "note TEXT", "error TEXT" or
 * "not-applicable".
 */
#include "harness/harness.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Bounds the backlog, and so the memory, of an unbounded queue. */
#define MAX_PASS_ITEMS 50e6

int64_t budget_ns;

void fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	printf("error ");
	vprintf(format, arguments);
	printf("\n");
	va_end(arguments);
	fflush(stdout);
	_exit(EXIT_FAILURE);
}

void fail_call(int error, const char *call)
{
	fail("%s: %s", call, strerror(-error));
}

void not_applicable(void)
{
	puts("not-applicable");
	fflush(stdout);
	_exit(EXIT_SUCCESS);
}

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		fail("out of memory");
	explicit_bzero(memory, count * size);
	return memory;
}

void sleep_ns(int64_t duration_ns)
{
	struct timespec left = {duration_ns / SECOND, duration_ns % SECOND};

	while (duration_ns > 0 && nanosleep(&left, &left) < 0 && errno == EINTR)
		continue;
}

int64_t random_gap_ns(uint64_t index, int64_t mean_ns)
{
	const double uniform = (double)((scramble(~index) >> 11) + 1) * 0x1p-53;

	return (int64_t)(-log(uniform) * (double)mean_ns);
}

void report(const char *figure, double value)
{
	printf("figure %s %.9g\n", figure, value);
}

void report_note(const char *note)
{
	printf("note %s\n", note);
}

static int compare_samples(const void *left, const void *right)
{
	const int64_t a = *(const int64_t *)left;
	const int64_t b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

int64_t median_ns(int64_t *samples_ns, size_t count)
{
	if (count == 0)
		fail("no samples");
	qsort(samples_ns, count, sizeof(*samples_ns), compare_samples);
	return samples_ns[count / 2];
}

void report_percentiles(int64_t *samples_ns, size_t count)
{
	static const double percents[] = {10, 25, 75, 90, 95, 99, 99.9};

	report("p50_ns", (double)median_ns(samples_ns, count));
	for (size_t i = 0; i < LENGTH(percents); i++) {
		char figure[32];

		snprintf(figure, sizeof(figure), "p%g_ns", percents[i]);
		report(figure, (double)samples_ns[(size_t)((double)count * percents[i] / 100)]);
	}
	report("max_ns", (double)samples_ns[count - 1]);
	report("samples", (double)count);
}

struct stopwatch stopwatch_start(void)
{
	const struct stopwatch zero = {0};

	return stopwatch_elapsed(&zero);
}

struct stopwatch stopwatch_elapsed(const struct stopwatch *start)
{
	struct stopwatch elapsed;

	elapsed.wall_ns = now_ns() - start->wall_ns;
	elapsed.own_cpu_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start->own_cpu_ns;
	elapsed.cpu_ns = read_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start->cpu_ns;
	return elapsed;
}

void report_cpu(const struct stopwatch *elapsed, bool without_caller)
{
	const int64_t cpu_ns = elapsed->cpu_ns - (without_caller ? elapsed->own_cpu_ns : 0);

	report("cpu_percent", fmax(0, 100.0 * (double)cpu_ns / (double)elapsed->wall_ns));
}

static struct stopwatch time_pass(const struct scenario *scenario, pass_fn *pass, uint64_t count, uint64_t tasks_each)
{
	const struct stopwatch start = stopwatch_start();
	struct stopwatch elapsed;

	pass(scenario, count);
	elapsed = stopwatch_elapsed(&start);
	ledger_settle(count * tasks_each);
	return elapsed;
}

static uint64_t items_in_budget(const struct scenario *scenario, pass_fn *pass, uint64_t tasks_each)
{
	/* A cold start or a stall makes one pass look slow, so it takes two long ones to end the warm-up. */
	double best_rate = 0;
	unsigned long_passes = 0;

	for (uint64_t count = PASS_GRANULE; long_passes < 2;) {
		const int64_t pass_ns = time_pass(scenario, pass, count, tasks_each).wall_ns;

		best_rate = fmax(best_rate, (double)count / (double)pass_ns);
		if (pass_ns >= budget_ns / 16)
			long_passes += pass_ns >= budget_ns ? 2 : 1;
		else
			count *= 4;
	}
	return ((uint64_t)fmin(best_rate * (double)budget_ns, MAX_PASS_ITEMS) / PASS_GRANULE + 1) * PASS_GRANULE;
}

void measure_passes(const struct scenario *scenario, pass_fn *pass, uint64_t tasks_each)
{
	const uint64_t count = items_in_budget(scenario, pass, tasks_each);
	struct stopwatch elapsed;

	if (scenario->audit) {
		time_pass(scenario, pass, count, tasks_each);
		audit_begin();
	}
	elapsed = time_pass(scenario, pass, count, tasks_each);
	if (scenario->audit)
		audit_end(count);
	report("each_ns", (double)elapsed.wall_ns / (double)count);
	report("cpu_each_ns", (double)elapsed.cpu_ns / (double)count);
	report_cpu(&elapsed, false);
}

struct part {
	pthread_t thread;
	void (*run)(unsigned index);
	unsigned index;
};

static void *run_part(void *arg)
{
	const struct part *part = arg;

	part->run(part->index);
	return NULL;
}

void run_parts(unsigned parts, void (*part)(unsigned index))
{
	static struct part others[256];

	if (parts > LENGTH(others))
		fail("too many threads");
	for (unsigned i = 1; i < parts; i++) {
		others[i] = (struct part){.run = part, .index = i};
		MUST(-pthread_create(&others[i].thread, NULL, run_part, &others[i]));
	}
	part(0);
	for (unsigned i = 1; i < parts; i++)
		pthread_join(others[i].thread, NULL);
}

void start_subject(const struct scenario *scenario, size_t timers)
{
	const struct subject_setup setup = {
		.workers = scenario->workers,
		.timers = timers,
		.equal_delays = scenario->equal_delays,
		.configure = scenario->configure,
	};

	if (timers ? !subject.schedule : !subject.submit)
		not_applicable();
	if (scenario->producers > 1 && subject.single_producer)
		not_applicable();
	subject.start(&setup);
}

void stop_subject(size_t timers)
{
	for (size_t slot = 0; slot < timers; slot++)
		subject.cancel(slot);
	subject.stop();
	ledger_settle(0);
}
