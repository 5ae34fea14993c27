/*
 * The life of one timer: scheduled, moved, run, armed again, and ended.
 *
 * A live timer keeps its pool from terminating. Shutdown changes `ctl` and then goes through the shards, and whoever
 * adds a timer reads `ctl` under the shard's lock, so a timer is either refused or found.
 */
#include "admit.h"
#include "base/word_lock.h"
#include "future.h"

#define CACHED_TIMERS 8192

static struct timer_shard *shard_of(const struct heddle_future *future)
{
	return atomic_load_explicit(&future->pool->timers.shards[future->shard], relaxed);
}

static enum heddle_repeat repeat_of(const struct heddle_future *future)
{
	return (enum heddle_repeat)(future->kind - FUTURE_TIMER);
}

/* The last worker may have retired since the caller saw it, and those of an elastic pool may all be busy. */
static ALWAYS_INLINE bool lacks_worker(const struct heddle_pool *pool)
{
	return ctl_workers(pool_ctl(pool)) < workers_for_load(pool, 1);
}

/*
 * Puts a live timer in its locked shard and drops the lock, after which the timer and the pool may be gone. If it
 * returns true the pool is held instead, for tend().
 */
static ALWAYS_INLINE bool arm_and_unlock(struct heddle_pool *pool, struct timer_shard *shard,
					 struct heddle_future *future, int64_t deadline_ns, int64_t now_ns)
{
	atomic_store_explicit(&future->timer.deadline_ns, deadline_ns, relaxed);
	heddle__timer_store_add(&shard->store, &future->timer, now_ns);
	PROBE(timer_arm, pool, future_stamp(future), future->task.name, deadline_ns);

	const bool needs_tending = heddle__shard_publish(&pool->timers, shard) || lacks_worker(pool);

	if (unlikely(needs_tending))
		pool_hold(pool);
	lock_drop(&shard->lock);
	return needs_tending;
}

static void tend(struct heddle_pool *pool, const struct timer_shard *shard)
{
	heddle__timers_hurry(pool, shard);
	if (lacks_worker(pool))
		heddle__staff(pool, 1);
	heddle__pool_unhold(pool);
}

/* Locks the future's shard, with room in it for one more live timer. Returns 0, 1 at the limit, or a negative errno. */
static ALWAYS_INLINE int lock_with_room(struct heddle_pool *pool, struct heddle_future *future)
{
	struct timers *const timers = &pool->timers;
	int error = 0;

	future->shard = (uint8_t)(thread_number() & timers->shard_mask);
	if (unlikely(!(atomic_load_explicit(&timers->shards_in_use, seq_cst) >> future->shard & 1)))
		error = heddle__timers_add_shard(pool, future->shard);
	if (error)
		return error;

	struct timer_shard *const shard = shard_of(future);

	PAUSE("schedule");
	for (lock_take(&shard->lock); unlikely(shard_live(shard) == shard->allowance); lock_take(&shard->lock)) {
		lock_drop(&shard->lock);
		if (!heddle__timers_allow_more(timers, shard))
			return 1;
	}
	error = ctl_state(pool_ctl(pool)) == HEDDLE_RUNNING ? timer_heap_fit(&shard->store.heap, shard_live(shard) + 2)
							    : -ESHUTDOWN;
	if (error)
		lock_drop(&shard->lock);
	return error;
}

static int refuse(struct heddle_future *future, struct heddle_future **caller, int result)
{
	const int error = result > 0 ? -EAGAIN : result;

	heddle__count_refusal(future->pool, 0, error, result > 0);
	future_take_back(future, caller);
	return error;
}

int heddle_schedule_sized(struct heddle_pool *pool, const struct heddle_task *task, size_t size,
			  enum heddle_repeat repeat, int64_t first_ns, int64_t period_ns, struct heddle_future **future)
{
	struct heddle_task ours;
	const bool repeats_well = repeat == HEDDLE_ONCE || ((unsigned)repeat <= HEDDLE_FIXED_DELAY && period_ns > 0);
	int result = repeats_well && task_import(&ours, task, size) ? pool_check(pool) : -EINVAL;

