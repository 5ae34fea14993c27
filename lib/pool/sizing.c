/* See sizing.h. */
#include "pool/sizing.h"

unsigned heddle__workers_needed(struct heddle_pool *pool)
{
	const unsigned for_queue = queue_size(pool_queue(pool)) ? pool_sizes(pool).minimum : 0;

	/* A drained pool has nothing in its source, and keeps no worker for a submission that is about to be refused.
	 */
	if (for_queue ? !pool->elastic : pool_ctl(pool) & CTL_DRAINED)
		return for_queue;
	/* One worker waits for the source. In an elastic pool that is one more than are busy. */
	return (unsigned)max_i64(for_queue, workers_for_load(pool, source_any(scheduler_source(&pool->scheduler))));
}

/* `change` counts one more worker. */
static unsigned count_in(struct heddle_pool *pool, uint64_t change, unsigned limit, enum heddle_state latest)
{
	uint64_t ctl = pool_ctl(pool);

	ASSERT(limit <= HEDDLE_MAX_WORKERS && latest <= HEDDLE_SHUTDOWN);
	PAUSE("count_in");
	do {
		if (ctl_workers(ctl) >= limit || ctl_state(ctl) > latest)
			return 0;
	} while (!atomic_compare_exchange_weak_explicit(&pool->ctl, &ctl, ctl + change, seq_cst, seq_cst));
	return ctl_workers(ctl) + 1;
}

unsigned heddle__count_worker_in(struct heddle_pool *pool, unsigned limit, enum heddle_state latest)
{
	return count_in(pool, CTL_WORKER + CTL_HOLD, limit, latest);
}

bool heddle__count_worker_out(struct heddle_pool *pool, unsigned keep)
{
	uint64_t ctl = pool_ctl(pool);

	do {
		if (ctl_workers(ctl) <= keep)
			return false;
	} while (!atomic_compare_exchange_weak_explicit(&pool->ctl, &ctl, ctl + CTL_HOLD - CTL_WORKER, seq_cst,
							seq_cst));
	PAUSE("retired");
	return !count_in(pool, CTL_WORKER - CTL_HOLD, heddle__workers_needed(pool), HEDDLE_SHUTDOWN);
}
