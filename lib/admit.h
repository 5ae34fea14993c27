/* Admission: where a job goes. Each function returns how many jobs it took, 0 for no room, or a negative errno. */
#pragma once

#include "jobs.h"

/* Starts and wakes the workers that newly queued work needs, and drops the hold that enqueue_quietly() took. */
void heddle__tend(struct heddle_pool *pool);

/*
 * Queues jobs without running any user code. If it sets `needs_tending`, the caller must call heddle__tend().
 *
 * A published job can run at once, and its owner can then destroy the pool. So what else the pool needs is decided
 * between the claim and the publication, while it cannot terminate, and the common case never touches it again.
 */
static ALWAYS_INLINE long enqueue_quietly(struct heddle_pool *pool, const struct job *jobs, size_t count, bool forced,
					  bool *needs_tending)
{
	struct queue_claim claim;
	const long taken = queue_claim(&pool->queue, count, forced, &claim);

	if (unlikely(taken <= 0))
		return taken;
	*needs_tending = idle_needs_wake(&pool->idle) || ctl_workers(pool_ctl(pool)) < workers_wanted(pool);
	if (unlikely(*needs_tending))
		pool_hold(pool);
	queue_publish(&pool->queue, &claim, jobs);
	return taken;
}

static ALWAYS_INLINE long enqueue(struct heddle_pool *pool, const struct job *jobs, size_t count)
{
	bool needs_tending = false;
	const long taken = enqueue_quietly(pool, jobs, count, false, &needs_tending);

	if (unlikely(needs_tending))
		heddle__tend(pool);
	return taken;
}

/* Like enqueue_quietly(), for a job that was accepted earlier and so is owed room. Returns 0 or a negative errno. */
int heddle__enqueue_accepted(struct heddle_pool *pool, const struct job *job, bool *needs_tending);

/*
 * Starts a worker below core, to run `first` unless that is NULL. Failing to is an error only if the pool has no
 * worker. Also the way in which work that bypasses admit() learns that the pool is shut down.
 */
long heddle__admit_to_core(struct heddle_pool *pool, const struct job *first);

long heddle__admit_elastic(struct heddle_pool *pool, const struct job *job);
long heddle__admit_to_new_worker(struct heddle_pool *pool, const struct job *job);

static ALWAYS_INLINE long admit_to_core(struct heddle_pool *pool, const struct job *first)
{
	const uint64_t ctl = pool_ctl(pool);
	const unsigned workers = ctl_workers(ctl);

	if (likely(ctl_state(ctl) == HEDDLE_RUNNING && workers && workers >= pool_sizes(pool).core))
		return 0;
	return heddle__admit_to_core(pool, first);
}

/* Takes the first of `jobs`, or as many as fit in the queue. */
static ALWAYS_INLINE long admit(struct heddle_pool *pool, const struct job *jobs, size_t count)
{
	/* 1. Below core, a new worker runs the task. */
	long taken = admit_to_core(pool, jobs);

	/* 2. Otherwise it is queued. A handoff or grow-first pool wants an idle worker for that, or else grows. */
	if (likely(!taken))
		taken = likely(!pool->elastic) ? enqueue(pool, jobs, count) : heddle__admit_elastic(pool, jobs);
	/* 3. If the queue is full, a new worker below max runs it. */
	if (unlikely(!taken) && !pool->elastic)
		taken = heddle__admit_to_new_worker(pool, jobs);
	/* 4. Otherwise the caller applies the rejection policy. */
	return taken;
}

/* admit(), out of line. */
long heddle__admit(struct heddle_pool *pool, const struct job *jobs, size_t count);

/* Applies the policy to a job for which admit() returned `result`. Returns 0 if that has disposed of the job. */
int heddle__refuse(struct heddle_pool *pool, const struct job *job, long result);

/* Counts a refusal, and returns its errno. */
int heddle__note_refusal(struct heddle_pool *pool, const struct job *job, long result);