	if (unlikely(result)) {
		if (future)
			*future = NULL;
		return result;
	}

	const int64_t now_ns = clock_now();
	struct heddle_future *const made = future_for(pool, FUTURE_TIMER + repeat, &ours, future);

	if (unlikely(!made))
		return -ENOMEM;
	made->period_ns = period_ns;
	result = (int)min_i64(admit_to_core(pool, NULL, 0), 0);
	if (unlikely(result || (result = lock_with_room(pool, made))))
		return refuse(made, future, result);

	struct timer_shard *const shard = shard_of(made);

	/* Stamps rise within a shard even if the clock does not, because they break ties. */
	shard->last_stamp = heddle__stamp(max_i64(now_ns, (int64_t)(shard->last_stamp + STAMP_STEP)), 1);
	future_set_stamp(made, shard->last_stamp | sample_at(pool->sample_chance, now_ns));
	shard_set_live(shard, shard_live(shard) + 1);
	if (arm_and_unlock(pool, shard, made, time_after(now_ns, first_ns), now_ns))
		tend(pool, shard);
	return 0;
}

/* A thread that is moving the timer relies on it to keep the pool alive. */
static void await_mover(struct heddle_future *future)
{
	if (unlikely(future_state(future) & FUTURE_PINNED)) {
		word_lock(&future->interrupt.lock);
		word_unlock(&future->interrupt.lock);
	}
}

/*
 * In a large shard a timer's neighbours are out of the cache. So they are only fetched now, and the timer is unlinked
 * when the next one ends. Takers pass over it meanwhile, as over any that is claimed. Returns a reference to release.
 */
static ALWAYS_INLINE struct heddle_future *take_out(struct timer_shard *shard, struct heddle_future *future,
						    size_t live)
{
	struct heddle_future *const earlier = shard->leaving;

	if (earlier)
		timer_store_remove(&shard->store, &earlier->timer);
	if (live < CACHED_TIMERS) {
		shard->leaving = NULL;
		timer_store_remove(&shard->store, &future->timer);
	} else {
		shard->leaving = heddle_future_retain(future);
		timer_store_warm(&future->timer);
	}
	return earlier;
}

/* Takes a timer that is ending off its shard's books. Returns true if the caller now has a hold on the pool. */
static ALWAYS_INLINE bool retire(struct heddle_future *future)
{
	struct heddle_pool *const pool = future->pool;
	struct timer_shard *const shard = shard_of(future);

	await_mover(future);
	lock_take(&shard->lock);

	const size_t live = shard_live(shard) - 1;

	struct heddle_future *const gone = take_out(shard, future, live);

	shard_drop_live(shard);

	const bool matters = ctl_state(pool_ctl(pool)) != HEDDLE_RUNNING ||
			     (!live && atomic_load_explicit(&pool->timers.watched, relaxed));

	if (unlikely(matters))
		pool_hold(pool);
	lock_drop(&shard->lock);
	if (gone)
		heddle_future_release(gone);
	return matters;
}

static ALWAYS_INLINE void end_live_timer(struct heddle_future *future, enum heddle_outcome outcome, int status)
{
	struct heddle_pool *const pool = future->pool;
	const bool held = retire(future);

	heddle__future_end(future, outcome, status);
	if (likely(!held))
		return;
	heddle__timers_notice_none(pool);
	heddle__pool_unhold(pool);
}

void heddle__timer_drop(struct heddle_future *future, const struct ending *ending)
{
	future_call_back(future, ending);
	end_live_timer(future, ending->outcome, ending->status);
}

