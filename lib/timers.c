/* The shards of a pool's timers, and taking the earliest timer from them. See timers.h. */
#include "future.h"

#include <stdlib.h>

/* Shards take the limit in parts, so that they need not share a counter. */
#define ALLOWANCE_STEP 1024

void heddle__timers_init(struct timers *timers, size_t limit, unsigned cpus)
{
	atomic_init(&timers->due_ns, HEDDLE_FOREVER);
	while (timers->shard_mask + 1 < TIMER_MAX_SHARDS && timers->shard_mask + 1 < 4 * cpus)
		timers->shard_mask = 2 * timers->shard_mask + 1;
	lock_init(&timers->taking);
	lock_init(&timers->sharing);
	timers->unshared = limit;
}

void heddle__timers_destroy(struct timers *timers)
{
	struct timer_shard *shard;

	FOR_EACH_SHARD (shard, timers) {
		heddle_future_release(shard->leaving);
		free(shard->store.heap.entries);
		free(shard);
	}
}

static int make_shard(struct timers *timers, unsigned index)
{
	struct timer_shard *const shard = aligned_alloc(alignof(struct timer_shard), sizeof(*shard));

	if (!shard)
		return -ENOMEM;
	memset(shard, 0, sizeof(*shard));
	lock_init(&shard->lock);
	atomic_init(&shard->first_ns, HEDDLE_FOREVER);
	atomic_init(&shard->opening_ns, HEDDLE_FOREVER);
	timer_store_init(&shard->store);
	atomic_store_explicit(&timers->shards[index], shard, relaxed);
	/* Publishes the shard and the alarm. Whoever changes `ctl` and then misses this bit is seen by its first user.
	 */
	atomic_fetch_or_explicit(&timers->shards_in_use, UINT64_C(1) << index, seq_cst);
	return 0;
}

int heddle__timers_add_shard(struct heddle_pool *pool, unsigned index)
{
	struct timers *const timers = &pool->timers;

	lock_take(&timers->sharing);

	int error = idle_open_alarm(&pool->idle);

	if (!error && !atomic_load_explicit(&timers->shards[index], relaxed))
		error = make_shard(timers, index);
	lock_drop(&timers->sharing);
	return error;
}

bool heddle__timers_allow_more(struct timers *timers, struct timer_shard *shard)
{
	struct timer_shard *other;

	lock_take(&timers->sharing);
	if (!timers->unshared) {
		FOR_EACH_SHARD (other, timers) {
			lock_take(&other->lock);
			timers->unshared += other->allowance - shard_live(other);
			other->allowance = shard_live(other);
			lock_drop(&other->lock);
		}
	}

	const size_t more = min_size((timers->unshared + 1) / 2, ALLOWANCE_STEP);

	timers->unshared -= more;
	lock_take(&shard->lock);
	shard->allowance += more;
	lock_drop(&shard->lock);
	lock_drop(&timers->sharing);
	return more;
}

size_t heddle__timers_count(const struct timers *timers)
{
	const struct timer_shard *shard;
	size_t count = 0;

	FOR_EACH_SHARD (shard, timers)
		count += shard_live(shard);
	return count;
}

bool heddle__timers_any(struct timers *timers)
{
	struct timer_shard *shard;
	bool any = false;

	FOR_EACH_SHARD (shard, timers) {
		lock_take(&shard->lock);
		any = any || shard_live(shard);
		lock_drop(&shard->lock);
	}
	return any;
}

void heddle__timers_notice_none(struct heddle_pool *pool)
{
	struct timers *const timers = &pool->timers;

	if (atomic_load_explicit(&timers->watched, relaxed) && !heddle__timers_any(timers) &&
	    atomic_exchange_explicit(&timers->watched, false, seq_cst))
		heddle__pool_changed(pool);
}

static int64_t published(const _Atomic int64_t *time_ns)
{
	return atomic_load_explicit(time_ns, seq_cst);
}

static int64_t shard_due(const struct timer_shard *shard)
{
	return min_i64(published(&shard->first_ns), published(&shard->opening_ns));
}

/* A scheduler publishes and then reads the pool's time; a taker raises that and then reads the shards again. */
static bool publish_earlier(_Atomic int64_t *shared_ns, int64_t time_ns)
{
	const bool earlier = time_ns < atomic_load_explicit(shared_ns, relaxed);

	if (earlier)
		atomic_store_explicit(shared_ns, time_ns, seq_cst);
	return earlier;
}

