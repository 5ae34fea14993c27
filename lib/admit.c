/* The rarer steps of admission, and the rejection policies. See admit.h. */
#include "admit.h"

#include "future.h"

void heddle__tend(struct heddle_pool *pool, size_t count)
{
	PAUSE("tend");
	heddle__idle_wake_soon(&pool->idle, queue_last_place(&pool->queue),
			       !heddle__worker || heddle__worker->pool != pool);
	staff_if_short(pool, count);
	heddle__sampler_review();
	heddle__pool_unhold(pool);
}

static enum heddle_state latest_state(unsigned flags)
{
	return flags & ADMIT_LATE ? HEDDLE_SHUTDOWN : HEDDLE_RUNNING;
}

/* What it means for a job that no worker was started for it. */
static long without_new_worker(struct heddle_pool *pool, int error, unsigned flags)
{
	const uint64_t ctl = pool_ctl(pool);

	if (ctl_state(ctl) > latest_state(flags))
		return -ESHUTDOWN;
	return ctl_workers(ctl) ? 0 : error;
}

static long admit_to_new_worker(struct heddle_pool *pool, const struct job *job, unsigned limit, unsigned flags)
{
	const int result = heddle__start_worker(pool, job, limit, latest_state(flags));

	return result > 0 ? result : without_new_worker(pool, result, flags);
}

long heddle__admit_to_core(struct heddle_pool *pool, const struct job *first, unsigned flags)
{
	return admit_to_new_worker(pool, first, pool_sizes(pool).floor, flags);
}

static ALWAYS_INLINE long enqueue_quietly(struct heddle_pool *pool, const struct job *jobs, size_t count,
					  struct claim_rules rules, bool *needs_tending)
{
	struct queue_claim claim;
	const long taken = queue_claim(&pool->queue, count, rules, &claim);

	*needs_tending = taken > 0 && publish(pool, &claim, jobs, workers_wanted(pool));
	return taken;
}

/* How many of `places` a submission may fill. */
static size_t unreserved(const struct heddle_pool *pool, size_t places, unsigned flags)
{
	return places - (room_is_reserved(pool) && !(flags & ADMIT_FIRST_IN_LINE));
}

static long enqueue(struct heddle_pool *pool, const struct job *jobs, size_t count, unsigned flags)
{
	const size_t limit =
		pool->config.queue == HEDDLE_QUEUE_BOUNDED ? unreserved(pool, pool->config.capacity, flags) : SIZE_MAX;
	bool needs_tending;
	const long taken =
		enqueue_quietly(pool, jobs, count, (struct claim_rules){limit, flags & ADMIT_LATE}, &needs_tending);

	if (needs_tending)
		heddle__tend(pool, (size_t)taken);
	return taken;
}

long heddle__enqueue_quietly(struct heddle_pool *pool, const struct job *job, unsigned flags, bool *needs_tending)
{
	if (pool->elastic)
		atomic_fetch_add_explicit(&pool->load, 1, seq_cst);

	const long taken =
		enqueue_quietly(pool, job, 1, (struct claim_rules){SIZE_MAX, flags & ADMIT_LATE}, needs_tending);

	if (taken < 0)
		offer_room(pool, 1);
	return taken;
}

static int enqueue_beyond_capacity(struct heddle_pool *pool, const struct job *job, unsigned flags)
{
	bool needs_tending;
	const long taken = heddle__enqueue_quietly(pool, job, flags, &needs_tending);

	if (needs_tending)
		heddle__tend(pool, 1);
	return (int)min_i64(taken, 0);
}

int heddle__enqueue_accepted(struct heddle_pool *pool, const struct job *job)
{
	int error = enqueue_beyond_capacity(pool, job, 0);

	if (likely(error != -ESHUTDOWN))
		return error;
	/* With the hold, a pool that has not begun to terminate cannot do so before the job has a worker. */
	if (ctl_state(pool_ctl(pool_hold(pool))) == HEDDLE_SHUTDOWN) {
		atomic_store_explicit(&pool->has_late_work, true, relaxed);
		error = enqueue_beyond_capacity(pool, job, ADMIT_LATE);
	}
	heddle__pool_unhold(pool);
	return error;
}

/* Adds one to the load of an elastic pool, unless that has reached `limit`. Returns the new load, or 0. */
static size_t add_load(struct heddle_pool *pool, size_t limit)
{
	size_t load = atomic_load_explicit(&pool->load, seq_cst);

	while (load < limit)
		if (atomic_compare_exchange_weak_explicit(&pool->load, &load, load + 1, seq_cst, seq_cst))
			return load + 1;
	return 0;
}

/* Finds a worker for a job that has brought the load to `load`. If that is within the count of workers, one is free. */
static long place_on_elastic(struct heddle_pool *pool, const struct job *job, size_t load, unsigned flags)
{
	long taken = admit_to_core(pool, job, flags);

	if (!taken && load > ctl_workers(pool_ctl(pool))) {
		PAUSE("no_vacancy");

		const int result = heddle__start_worker(pool, job, workers_for_load(pool, 0), latest_state(flags));

		taken = result > 0 ? result : without_new_worker(pool, result, flags);
		if (result < 0 && pool->config.queue == HEDDLE_QUEUE_HANDOFF && load > ctl_workers(pool_ctl(pool)))
			return taken;
	}
	if (taken)
		return taken;
	PAUSE("vacancy");
	return enqueue(pool, job, 1, flags);
}

