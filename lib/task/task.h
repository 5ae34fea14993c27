/* Taking a task from a caller: copying and checking it, decorating it, and stamping it. */
#pragma once

#include "base/sized.h"
#include "os/clock.h"
#include "task/executor.h"

/*
 * A stamp is the time of submission, rounded up to leave its low bits for a sample's mark. It is also the task's id in
 * traces. Most tasks are not sampled, cannot expire and are not traced, and have 0.
 */
#define STAMP_STEP (SAMPLE_MARK + 1)

/* An unmarked stamp no earlier than `now_ns`. While a tracer listens, it and the next `count` - 1 are the caller's. */
uint64_t heddle__stamp(int64_t now_ns, size_t count);

static ALWAYS_INLINE bool needs_stamp(const struct heddle_task *task, bool sampled)
{
	return unlikely(sampled || task->start_within_ns || PROBE_ATTACHED(submit));
}

uint64_t heddle__stamp_task(const struct executor *executor, const struct heddle_task *task, bool sampled);

static ALWAYS_INLINE uint64_t stamp_task(const struct executor *executor, const struct heddle_task *task)
{
	const bool sampled = is_sampled(executor->sample_chance);

	return needs_stamp(task, sampled) ? heddle__stamp_task(executor, task, sampled) : 0;
}

/*
 * Word by word, because the task has usually just been written that way. A wider load cannot take its bytes from those
 * stores, and would wait for every earlier store to reach the cache, misses included.
 */
static ALWAYS_INLINE void task_copy(struct heddle_task *to, const struct heddle_task *from)
{
	const volatile struct heddle_task *const task = from;

	to->run = task->run;
	to->arg = task->arg;
	to->done = task->done;
	to->name = task->name;
	to->priority = task->priority;
	to->start_within_ns = task->start_within_ns;
}

_Static_assert(sizeof(struct heddle_task) == 4 * sizeof(void *) + 2 * sizeof(int64_t), "task_copy() names every field");

static inline bool task_is_valid(const struct heddle_task *task)
{
	return task->run && task->start_within_ns >= 0;
}

/* Copies a caller's task, whose struct has `size` bytes. Returns false if it is invalid. */
static ALWAYS_INLINE bool task_import(struct heddle_task *task, const struct heddle_task *theirs, size_t size)
{
	if (likely(theirs && size == sizeof(*task)))
		task_copy(task, theirs);
	else if (!theirs || !sized_import(task, sizeof(*task), theirs, size))
		return false;
	return task_is_valid(task);
}

static inline const struct heddle_task *task_at(const struct heddle_task *tasks, size_t size, size_t index)
{
	return (const struct heddle_task *)(const void *)((const char *)tasks + index * size);
}

bool heddle__tasks_valid(const struct heddle_task *tasks, size_t size, size_t count);

void heddle__task_decorate(const struct executor *executor, struct heddle_task *task);

static inline void task_decorate(const struct executor *executor, struct heddle_task *task)
{
	if (unlikely(executor->config.decorate))
		heddle__task_decorate(executor, task);
}

/* For a task whose submission fails after task_decorate(). */
void heddle__task_undecorate(const struct executor *executor, const struct heddle_task *task);

static inline bool task_expired(const struct heddle_task *task, int64_t since_ns)
{
	return unlikely(task->start_within_ns > 0) && clock_now() - since_ns > task->start_within_ns;
}
