/* Random arrival times. */
#include "harness/random.h"

#include <math.h>

int64_t random_gap_ns(uint64_t index, int64_t mean_ns)
{
	const double uniform = (double)((scramble(~index) >> 11) + 1) * 0x1p-53;

	return (int64_t)(-log(uniform) * (double)mean_ns);
}