/* A handoff is full exactly when its load is at max. Workers that start or retire do not enter into that. */
static long admit_elastic(struct heddle_pool *pool, const struct job *job, unsigned flags)
{
	const bool handoff = pool->config.queue == HEDDLE_QUEUE_HANDOFF;
	const size_t load = add_load(pool, handoff ? unreserved(pool, pool_sizes(pool).max, flags) : SIZE_MAX);

	if (!load)
		return without_new_worker(pool, 0, flags);

	long taken = place_on_elastic(pool, job, load, flags);

	/* The queue can be full of jobs that free workers are about to take. */
	if (!taken && !handoff)
		taken = admit_to_new_worker(pool, job, pool_sizes(pool).max, flags);
	if (taken <= 0)
		offer_room(pool, 1);
	return taken;
}

long heddle__admit(struct heddle_pool *pool, const struct job *jobs, size_t count, unsigned flags)
{
	if (unlikely(flags & ADMIT_LATE))
		atomic_store_explicit(&pool->has_late_work, true, relaxed);
	/* A handoff or grow-first pool wants a free worker for each task, or else grows. */
	if (pool->elastic)
		return admit_elastic(pool, jobs, flags);

	/* 1. Below core, a new worker runs the task. */
	long taken = admit_to_core(pool, jobs, flags);

	/* 2. Otherwise it is queued. */
	if (!taken)
		taken = enqueue(pool, jobs, count, flags);
	/* 3. If the queue is full, a new worker below max runs it. */
	if (!taken)
		taken = admit_to_new_worker(pool, jobs, pool_sizes(pool).max, flags);
	/* 4. Otherwise the caller applies the rejection policy. */
	return taken;
}

int heddle__note_refusal(struct heddle_pool *pool, const struct job *job, long result)
{
	const int error = result ? (int)result : -EAGAIN;
	uint64_t id = job->task.run ? job->note : 0;

	if (!job->task.run && job_kind(job) == JOB_FUTURE)
		id = future_stamp(job->task.arg);
	heddle__count_refusal(pool, id, error, !result);
	return error;
}

static const struct ending discarded = {.outcome = HEDDLE_DISCARDED, .status = -EAGAIN};

static bool may_evict(const struct job *job, void *unused)
{
	(void)unused;
	return job->task.run || job_kind(job) == JOB_FUTURE || job_kind(job) == JOB_BULK;
}

/*
 * The new job goes in first, so that no other submitter can take the room that the eviction makes. If the queue has
 * nothing older that may be evicted, that is the job which goes.
 */
static int discard_oldest(struct heddle_pool *pool, const struct job *job)
{
	const int error = enqueue_beyond_capacity(pool, job, 0);
	struct job oldest;

	if (!error && queue_size(&pool->queue) > pool->config.capacity &&
	    heddle__queue_evict(&pool->queue, may_evict, &oldest)) {
		offer_room(pool, 1);
		heddle__job_drop(pool, &oldest, &discarded);
	}
	return error;
}

static void keep_task(const struct heddle_task *task, void *context)
{
	(void)task;
	(void)context;
}

static void run_on_caller(struct heddle_pool *pool, const struct job *job)
{
	DEFER_CANCELLATION;

	job_run(pool, NULL, job);
}

static int apply(struct heddle_pool *pool, const struct job *job, enum heddle_reject policy)
{
	struct heddle_pool *held ON_EXIT(pool_unhold) = pool_hold(pool);
	struct frame frame ON_EXIT(frame_leave) = {.pool = held, .caller_runs = policy == HEDDLE_REJECT_CALLER_RUNS};

	frame_enter(&frame);
	if (policy == HEDDLE_REJECT_TAKEN)
		heddle__job_drop(pool, job, &(struct ending){HEDDLE_CANCELLED, -ECANCELED, keep_task, NULL});
	else if (heddle_is_shutdown(pool))
		return -ESHUTDOWN;
	else if (policy == HEDDLE_REJECT_CALLER_RUNS)
		run_on_caller(pool, job);
	else if (policy == HEDDLE_REJECT_DISCARD || pool->config.queue != HEDDLE_QUEUE_BOUNDED)
		heddle__job_drop(pool, job, &discarded);
	else
		return discard_oldest(pool, job);
	return 0;
}

static enum heddle_reject ask_policy(heddle_reject_fn *custom, struct heddle_pool *pool, const struct job *job,
				     int reason)
{
	DEFER_CANCELLATION;

	return custom(pool, job_task(job), reason, pool->config.context);
}

int heddle__refuse(struct heddle_pool *pool, const struct job *job, long result)
{
	const int reason = heddle__note_refusal(pool, job, result);

	if (result && result != -ESHUTDOWN)
		return reason;

	heddle_reject_fn *const custom = atomic_load_explicit(&pool->on_reject, seq_cst);

	PAUSE("policy");

	const enum heddle_reject policy =
		custom ? ask_policy(custom, pool, job, reason) : atomic_load_explicit(&pool->reject, seq_cst);

	return policy == HEDDLE_REJECT_ABORT || (unsigned)policy > HEDDLE_REJECT_TAKEN ? reason
										       : apply(pool, job, policy);
}