/* Tells whether the pool's state and options let a timer wait. */
static bool may_wait(struct heddle_pool *pool, const struct heddle_future *future, int64_t now_ns)
{
	const enum heddle_state state = ctl_state(pool_ctl(pool));

	if (state != HEDDLE_SHUTDOWN)
		return state == HEDDLE_RUNNING;

	const bool destroying = atomic_load_explicit(&pool->destroying, seq_cst);

	if (repeat_of(future) != HEDDLE_ONCE)
		return pool->config.keep_periodic_on_shutdown && !destroying;
	return timer_deadline(&future->timer) <= now_ns || !(pool->config.cancel_timers_on_shutdown || destroying);
}

/* Returns false if the series must end, because it has been cancelled or the pool does not want it. */
static bool arm_again(struct worker *worker, struct heddle_future *future)
{
	struct timer_shard *const shard = shard_of(future);
	const int64_t now_ns = clock_now();
	const int64_t from_ns = repeat_of(future) == HEDDLE_FIXED_DELAY ? now_ns : timer_deadline(&future->timer);
	unsigned state = future_state(future);

	PAUSE("arm_again");
	worker_nearly_free(worker);
	lock_take(&shard->lock);
	do {
		if ((state & FUTURE_CANCELLED) || !may_wait(worker->pool, future, now_ns)) {
			lock_drop(&shard->lock);
			heddle__worker_busy(worker);
			return false;
		}
		/* Publishes this run's writes to whoever claims the future next. */
	} while (!atomic_compare_exchange_weak_explicit(&future->state, &state,
							(state & ~FUTURE_STARTED) | FUTURE_HAS_RUN, acq_rel, acquire));
	future_set_stamp(future,
			 (future_stamp(future) & ~SAMPLE_MARK) | sample_at(worker->pool->sample_chance, now_ns));
	if (arm_and_unlock(worker->pool, shard, future, time_after(from_ns, future->period_ns), now_ns))
		tend(worker->pool, shard);
	return true;
}

static void finish_run(struct future_run *self)
{
	struct heddle_future *const future = self->frame.future;
	const bool periodic = repeat_of(future) != HEDDLE_ONCE;
	const bool goes_on = periodic && !self->run.status;

	run_end(&self->run, false);
	if (goes_on) {
		frame_leave(&self->frame);
		if (arm_again(self->run.worker, future))
			return;
		frame_enter(&self->frame);
	}

	const struct heddle_result result = future_conclude(self, goes_on);

	worker_nearly_free(self->run.worker);
	if (periodic)
		end_live_timer(future, result.outcome, result.status);
	else
		heddle__future_end(future, result.outcome, result.status);
}

/* Moves the deadline to the last run that is due, and returns how many that passes over. */
static uint64_t skip_missed(struct heddle_future *future, int64_t now_ns)
{
	const int64_t deadline_ns = timer_deadline(&future->timer);
	const int64_t missed = (now_ns - deadline_ns) / future->period_ns;

	atomic_store_explicit(&future->timer.deadline_ns, deadline_ns + missed * future->period_ns, relaxed);
	return (uint64_t)missed;
}

void heddle__timer_run(struct worker *worker, struct heddle_future *future, int64_t now_ns)
{
	struct heddle_pool *const pool = worker->pool;
	const int64_t deadline_ns = timer_deadline(&future->timer);

	PAUSE("taken");
	await_mover(future);
	PROBE(timer_fire, pool, future_stamp(future), now_ns - deadline_ns);
	if (pool->sample_chance)
		heddle__record(&pool->stats, TIMER_LATENESS, now_ns - deadline_ns, 1);
	if (repeat_of(future) == HEDDLE_ONCE && task_expired(&future->task, deadline_ns)) {
		const unsigned state = atomic_fetch_add_explicit(&future->state, FUTURE_ENDING, acq_rel);

		heddle__future_drop_on(worker, future,
				       state & FUTURE_CANCELLED ? &heddle__cancelled : &heddle__expired);
		return;
	}

	struct future_run run ON_EXIT(finish_run);

	future_run_body(&run, worker, future,
			repeat_of(future) == HEDDLE_FIXED_RATE_SKIPPING ? skip_missed(future, now_ns) : 0);
}

