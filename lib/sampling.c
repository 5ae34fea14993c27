/* See sampling.h. */
#include "sampling.h"

#include "base/clock.h"

#define TOO_SOON_NS (100 * MICROSECOND)
#define TOO_LONG_NS (400 * MICROSECOND)

THREAD_LOCAL struct sampler heddle__sampler = {.boost = SAMPLING_MAX_SHIFT};

uint64_t heddle__sample(uint64_t chance, int64_t now_ns)
{
	struct sampler *const sampler = &heddle__sampler;
	const uint64_t mark = 1 + SAMPLING_MAX_SHIFT - sampler->boost;
	int64_t gap_ns = now_ns - sampler->last_ns;

	if (chance == sampling_chance(HEDDLE_SAMPLING_EXACT))
		return 1;
	sampler->last_ns = now_ns;
	if (gap_ns < TOO_SOON_NS && sampler->boost)
		sampler->boost--;
	for (; gap_ns > TOO_LONG_NS && sampler->boost < SAMPLING_MAX_SHIFT; gap_ns /= 2)
		sampler->boost++;
	return mark;
}
