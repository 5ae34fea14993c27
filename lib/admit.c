/* The rarer steps of admission, and the rejection policies. See admit.h. */
#include "admit.h"

#include "future.h"

void heddle__tend(struct heddle_pool *pool)
{
	PAUSE("tend");
	heddle__idle_wake_soon(&pool->idle, queue_last_place(&pool->queue),
			       !heddle__worker || heddle__worker->pool != pool);
	if (ctl_workers(pool_ctl(pool)) < workers_wanted(pool))
		heddle__staff(pool);
	heddle__sampler_review();
	heddle__pool_unhold(pool);
}

/* What it means for a job that no worker was started for it. */
static long without_new_worker(struct heddle_pool *pool, int error)
{
	const uint64_t ctl = pool_ctl(pool);

	if (ctl_state(ctl) != HEDDLE_RUNNING)
		return -ESHUTDOWN;
	return ctl_workers(ctl) ? 0 : error;
}

long heddle__admit_to_core(struct heddle_pool *pool, const struct job *first)
{
	const int result = heddle_is_shutdown(pool) ? 0 : heddle__start_worker(pool, first, pool_sizes(pool).floor);

	return result > 0 ? result : without_new_worker(pool, result);
}

static long admit_to_new_worker(struct heddle_pool *pool, const struct job *job)
{
	const int result = heddle__start_worker(pool, job, pool_sizes(pool).max);

	return result > 0 ? result : without_new_worker(pool, result);
}

static ALWAYS_INLINE long enqueue_quietly(struct heddle_pool *pool, const struct job *jobs, size_t count, bool forced,
					  bool *needs_tending)
{
	struct queue_claim claim;
	const long taken = queue_claim(&pool->queue, count, forced, &claim);

	*needs_tending = taken > 0 && publish(pool, &claim, jobs, workers_wanted(pool));
	return taken;
}

static long enqueue(struct heddle_pool *pool, const struct job *jobs, size_t count)
{
	bool needs_tending;
	const long taken = enqueue_quietly(pool, jobs, count, false, &needs_tending);

	if (needs_tending)
		heddle__tend(pool);
	return taken;
}

/* In an elastic pool the job has taken a vacancy, which it gives back if it is not queued. */
static long enqueue_counted(struct heddle_pool *pool, const struct job *job, bool forced, bool *needs_tending)
{
	const long taken = enqueue_quietly(pool, job, 1, forced, needs_tending);

	if (taken <= 0 && pool->elastic)
		atomic_fetch_add_explicit(&pool->vacancies, 1, seq_cst);
	return taken;
}

int heddle__enqueue_accepted(struct heddle_pool *pool, const struct job *job, bool *needs_tending)
{
	if (pool->elastic)
		atomic_fetch_sub_explicit(&pool->vacancies, 1, seq_cst);
	return (int)min_i64(enqueue_counted(pool, job, true, needs_tending), 0);
}

/* One step, so that two submitters never count on the same worker. */
static bool take_vacancy(struct heddle_pool *pool)
{
	long vacancies = atomic_load_explicit(&pool->vacancies, seq_cst);

	while (vacancies > 0)
		if (atomic_compare_exchange_weak_explicit(&pool->vacancies, &vacancies, vacancies - 1, seq_cst,
							  seq_cst))
			return true;
	return false;
}

static long admit_elastic(struct heddle_pool *pool, const struct job *job)
{
	const bool handoff = pool->config.queue == HEDDLE_QUEUE_HANDOFF;
	bool needs_tending = false;
	long taken;

	if (!take_vacancy(pool)) {
		PAUSE("no_vacancy");
		taken = admit_to_new_worker(pool, job);
		if (taken)
			return taken;
		/* A handoff is refused only if no worker is free while the pool is at max, so look at both again. */
		if (!handoff)
			atomic_fetch_sub_explicit(&pool->vacancies, 1, seq_cst);
		else if (!take_vacancy(pool))
			return admit_to_new_worker(pool, job);
	}
	PAUSE("vacancy");
	taken = enqueue_counted(pool, job, false, &needs_tending);
	if (needs_tending)
		heddle__tend(pool);
	return taken ? taken : admit_to_new_worker(pool, job);
}

long heddle__admit(struct heddle_pool *pool, const struct job *jobs, size_t count)
{
	/* 1. Below core, a new worker runs the task. */
	long taken = admit_to_core(pool, jobs);

	/* 2. Otherwise it is queued. A handoff or grow-first pool wants an idle worker for that, or else grows. */
	if (!taken)
		taken = pool->elastic ? admit_elastic(pool, jobs) : enqueue(pool, jobs, count);
	/* 3. If the queue is full, a new worker below max runs it. */
	if (!taken && !pool->elastic)
		taken = admit_to_new_worker(pool, jobs);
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

static int discard_oldest(struct heddle_pool *pool, const struct job *job)
{
	struct job oldest;
	bool evicted;

	do {
		evicted = pool->config.queue != HEDDLE_QUEUE_HANDOFF && heddle__job_unqueue(pool, &oldest);
		if (evicted)
			heddle__job_drop(pool, &oldest, &discarded);

		const long taken = heddle__admit(pool, job, 1);

		if (taken)
			return (int)min_i64(taken, 0);
		/* A bounded queue that was empty just now and is full again has something to evict after all. */
	} while (evicted || pool->config.queue == HEDDLE_QUEUE_BOUNDED);
	heddle__job_drop(pool, job, &discarded);
	return 0;
}

static void keep_task(const struct heddle_task *task, void *context)
{
	(void)task;
	(void)context;
}

static int apply(struct heddle_pool *pool, const struct job *job, enum heddle_reject policy)
{
	struct heddle_pool *held ON_EXIT(pool_unhold) = pool_hold(pool);
	struct frame frame ON_EXIT(frame_leave) = {.pool = held};

	frame_enter(&frame);
	if (policy == HEDDLE_REJECT_TAKEN)
		heddle__job_drop(pool, job, &(struct ending){HEDDLE_CANCELLED, -ECANCELED, keep_task, NULL});
	else if (heddle_is_shutdown(pool))
		return -ESHUTDOWN;
	else if (policy == HEDDLE_REJECT_CALLER_RUNS)
		job_run(pool, NULL, job);
	else if (policy == HEDDLE_REJECT_DISCARD)
		heddle__job_drop(pool, job, &discarded);
	else
		return discard_oldest(pool, job);
	return 0;
}

int heddle__refuse(struct heddle_pool *pool, const struct job *job, long result)
{
	const int reason = heddle__note_refusal(pool, job, result);

	if (result && result != -ESHUTDOWN)
		return reason;

	heddle_reject_fn *const custom = atomic_load_explicit(&pool->on_reject, seq_cst);

	PAUSE("policy");

	const enum heddle_reject policy = custom ? custom(pool, job_task(job), reason, pool->config.context)
						 : atomic_load_explicit(&pool->reject, seq_cst);

	return policy == HEDDLE_REJECT_ABORT || (unsigned)policy > HEDDLE_REJECT_TAKEN ? reason
										       : apply(pool, job, policy);
}