uint64_t heddle_missed_runs(void)
{
	return heddle__frame ? heddle__frame->missed_runs : 0;
}

struct sweep {
	struct heddle_pool *pool;
	int64_t now_ns;
	bool everything;
};

static bool claim_if_unwanted(struct timer *timer, void *context)
{
	const struct sweep *const sweep = context;
	struct heddle_future *const future = container_of(timer, struct heddle_future, timer);

	/* After a stop the timers are the stopper's, which may want them back. */
	if (!sweep->everything &&
	    (may_wait(sweep->pool, future, sweep->now_ns) || ctl_state(pool_ctl(sweep->pool)) >= HEDDLE_STOP))
		return false;
	return future_claim(future, FUTURE_ENDING);
}

static size_t sweep_timers(struct heddle_pool *pool, bool everything, const struct ending *ending)
{
	struct sweep sweep = {pool, clock_now(), everything};
	struct timer_shard *shard;
	struct link *taken = NULL;
	size_t count = 0;

	FOR_EACH_SHARD (shard, &pool->timers) {
		lock_take(&shard->lock);
		heddle__timer_store_filter(&shard->store, claim_if_unwanted, &sweep, &taken);
		lock_drop(&shard->lock);
	}
	for (struct link *next; taken; taken = next, count++) {
		next = taken->next;
		timer_set_rank(&future_of_link(taken)->timer, 0);
		heddle__timer_drop(future_of_link(taken), ending);
	}
	return count;
}

void heddle__timers_shut_down(struct heddle_pool *pool)
{
	sweep_timers(pool, false, &heddle__cancelled);
}

size_t heddle__timers_drop_all(struct heddle_pool *pool, const struct ending *ending)
{
	return sweep_timers(pool, true, ending);
}

/* The future is pinned and was waiting. Returns a negative errno, or the result of arm_and_unlock(). */
static int move(struct heddle_future *future, int64_t delay_ns)
{
	struct heddle_pool *const pool = future->pool;
	struct timer_shard *const shard = shard_of(future);
	const int64_t now_ns = clock_now();
	int error = 0;

	lock_take(&shard->lock);
	if (future_state(future) & (FUTURE_STARTED | FUTURE_ENDING))
		error = -EALREADY;
	else if (heddle_is_shutdown(pool))
		error = -ESHUTDOWN;
	if (error) {
		lock_drop(&shard->lock);
		return error;
	}
	timer_store_remove(&shard->store, &future->timer);
	return arm_and_unlock(pool, shard, future, time_after(now_ns, delay_ns), now_ns);
}

int heddle_future_reschedule(struct heddle_future *future, int64_t delay_ns)
{
	if (!future || future->kind < FUTURE_TIMER)
		return -EINVAL;
	if (future_inherited(future))
		return -ECHILD;
	word_lock(&future->interrupt.lock);

	/* Either this sees the claim, or the claimer sees the pin and waits for the lock. */
	const unsigned state = atomic_fetch_or_explicit(&future->state, FUTURE_PINNED, acq_rel);

	PAUSE("pinned");

	const int result = state & (FUTURE_STARTED | FUTURE_ENDING) ? -EALREADY : move(future, delay_ns);

	atomic_fetch_and_explicit(&future->state, ~(unsigned)FUTURE_PINNED, release);
	word_unlock(&future->interrupt.lock);
	if (result > 0)
		tend(future->pool, shard_of(future));
	return result < 0 ? result : 0;
}

int64_t heddle_future_delay_ns(const struct heddle_future *future)
{
	return future->kind < FUTURE_TIMER ? 0 : timer_deadline(&future->timer) - clock_now();
}

bool heddle_future_is_periodic(const struct heddle_future *future)
{
	return future->kind > FUTURE_TIMER + HEDDLE_ONCE;
}
