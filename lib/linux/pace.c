/*
 * Keeping a distance from the producers.
 *
 * Right behind a producer, a worker pulls each line away from it, and both run several times slower for as long as that
 * lasts. So a worker that is getting through millions of jobs a second looks at the queue's depth now and then, and if
 * it has caught up, pauses for some microseconds. A pause in which nothing arrives means that the producer was waiting
 * for results, or is this worker; those make the next ones rare.
 */
#include "idle.h"

#include "base/clock.h"

#define QUICK_JOB_NS 400
#define LEAD 48 /* beyond what either side prefetches */
#define MIN_STRIDE 16
#define MAX_STRIDE 4096
#define MIN_PAUSES 64
#define MAX_PAUSES 128
#define PAUSES_PER_ARRIVAL 16

static size_t let_ahead(struct pace *pace, size_t depth, size_t (*measure)(void *context), void *context)
{
	const unsigned pauses = pace->pauses ? pace->pauses : MIN_PAUSES;

	cpu_relax(pauses);

	const size_t grown = measure(context);
	const bool paid = grown >= depth + pauses / PAUSES_PER_ARRIVAL;

	pace->pauses = paid ? (unsigned)min_size(2 * pauses, MAX_PAUSES) : 0;
	patience_learn(&pace->patience, paid);
	return grown;
}

void heddle__idle_pace(struct idle *idle, struct pace *pace, size_t (*measure)(void *context), void *context)
{
	size_t depth = 0;

	if (!idle_may_spin(idle)) {
		pace->countdown = MAX_STRIDE;
		return;
	}

	const int64_t now_ns = clock_now();
	const bool quick = now_ns - pace->looked_ns < QUICK_JOB_NS * (int64_t)pace->stride;

	pace->looked_ns = now_ns;
	if (!quick) {
		pace->pauses = 0;
	} else if (patience_allows(&pace->patience) && (depth = measure(context)) < 2 * LEAD) {
		depth = let_ahead(pace, depth, measure, context);
		pace->looked_ns = clock_now();
	}
	pace->streaming = depth >= MIN_STRIDE || pace->patience.skips;
	pace->countdown = pace->stride =
		depth > LEAD + MIN_STRIDE ? (int)min_size(depth - LEAD, MAX_STRIDE) : MIN_STRIDE;
}