bool heddle__shard_publish(struct timers *timers, struct timer_shard *shard)
{
	publish_earlier(&shard->first_ns, timer_store_first(&shard->store));
	publish_earlier(&shard->opening_ns, timer_store_opening(&shard->store));
	return shard_due(shard) < timers_due(timers);
}

/* Returns true if it changed anything. */
static bool bring_forward(struct timers *timers, int64_t time_ns)
{
	int64_t due_ns = timers_due(timers);

	while (time_ns < due_ns)
		if (atomic_compare_exchange_weak_explicit(&timers->due_ns, &due_ns, time_ns, seq_cst, seq_cst))
			return true;
	return false;
}

void heddle__timers_hurry(struct heddle_pool *pool, const struct timer_shard *shard)
{
	PAUSE("hurry");
	if (bring_forward(&pool->timers, shard_due(shard)))
		heddle__idle_due_sooner(&pool->idle);
}

static int64_t earliest_due(const struct timers *timers)
{
	const struct timer_shard *shard;
	int64_t due_ns = HEDDLE_FOREVER;

	FOR_EACH_SHARD (shard, timers)
		due_ns = min_i64(due_ns, shard_due(shard));
	return due_ns;
}

/* Returns true if the time has come forward, which takes a scheduler at work meanwhile. */
static bool refresh_due(struct timers *timers)
{
	int64_t due_ns = earliest_due(timers);

	PAUSE("refresh");
	if (due_ns > timers_due(timers)) {
		atomic_store_explicit(&timers->due_ns, due_ns, seq_cst);
		due_ns = earliest_due(timers);
	}
	return bring_forward(timers, due_ns);
}

/* Only takers put the times back. They can only have become later, or been published by whoever made them earlier. */
static void republish_and_unlock(struct timer_shard *shard)
{
	const int64_t opening_ns = timer_store_opening(&shard->store);

	atomic_store_explicit(&shard->first_ns, timer_store_first(&shard->store), release);
	atomic_store_explicit(&shard->opening_ns, opening_ns, release);
	lock_drop(&shard->lock);
}

static struct timer_shard *earliest_shard(const struct timers *timers, int64_t now_ns)
{
	struct timer_shard *shard, *earliest = NULL;

	FOR_EACH_SHARD (shard, timers) {
		const int64_t first_ns = published(&shard->first_ns);

		if (first_ns <= now_ns) {
			earliest = shard;
			now_ns = first_ns - 1;
		}
	}
	return earliest;
}

/* Returns NULL if the shard's published time was stale, its first timer is being cancelled, or it needed sorting. */
static struct heddle_future *take_from(struct timer_shard *shard, int64_t now_ns)
{
	struct heddle_future *future = NULL;

	lock_take(&shard->lock);
	if (timer_store_first(&shard->store) == published(&shard->first_ns)) {
		struct timer *const timer = timer_store_pop(&shard->store, now_ns);

		if (!timer)
			heddle__timer_store_step(&shard->store, now_ns);
		else if (future_claim(container_of(timer, struct heddle_future, timer), FUTURE_STARTED))
			future = container_of(timer, struct heddle_future, timer);
	}
	/* Only its links have been touched since it was scheduled, and it is probably next. */
	if (shard->store.heap.count)
		cell_prefetch(container_of(shard->store.heap.entries[0].pointer, struct heddle_future, timer));
	if (future && future->kind == FUTURE_TIMER + HEDDLE_ONCE)
		shard_drop_live(shard);
	republish_and_unlock(shard);
	return future;
}

static void sort_ahead(struct timers *timers, int64_t now_ns)
{
	struct timer_shard *shard;

	FOR_EACH_SHARD (shard, timers) {
		if (published(&shard->opening_ns) - TIMER_LOOKAHEAD_NS > now_ns)
			continue;
		lock_take(&shard->lock);
		heddle__timer_store_step(&shard->store, now_ns);
		republish_and_unlock(shard);
	}
}

struct heddle_future *heddle__timers_take(struct heddle_pool *pool, int64_t now_ns)
{
	struct timers *const timers = &pool->timers;
	struct heddle_future *future = NULL;

	lock_take(&timers->taking);

	struct timer_shard *const shard = earliest_shard(timers, now_ns);

	if (shard)
		future = take_from(shard, now_ns);
	else
		sort_ahead(timers, now_ns);

	const bool sooner = refresh_due(timers);

	lock_drop(&timers->taking);
	/* For a moment the due time was too late, and others may have gone by that. */
	if (sooner) {
		heddle__idle_due_sooner(&pool->idle);
		staff_if_short(pool, 1);
	}
	return future;
}
