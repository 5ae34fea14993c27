/*
 * What is counted about a pool's tasks. The figures that change with every task belong to one runner each (see run.h).
 * The others are here, spread over stripes so that threads seldom share a cache line. Readers add them all up.
 */
#pragma once

#include "base/histogram.h"
#include "os/process.h"

#define COUNTER_STRIPES 64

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

struct counters {
	struct stripe {
		CACHE_ALIGNED _Atomic uint64_t endings[HEDDLE_EXPIRED + 1];
		_Atomic uint64_t refusals[REFUSALS];
		_Atomic uint64_t references;		/* see executor.h */
		_Atomic(struct histogram *) histograms; /* DURATIONS of them, from the first sample on */
	} stripes[COUNTER_STRIPES];
};

static inline struct stripe *own_stripe(struct counters *counters)
{
	return &counters->stripes[thread_number() % COUNTER_STRIPES];
}

static inline void count_ending(struct counters *counters, enum heddle_outcome outcome)
{
	count_shared(&own_stripe(counters)->endings[outcome]);
}

/* Without memory for the histogram, the sample is skipped. */
void heddle__count_duration(struct counters *counters, enum duration duration, int64_t ns, uint64_t weight);

void heddle__counters_add_to(const struct counters *counters, struct heddle_metrics *metrics);

void heddle__counters_destroy(struct counters *counters);
