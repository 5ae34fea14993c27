/* What a workload measures with: clocks, the ledger of tasks, the task bodies, and the reporting of figures. */
#pragma once

#include "harness/scenario.h"
#include "harness/subject.h"

#include <sched.h>
#include <time.h>

/* measure.c */

/* About how long a measurement may take. */
extern int64_t budget_ns;

static inline int64_t read_clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static inline int64_t now_ns(void)
{
	return read_clock_ns(CLOCK_MONOTONIC);
}

void sleep_ns(int64_t duration_ns);

/* Fails the measurement if `call` returns a negative errno. Otherwise gives what it returned. */
#define MUST(call) must((call), #call)

__attribute__((noreturn)) void fail_call(int error, const char *call);

static inline int must(int result, const char *call)
{
	if (result < 0)
		fail_call(result, call);
	return result;
}

void report(const char *figure, double value);
/* Says why a figure is missing. */
void report_note(const char *note);
/* Ends the process: the subject cannot do this scenario. */
__attribute__((noreturn)) void not_applicable(void);
/* Sorts the samples, and reports p50_ns, p99_ns, max_ns and the others that the charts use. */
void report_percentiles(int64_t *samples_ns, size_t count);
/* Sorts the samples. */
int64_t median_ns(int64_t *samples_ns, size_t count);

struct stopwatch {
	int64_t wall_ns;
	int64_t cpu_ns;	    /* Of the process. */
	int64_t own_cpu_ns; /* Of the calling thread. */
};

struct stopwatch stopwatch_start(void);
struct stopwatch stopwatch_elapsed(const struct stopwatch *start);
/* Reports cpu_percent, of one CPU, without the calling thread's share when that is only a load generator. */
void report_cpu(const struct stopwatch *elapsed, bool without_caller);

/* Does `count` items, and returns when the last has ended. The count is a multiple of PASS_GRANULE. */
typedef void pass_fn(const struct scenario *scenario, uint64_t count);
#define PASS_GRANULE 64

/*
 * Warms up with ever longer passes, which also tell how many items fit the budget, and then times one pass. Reports
 * each_ns, cpu_each_ns and cpu_percent. A pass runs tasks 0 to count x `tasks_each` - 1, and the ledger checks them.
 */
void measure_passes(const struct scenario *scenario, pass_fn *pass, uint64_t tasks_each);

/* Calls `part` with 0 to parts - 1, each on a thread of its own; part 0 runs on the caller. */
void run_parts(unsigned parts, void (*part)(unsigned index));

/* Starts the subject's executor for the scenario, with `timers` slots. */
void start_subject(const struct scenario *scenario, size_t timers);
/* Empties the first `timers` slots, stops the executor, and checks that no task ran late or again. */
void stop_subject(size_t timers);

/* Every subject meets a full queue alike: the producer yields its CPU and tries again. */
static inline void submit_until_taken(bool (*submit)(task_fn *run, void *arg), task_fn *run, uint64_t id)
{
	while (!submit(run, (void *)(uintptr_t)id))
		sched_yield();
}

/* A well-mixed function of `value`: the source of all randomness, so that every subject gets the same load. */
static inline uint64_t scramble(uint64_t value)
{
	value = (value + 1) * UINT64_C(0x9e3779b97f4a7c15);
	value = (value ^ (value >> 32)) * UINT64_C(0xd6e8feb86659fd93);
	return value ^ (value >> 32);
}

/* Gap number `index` of a Poisson process. */
int64_t random_gap_ns(uint64_t index, int64_t mean_ns);

/* ledger.c. A task's argument is its id, and the ids of a pass count from 0. */

/* The empty task: it only enters its id in the ledger. Every other body ends by calling it. */
int empty_task(void *id);
/* How many tasks have been entered since the last settlement. */
uint64_t ledger_count(void);
/* Sleeps until that many have. */
void ledger_await(uint64_t count);
/* Fails unless exactly the ids 0 to count - 1 have been entered, once each, and then starts afresh. */
void ledger_settle(uint64_t count);

/* work.c */

/* The steps of computation in a microsecond. The driver measures it once, so that all subjects do equal work. */
extern double steps_per_us;
double measure_steps_per_us(void);
/* Returns the body that the scenario's shape and task_ns describe. */
task_fn *choose_task(const struct scenario *scenario);

/* audit.c */

/* Must come before the threads to be counted are started. */
void audit_prepare(void);
void audit_begin(void);
/* Reports the mallocs and syscalls since audit_begin(), for each of `count` items. */
void audit_end(uint64_t count);
/* The process's resident anonymous memory. */
int64_t resident_bytes(void);
/* Lets the other threads settle, and then reports their wakeups and busy_ns while this one sleeps. */
void report_idleness(void);

/* allocations.c, in Heddle's runners only. Starts or stops the counting, and returns the count so far. */
__attribute__((weak)) uint64_t count_allocations(bool enable);

/* Workloads that several files of scenarios use. */

extern const struct workload flood_workload;	/* Producers submit as fast as they can. */
extern const struct workload arrivals_workload; /* Tasks arrive at random, and the time to their start is taken. */
extern const struct workload audited_flood_workload;

void run_arrivals(const struct scenario *scenario);
void use_unbounded_queue(struct heddle_config *config);
