/* Time: its units, reading the clocks, sleeping, and a stopwatch for wall and CPU time. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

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

struct stopwatch {
	int64_t wall_ns;
	int64_t cpu_ns;	    /* Of the process. */
	int64_t own_cpu_ns; /* Of the calling thread. */
};

struct stopwatch stopwatch_start(void);
struct stopwatch stopwatch_elapsed(const struct stopwatch *start);
