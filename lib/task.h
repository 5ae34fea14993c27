/* What happens to every task, however it travels: its stamp, its run between the hooks, and its ending. */
#pragma once

#include "base/sized.h"
#include "probes.h"
#include "sampling.h"
#include "worker.h"

/*
 * A stamp is the time of submission, rounded up to leave its low bits for a sample's mark. It is also the task's id in
 * traces. Most tasks need none of that, and have 0.
 */
#define STAMP_STEP (SAMPLE_MARK + 1)

/* An unmarked stamp no earlier than `now_ns`. While a tracer listens, it and the next `count` - 1 are the caller's. */
uint64_t heddle__stamp(int64_t now_ns, size_t count);

static ALWAYS_INLINE bool needs_stamp(const struct heddle_task *task, bool sampled)
{
	return unlikely(sampled || task->start_within_ns || PROBE_ATTACHED(submit));
}

uint64_t heddle__stamp_task(const struct heddle_pool *pool, const struct heddle_task *task, bool sampled);

static ALWAYS_INLINE uint64_t stamp_task(const struct heddle_pool *pool, const struct heddle_task *task)
{
	const bool sampled = is_sampled(pool->sample_chance);

	return needs_stamp(task, sampled) ? heddle__stamp_task(pool, task, sampled) : 0;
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

/* Copies a caller's task. Returns false if it is invalid. */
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

void heddle__task_decorate(const struct heddle_pool *pool, struct heddle_task *task);

static inline void task_decorate(const struct heddle_pool *pool, struct heddle_task *task)
{
	if (unlikely(pool->config.decorate))
		heddle__task_decorate(pool, task);
}

void heddle__task_undecorate(const struct heddle_pool *pool, const struct heddle_task *task);

static inline bool task_expired(const struct heddle_task *task, int64_t since_ns)
{
	return unlikely(task->start_within_ns > 0) && clock_now() - since_ns > task->start_within_ns;
}

/* How a task ends that does not get to run. With `take_back` it is a hand-back. */
struct ending {
	enum heddle_outcome outcome;
	int status;
	void (*take_back)(const struct heddle_task *task, void *context);
	void *context;
};

extern const struct ending heddle__cancelled, heddle__expired;

/* One task on its way through a thread. */
struct run {
	struct heddle_pool *pool; /* NULL if it has none */
	struct worker *worker;	  /* NULL outside the pool's workers: no before and after hooks, and not completed */
	const struct heddle_task *task;
	uint64_t stamp;
	int64_t start_ns; /* if sampled */
	int status;
	bool plain_pool; /* known to be a worker's outermost run, in a pool with no hooks around runs */
	bool nested;	 /* inside another run on this worker */
	bool has_run;	 /* earlier, as part of its series */
};

void heddle__task_call_back(struct run run, struct heddle_future *future, const struct ending *ending);

/* Counts an unrun task's ending and makes its callbacks. `future` may be NULL; the caller ends it afterwards. */
static ALWAYS_INLINE void task_drop(const struct run *run, struct heddle_future *future, const struct ending *ending)
{
	struct heddle_pool *const pool = run->pool;

	if (pool) {
		count_shared(&own_stripe(&pool->stats)->endings[ending->outcome]);
		PROBE(drop, pool, run->stamp, (int)ending->outcome);
	}
	if (ending->take_back || run->task->done || (pool && pool->config.on_drop))
		heddle__task_call_back(*run, future, ending);
}

void heddle__note_activity(struct activity *activity, const char *name);

static ALWAYS_INLINE void begin_activity(struct run *run)
{
	struct activity *const activity = &run->worker->activity;

	run->nested = !run->plain_pool && atomic_load_explicit(&activity->body, relaxed);
	if (unlikely(run->nested))
		return;
	if (unlikely(run->task->name || --activity->countdown < 0))
		heddle__note_activity(activity, run->task->name);
	/* Pairs with the acquire by whoever dumps the worker. */
	atomic_store_explicit(&activity->body, run->task->run, release);
}

/* The caller has arranged for run_end() to follow, through ON_EXIT. */
static ALWAYS_INLINE void run_body(struct run *run)
{
	struct heddle_pool *const pool = run->pool;
	const struct heddle_task *const task = run->task;

	run->status = -EOWNERDEAD;
	if (run->worker) {
		begin_activity(run);
		if (!run->plain_pool && unlikely(pool->config.before_run))
			pool->config.before_run(task, pool->config.context);
	}
	if (pool)
		PROBE(task_start, pool, run->stamp, task->name, task->run);
	if (unlikely(run->stamp & SAMPLE_MARK))
		run->start_ns = clock_now();
	run->status = task->run(task->arg);
}

/* A timer's wait is no queue wait. */
void heddle__run_measure(struct heddle_pool *pool, uint64_t stamp, int64_t start_ns, bool was_queued);

/* By value, so that a task in registers can stay there. */
void heddle__task_failed(const struct heddle_pool *pool, struct heddle_task task, int status);

static ALWAYS_INLINE void run_end(const struct run *run, bool was_queued)
{
	struct heddle_pool *const pool = run->pool;
	struct worker *const worker = run->worker;

	if (!pool)
		return;
	if (unlikely(run->stamp & SAMPLE_MARK))
		heddle__run_measure(pool, run->stamp, run->start_ns, was_queued);
	PROBE(task_end, pool, run->stamp, run->status);
	if (unlikely(run->status && pool->config.on_failure))
		heddle__task_failed(pool, *run->task, run->status);
	if (!worker)
		return;
	if (!run->plain_pool && unlikely(pool->config.after_run))
		pool->config.after_run(run->task, run->status, pool->config.context);
	if (likely(!run->nested))
		atomic_store_explicit(&worker->activity.body, NULL, relaxed);
	count_own(&worker->completed, 1);
}

/* Counts the ending of a task that has run, and calls its `done`. Returns how it ended. */
static ALWAYS_INLINE struct heddle_result run_conclude(const struct run *run, bool cancelled)
{
	struct heddle_result result = {run->status ? HEDDLE_FAILED : HEDDLE_SUCCEEDED, run->status};

	if (unlikely(cancelled))
		result = (struct heddle_result){HEDDLE_CANCELLED, -ECANCELED};
	if (likely(run->worker && result.outcome == HEDDLE_SUCCEEDED))
		count_own(&run->worker->succeeded, 1);
	else if (run->pool)
		count_shared(&own_stripe(&run->pool->stats)->endings[result.outcome]);
	if (run->task->done)
		run->task->done(run->task->arg, result.outcome, result.status);
	return result;
}
