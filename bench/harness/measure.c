/* Timing a workload: warming up, sizing a pass to the time budget, and reporting what the pass cost. */
#include "harness/measure.h"

#include "harness/audit.h"
#include "harness/clock.h"
#include "harness/ledger.h"
#include "harness/report.h"
#include "harness/scenario.h"

#include <math.h>

/* Bounds the backlog, and so the memory, of an unbounded queue. */
#define MAX_PASS_ITEMS 50e6

int64_t budget_ns;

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
