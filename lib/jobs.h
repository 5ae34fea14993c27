/*
 * The kinds of job. A plain job is a task, and its note is the stamp. Any other stands for an object, has a reference
 * to it, and keeps its kind in the low bits of the note. Whoever takes a job out of the queue runs or drops it, once.
 */
#pragma once

#include "task.h"

enum job_kind {
	JOB_FUTURE,
	JOB_BULK, /* the rest of the note is the index in the list */
	JOB_STRAND,
	JOB_CONTINUATION, /* a future too, which must not be evicted */
};

#define JOB_KIND_BITS 2

struct job_methods {
	/* `worker` is NULL under the caller-runs policy. */
	void (*run)(struct heddle_pool *pool, struct worker *worker, const struct job *job);
	/* Returns how many tasks it ended. For a spent job that is none, and no user code runs. */
	size_t (*drop)(struct heddle_pool *pool, const struct job *job, const struct ending *ending);
	/* Tells whether someone else has run or ended the task. */
	bool (*is_spent)(const struct job *job);
	/* The task of a job that is neither spent nor withdrawn. A strand's job has one only under a comparator. */
	const struct heddle_task *(*task)(const struct job *job);
};

extern const struct job_methods heddle__future_jobs, heddle__bulk_jobs, heddle__strand_jobs;
extern const struct job_methods *const heddle__job_methods[];

static inline enum job_kind job_kind(const struct job *job)
{
	return (enum job_kind)(job->note & ((1 << JOB_KIND_BITS) - 1));
}

static inline const struct job_methods *job_methods(const struct job *job)
{
	return heddle__job_methods[job_kind(job)];
}

static inline const struct heddle_task *job_task(const struct job *job)
{
	return job->task.run ? &job->task : job_methods(job)->task(job);
}

/* A FIFO needs neither priority nor place, and a job without them fills fewer words of its slot. */
static ALWAYS_INLINE void job_init(struct job *job, const struct heddle_pool *pool, uint64_t note, void *object,
				   int64_t priority, size_t *place)
{
	job->note = note;
	job->task = (struct heddle_task){.arg = object};
	if (unlikely(pool->config.queue == HEDDLE_QUEUE_PRIORITY)) {
		job->task.priority = priority;
		job->place = pool->compares ? place : NULL;
	}
}

size_t heddle__job_drop(struct heddle_pool *pool, const struct job *job, const struct ending *ending);

/* Takes the first job out of the queue for a thread that will not run it. Returns false once the queue is empty. */
bool heddle__job_unqueue(struct heddle_pool *pool, struct job *job);

int heddle__job_compare(const struct job *a, const struct job *b, void *pool);

static ALWAYS_INLINE void finish_plain(struct run *run)
{
	run_end(run, true);
	run_conclude(run, false);
}

static ALWAYS_INLINE void job_run_plain(struct heddle_pool *pool, struct worker *worker, const struct job *job,
					bool plain_pool)
{
	struct run run ON_EXIT(finish_plain) = {
		.pool = pool, .worker = worker, .task = &job->task, .stamp = job->note, .plain_pool = plain_pool};

	run_body(&run);
}

static ALWAYS_INLINE void job_run(struct heddle_pool *pool, struct worker *worker, const struct job *job)
{
	if (!job->task.run)
		job_methods(job)->run(pool, worker, job);
	else if (task_expired(&job->task, (int64_t)job->note))
		heddle__job_drop(pool, job, &heddle__expired);
	else
		job_run_plain(pool, worker, job, false);
}
