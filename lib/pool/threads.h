/*
 * Starting and ending the threads of a pool's workers.
 *
 * A retired thread still has its exit hook and its thread-local destructors to run, which can take any time. Such
 * threads exit side by side, and one of them at a time stays to join the others. While more than max are exiting, idle
 * workers put off retiring, and so go on taking tasks in place of new threads.
 */
#pragma once

#include "pool/sizing.h"

/*
 * Starts a worker, to run `first` unless that is NULL, if there are fewer than `limit` and the pool is in no later
 * state than `latest`. Returns 1 if it did, 0 if not, or a negative errno.
 */
int heddle__start_worker(struct heddle_pool *pool, const struct job *first, unsigned limit, enum heddle_state latest);

/*
 * Starts up to `count` workers, as far as waiting work needs them. If none can be started and the pool has none, the
 * work ends as discarded, since nothing would ever run it. For a worker or a holder.
 */
void heddle__start_needed_workers(struct heddle_pool *pool, size_t count);

/* The same, with a cheap look first, for a thread that has just added to the queue or the load. */
static inline void start_wanted_workers(struct heddle_pool *pool, size_t count)
{
	if (pool_workers(pool) < workers_wanted(pool))
		heddle__start_needed_workers(pool, count);
}

/*
 * Retires the calling worker, which has no task, if more than `keep` remain and waiting work can do without it. Unless
 * `at_once`, it also stays while too many threads are exiting. If this returns true the record is no longer its own.
 */
bool heddle__retire_worker(struct worker *worker, unsigned keep, bool at_once);

/* For a pool that has terminated. */
void heddle__join_threads(struct heddle_pool *pool);
