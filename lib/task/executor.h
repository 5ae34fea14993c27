/* A pool as its tasks see it: hooks, counters, and the few calls that a task or a future makes back to it. */
#pragma once

#include "base/probes.h"
#include "queue/queue.h"
#include "task/counters.h"
#include "task/sampling.h"

#include <errno.h>
#include <heddle/config.h>

struct executor;

struct executor_methods {
	/* Keeps the pool from terminating until `unhold`, which must follow. Returns false if it has begun to already.
	 */
	bool (*hold)(struct executor *executor);
	/* May terminate the pool, and so run its hook. */
	void (*unhold)(struct executor *executor);
	/* Queues a job that was accepted earlier. Returns 0, -ENOMEM, or -ESHUTDOWN once the pool has stopped or ended.
	 */
	int (*enqueue_accepted)(struct executor *executor, const struct job *job);
	/* Ends a future of the kind FUTURE_SCHEDULED, which a canceller has claimed. */
	void (*cancel_scheduled)(struct heddle_future *future);
	/* The last reference has gone. */
	void (*free)(struct executor *executor);
};

struct executor {
	/* Constant, but for `may_spin`. */
	CACHE_ALIGNED uint16_t generation;
	atomic_bool may_spin; /* threads that wait for its results may spin first */
	uint64_t sample_chance;
	struct queue *queue;
	const struct executor_methods *methods;
	struct heddle_config config; /* as at creation; the pool keeps the settings that can change */

	/* To the memory alone: the creator's, and those of strands and continuations, which may outlive the pool. */
	CACHE_ALIGNED atomic_size_t references;
	struct counters counters;
};

/* `executor` is zeroed. What the pointers in `config` point to must last as long as it does. */
static inline void executor_init(struct executor *executor, const struct heddle_config *config, struct queue *queue,
				 const struct executor_methods *methods)
{
	executor->generation = current_generation();
	executor->sample_chance = sampling_chance(config->sampling);
	executor->queue = queue;
	executor->methods = methods;
	executor->config = *config;
	atomic_init(&executor->references, 1);
}

static inline void executor_retain(struct executor *executor)
{
	atomic_fetch_add_explicit(&executor->references, 1, relaxed);
}

static inline void executor_release(struct executor *executor)
{
	/* Every user's accesses come before the last one's frees. */
	if (atomic_fetch_sub_explicit(&executor->references, 1, acq_rel) == 1) {
		heddle__counters_destroy(&executor->counters);
		executor->methods->free(executor);
	}
}

/* It belongs to a parent of this process: its threads are not here, and its locks may be held for ever. */
static inline bool executor_inherited(const struct executor *executor)
{
	return generation_inherited(executor->generation);
}

static inline bool executor_may_spin(const struct executor *executor)
{
	return atomic_load_explicit(&executor->may_spin, relaxed);
}

/* Every submitter reads this cache line, so it is written only for a change. */
static inline void executor_allow_spinning(struct executor *executor, bool allowed)
{
	if (executor_may_spin(executor) != allowed)
		atomic_store_explicit(&executor->may_spin, allowed, relaxed);
}

/* `error` is -EAGAIN for a full pool only if `full`; a thread factory may return it too. */
static inline void executor_count_refusal(struct executor *executor, uint64_t id, int error, bool full)
{
	const enum refusal other = error == -ESHUTDOWN ? REFUSED_SHUTDOWN : REFUSED_RESOURCE;

	count_shared(&own_stripe(&executor->counters)->refusals[full ? REFUSED_FULL : other]);
	PROBE(reject, executor, id, error);
}
