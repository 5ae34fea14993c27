/**
 * @file
 * Completion queues: ended tasks in finishing order, for threads and event loops.
 *
 * A completion queue has no limit and drops nothing: the room for a completion is taken when its task is tied.
 */
#pragma once

#include <heddle/task.h>

struct heddle_completions;

/** One ended task. */
struct heddle_completion {
	void *tag; /**< The task's `arg` as submitted, or the tag given to heddle_completions_watch(). */
	enum heddle_outcome outcome;
	int status;
};

/** See heddle_completions_submit(). */
HEDDLE_API int heddle_completions_submit_sized(struct heddle_completions *completions, struct heddle_pool *pool,
					       const struct heddle_task *task, size_t size,
					       struct heddle_future **future);

/** Creates a completion queue, which any number of pools may feed. Errors: -ENOMEM, -EMFILE and -ENFILE. */
HEDDLE_API int heddle_completions_create(struct heddle_completions **completions);

/**
 * Destroys the queue and forgets the completions that are not yet taken. It does not wait: tasks that are still tied go
 * on, and the descriptor is closed when the last that was submitted through the queue ends. NULL is fine.
 */
HEDDLE_API void heddle_completions_destroy(struct heddle_completions *completions);

/**
 * Returns a descriptor for poll(2) or epoll(7) that is readable while completions wait. Do not read or close it. It may
 * stay readable until a take returns fewer than were asked for, so an edge-triggered loop takes until then.
 */
HEDDLE_API int heddle_completions_fd(struct heddle_completions *completions);

/**
 * Like heddle_submit(), and ties the task to `completions`. If the pool's policy is caller-runs, so is this call's; an
 * event loop that shares such a pool uses heddle_try_submit() and heddle_completions_watch().
 */
static inline int heddle_completions_submit(struct heddle_completions *completions, struct heddle_pool *pool,
					    const struct heddle_task *task, struct heddle_future **future)
{
	return heddle_completions_submit_sized(completions, pool, task, sizeof(*task), future);
}

/** Ties any future, ended or not, to `completions`. The caller may release it at once. Errors: -EINVAL and -ENOMEM. */
HEDDLE_API int heddle_completions_watch(struct heddle_completions *completions, struct heddle_future *future,
					void *tag);

/**
 * Takes up to `max` completions, waiting for the first. Returns how many, or 0 after the timeout. Errors: -EINTR and
 * -EINVAL.
 */
HEDDLE_API int heddle_completions_take(struct heddle_completions *completions, struct heddle_completion *taken, int max,
				       int64_t timeout_ns);
