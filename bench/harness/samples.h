/* The median and the percentiles of a set of times. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Sorts the samples, and reports p50_ns, p99_ns, max_ns and the others that the charts use. */
void report_percentiles(int64_t *samples_ns, size_t count);
/* Sorts the samples. */
int64_t median_ns(int64_t *samples_ns, size_t count);
