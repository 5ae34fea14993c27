/* How much CPU the process may use, and the pool size that follows from it. */
#include "os/cpus.h"

#include "os/cancellation.h"
#include "os/cgroup.h"

#include <heddle/config.h>
#include <stdatomic.h>
#include <time.h>

/* The second of the last reading, plus 1 so that 0 means never. Racing readers each store a fresh, valid quota. */
static _Atomic(time_t) quota_stamp;
static _Atomic(double) quota;

/* The CPUs' worth of time that cgroups allow, or INFINITY. */
static double cpu_quota(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	/* Pairs with the release below: a current stamp comes with a quota. */
	if (atomic_load_explicit(&quota_stamp, memory_order_acquire) != now.tv_sec + 1) {
		DEFER_CANCELLATION;

		atomic_store_explicit(&quota, heddle__cgroup_cpu_quota("/proc/self"), memory_order_relaxed);
		atomic_store_explicit(&quota_stamp, now.tv_sec + 1, memory_order_release);
	}
	return atomic_load_explicit(&quota, memory_order_relaxed);
}

unsigned heddle__whole_cpus(unsigned affinity_cpus)
{
	const double allowed = cpu_quota();

	return allowed < affinity_cpus ? (unsigned)allowed : affinity_cpus;
}

static unsigned count_own_cpus(void)
{
	struct cpu_mask mask;

	if (sched_getaffinity(0, sizeof(mask), mask.sets))
		return 1;
	return count_cpus(&mask);
}

unsigned heddle_usable_cpus(void)
{
	unsigned cpus = count_own_cpus();
	double allowed = cpu_quota();

	if (allowed >= cpus)
		return cpus;
	unsigned whole = (unsigned)allowed;

	return whole < allowed ? whole + 1 : whole;
}

unsigned heddle_suggest_workers(unsigned cpus, double utilisation, int64_t wait_ns, int64_t compute_ns)
{
	/* Negated, so that NaN fails. */
	if (!(utilisation > 0 && utilisation <= 1) || wait_ns < 0 || compute_ns <= 0)
		return 0;
	if (!cpus)
		cpus = heddle_usable_cpus();
	double workers = cpus * utilisation * (1 + (double)wait_ns / (double)compute_ns);

	if (workers >= HEDDLE_MAX_WORKERS)
		return HEDDLE_MAX_WORKERS;
	unsigned whole = (unsigned)workers;

	return !whole || workers - whole >= 0.5 ? whole + 1 : whole;
}
