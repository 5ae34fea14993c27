/* Histograms of durations, to which any thread can add without a lock. */
#pragma once

#include "base/compiler.h"

#include <heddle/metrics.h>

struct histogram {
	_Atomic uint64_t sum_ns, max_ns;
	_Atomic uint64_t buckets[HEDDLE_BUCKETS];
};

/* Counts `ns` as `weight` durations. A negative one counts as 0. */
void heddle__histogram_record(struct histogram *histogram, int64_t ns, uint64_t weight);

void heddle__histogram_add_to(const struct histogram *histogram, struct heddle_histogram *sum);
