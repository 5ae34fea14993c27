/*
 * What a pool counts. The figures that change with every task belong to one worker each (see worker.h). The others are
 * here, spread over stripes so that threads seldom share a line. Readers add them all up.
 */
#pragma once

#include "base/process.h"

#include <heddle.h>

#define STAT_STRIPES 16

enum refusal {
	REFUSED_FULL,
	REFUSED_SHUTDOWN,
	REFUSED_RESOURCE,
	REFUSALS,
};

enum duration {
	QUEUE_WAIT,
	RUN_TIME,
	TIMER_LATENESS,
	DURATIONS,
};

struct histogram {
	_Atomic uint64_t sum_ns, max_ns;
	_Atomic uint64_t buckets[HEDDLE_BUCKETS];
};

struct pool_stats {
	struct stripe {
		CACHE_ALIGNED _Atomic uint64_t endings[HEDDLE_EXPIRED + 1];
		_Atomic uint64_t refusals[REFUSALS];
		_Atomic(struct histogram *) histograms; /* DURATIONS of them, from the first sample on */
	} stripes[STAT_STRIPES];
	atomic_uint largest_workers, last_number;
	_Atomic uint64_t starts, exits, start_failures;
};

static inline struct stripe *own_stripe(struct pool_stats *stats)
{
	return &stats->stripes[thread_number() % STAT_STRIPES];
}

static inline void count_shared(_Atomic uint64_t *counter)
{
	atomic_fetch_add_explicit(counter, 1, relaxed);
}

/* A negative duration counts as 0. Without memory for the histogram, the sample is skipped. */
void heddle__record(struct pool_stats *stats, enum duration duration, int64_t ns, uint64_t weight);

/* `error` is -EAGAIN for a full pool only if `full`; a thread factory may return it too. */
void heddle__count_refusal(struct heddle_pool *pool, uint64_t id, int error, bool full);

void heddle__stats_destroy(struct pool_stats *stats);
