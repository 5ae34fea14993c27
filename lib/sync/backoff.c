/* See backoff.h. */
#include "sync/backoff.h"

#define MIN_WINDOW_NS 1000
#define MAX_WINDOW_NS (64 * MICROSECOND)
/* A collision this soon after the last wait shows that the wait was too short. */
#define CLOSE_NS 1000
/* After this long with no collision, a window says nothing about the present. */
#define FORGET_NS MILLISECOND

void heddle__backoff_collision(struct contention *contention, bool again)
{
	const int64_t start_ns = clock_read(CLOCK_MONOTONIC);
	const int64_t quiet_ns = start_ns - contention->last_ns;
	const int64_t old_ns = quiet_ns < FORGET_NS ? contention->window_ns : 0;
	const int64_t wanted_ns = again || quiet_ns < CLOSE_NS ? 2 * old_ns : old_ns / 2;
	const int64_t window_ns = min_i64(max_i64(wanted_ns, MIN_WINDOW_NS), MAX_WINDOW_NS);
	/* The clock's low digits are random enough, once they are mixed. */
	const int64_t fraction = (int64_t)((uint64_t)start_ns * UINT64_C(0x9e3779b97f4a7c15) >> 48);
	const int64_t end_ns = start_ns + (window_ns * fraction >> 16);

	contention->window_ns = window_ns;
	do
		cpu_relax(4);
	while ((contention->last_ns = clock_read(CLOCK_MONOTONIC)) < end_ns);
}
