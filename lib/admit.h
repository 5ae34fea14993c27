/* Admission: where a job goes. Each function returns how many jobs it took, 0 for no room, or a negative errno. */
#pragma once

#include "jobs.h"

enum admit_flags {
	ADMIT_FIRST_IN_LINE = 1, /* it may take the place that is reserved for those who wait for room */
	ADMIT_LATE = 2,		 /* a shutdown does not refuse it, though a stop does; the caller holds the pool */
};

/* Starts and wakes the workers that `count` newly queued jobs need, and drops the hold that publish() took. */
void heddle__tend(struct heddle_pool *pool, size_t count);

/* The pool is running and has the workers that a queued job is entitled to, unless it is elastic. */
static ALWAYS_INLINE bool is_staffed(const struct heddle_pool *pool)
{
	const uint64_t ctl = pool_ctl(pool);

	return ctl_state(ctl) == HEDDLE_RUNNING && ctl_workers(ctl) >= pool_sizes(pool).floor;
}

/*
 * Publishes claimed jobs, running no user code. If it returns true, the caller must call heddle__tend().
 *
 * A published job can run at once, and its owner can then destroy the pool. So what else the pool needs is decided
 * between the claim and the publication, while it cannot terminate, and the common case never touches it again.
 */
static ALWAYS_INLINE bool publish(struct heddle_pool *pool, const struct queue_claim *claim, const struct job *jobs,
				  unsigned wanted)
{
	const bool needs_tending =
		idle_needs_wake(&pool->idle, queue_claimed_place(claim)) || ctl_workers(pool_ctl(pool)) < wanted;

	if (unlikely(needs_tending))
		pool_hold(pool);
	queue_publish(&pool->queue, claim, jobs);
	return needs_tending;
}

/* What heddle__admit() does nearly always, inline. Returns false, having done nothing, in any other case. */
static ALWAYS_INLINE bool admit_quickly(struct heddle_pool *pool, const struct job *job)
{
	struct queue_claim claim;

	/* A worker that has just gone idle has the lines that are needed here. Ask for them together. */
	idle_warm(&pool->idle);
	if (unlikely(!is_staffed(pool) || pool->elastic || room_is_reserved(pool) ||
		     !queue_try_claim(&pool->queue, &claim)))
		return false;
	if (unlikely(publish(pool, &claim, job, pool_sizes(pool).floor)))
		heddle__tend(pool, 1);
	return true;
}

/* Queues a job whatever the capacity, running no user code. If it sets `needs_tending`, call heddle__tend(). */
long heddle__enqueue_quietly(struct heddle_pool *pool, const struct job *job, unsigned flags, bool *needs_tending);

/* Queues a job that was accepted earlier. Returns 0, -ENOMEM, or -ESHUTDOWN once the pool has stopped or run dry. */
int heddle__enqueue_accepted(struct heddle_pool *pool, const struct job *job);

/*
 * Starts a worker below core, to run `first` unless that is NULL. Failing to is an error only if the pool has no
 * worker. Also the way in which work that bypasses heddle__admit() learns that the pool is shut down.
 */
long heddle__admit_to_core(struct heddle_pool *pool, const struct job *first, unsigned flags);

static ALWAYS_INLINE long admit_to_core(struct heddle_pool *pool, const struct job *first, unsigned flags)
{
	return likely(is_staffed(pool)) ? 0 : heddle__admit_to_core(pool, first, flags);
}

/* Takes the first of `jobs`, or as many as fit in the queue. */
long heddle__admit(struct heddle_pool *pool, const struct job *jobs, size_t count, unsigned flags);

/* Applies the policy to a job for which heddle__admit() returned `result`. Returns 0 if that has disposed of the job.
 */
int heddle__refuse(struct heddle_pool *pool, const struct job *job, long result);

/* Counts a refusal, and returns its errno. */
int heddle__note_refusal(struct heddle_pool *pool, const struct job *job, long result);
