/* A timed futex wait lasts until its deadline. tools/cross-check builds this for 32 bits, with each size of time_t. */
#include "os/clock.h"
#include "os/futex.h"

#include <stdio.h>

int main(void)
{
	const int64_t deadline_ns = deadline_after(20 * MILLISECOND);
	atomic_uint word = 0;

	futex_wait(&word, 0, deadline_ns);
	if (deadline_passed(deadline_ns))
		return 0;
	fprintf(stderr, "A wait ended early with a time_t of %zu bytes.\n", sizeof(time_t));
	return 1;
}
