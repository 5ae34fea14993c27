/* Percentiles by sorting: each is a sample that was really taken. */
#include "harness/samples.h"

#include "harness/report.h"
#include "harness/scenario.h"

#include <stdio.h>
#include <stdlib.h>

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
