/*
 * A strand with tasks has exactly one job, in the pool's queue or in a worker's hands. The job's holder runs the tasks,
 * and after a few of them puts the job at the back of the queue if other work waits. While a task runs, the job lies in
 * the worker's record, where a stop can seize it to hand back the tasks behind, and where the worker's replacement
 * finds it if the task calls pthread_exit().
 */
#include "strand.h"

#include "admit.h"
#include "future.h"

#include <stdlib.h>

#define TASKS_PER_TURN 8

struct heddle_strand {
	struct lock lock;
	bool has_job;	       /* under the lock */
	bool released;	       /* under the lock */
	struct link *arrivals; /* under the lock; newest first */
	size_t submitted;      /* under the lock */
	size_t taken_seen;     /* under the lock: an earlier value of `taken` */
	struct heddle_pool *pool;
	char apart[56];
	/* The job holder's, on another line than the submitters'. */
	struct link *ready; /* oldest first */
	atomic_size_t taken;
	struct heddle_strand *next_seized;
};

int heddle_strand_create(struct heddle_pool *pool, struct heddle_strand **strand)
{
	const int error = strand ? pool_check(pool) : -EINVAL;

	if (error)
		return error;
	*strand = calloc(1, sizeof(**strand));
	if (!*strand)
		return -ENOMEM;
	lock_init(&(*strand)->lock);
	(*strand)->pool = pool;
	pool_get(pool);
	return 0;
}

/* Drops the lock, and frees the strand if neither its owner nor a job is left. */
static void unlock_and_reap(struct heddle_strand *strand)
{
	const bool unused = strand->released && !strand->has_job;

	lock_drop(&strand->lock);
	if (unused) {
		heddle__pool_put(strand->pool);
		free(strand);
	}
}

void heddle_strand_release(struct heddle_strand *strand)
{
	if (!strand || pool_inherited(strand->pool))
		return;
	lock_take(&strand->lock);
	strand->released = true;
	unlock_and_reap(strand);
}

/* In a priority queue the job ranks as its first task, and moves to the front if that is cancelled. */
static struct job job_for(struct heddle_strand *strand, struct link *first)
{
	struct heddle_future *const future = future_of_link(first);
	struct job job;

	job_init(&job, strand->pool, JOB_STRAND, strand, future->task.priority, &future->place);
	return job;
}

/* For the job's holder. If there are no more tasks, the job is gone and the strand may be too. */
static bool has_tasks(struct heddle_strand *strand)
{
	if (strand->ready)
		return true;
	lock_take(&strand->lock);

	struct link *const arrivals = strand->arrivals;

	strand->arrivals = NULL;
	strand->has_job = arrivals;
	unlock_and_reap(strand);
	for (struct link *link = arrivals; link;)
		future_unstack(&link, &strand->ready);
	return arrivals;
}

static struct heddle_future *next_task(struct heddle_strand *strand)
{
	atomic_store_explicit(&strand->taken, atomic_load_explicit(&strand->taken, relaxed) + 1, relaxed);
	return future_pop(&strand->ready);
}

static size_t drop_tasks(struct heddle_strand *strand, const struct ending *ending)
{
	size_t count = 0;

	while (has_tasks(strand))
		count += heddle__future_drop_held(next_task(strand), ending);
	return count;
}

static size_t drop_job(struct heddle_pool *pool, const struct job *job, const struct ending *ending)
{
	(void)pool;
	return drop_tasks(job->task.arg, ending);
}

/* Pairs with the store in run_job(). Of the worker and a stopper, only one gets the strand. */
static struct heddle_strand *pick_up(struct worker *worker)
{
	return atomic_exchange_explicit(&worker->strand, NULL, seq_cst);
}

void heddle__strand_seize(struct worker *worker, struct heddle_strand **seized)
{
	struct heddle_strand *const strand = pick_up(worker);

	if (strand) {
		strand->next_seized = *seized;
		*seized = strand;
	}
}

size_t heddle__strands_drop(struct heddle_strand *seized, const struct ending *ending)
{
	size_t count = 0;

	for (struct heddle_strand *next; seized; seized = next) {
		next = seized->next_seized;
		count += drop_tasks(seized, ending);
	}
	return count;
}

static bool turn_is_over(struct heddle_pool *pool, const struct worker *worker, unsigned count)
{
	/* A worker that has offered itself may have been promised to a job that is not in the queue yet. */
	if (unlikely(worker->vacant))
		return true;
	if (!count)
		return false;
	/* What waits in a priority queue may rank ahead of the strand's next task. */
	if ((count >= TASKS_PER_TURN || pool->config.queue == HEDDLE_QUEUE_PRIORITY) && queue_ready(&pool->queue))
		return true;
	return deadline_passed_cheaply(timers_due(&pool->timers));
}

/* Returns false if the job stays with the worker, because the pool has stopped or is out of memory. */
static bool give_way(struct heddle_strand *strand, struct worker *worker)
{
	const struct job job = job_for(strand, strand->ready);

	if (!heddle__enqueue_accepted(worker->pool, &job))
		return true;
	heddle__worker_busy(worker);
	return false;
}

static void run_job(struct heddle_pool *pool, struct worker *worker, const struct job *job)
{
	struct heddle_strand *const strand = job->task.arg;
	/* The frame tells each task's ending that the worker is not about to be free. */
	struct frame frame ON_EXIT(frame_leave) = {0};

	frame_enter(&frame);
	for (unsigned count = 0; has_tasks(strand); count++) {
		if (ctl_state(pool_ctl(pool)) >= HEDDLE_STOP) {
			drop_tasks(strand, &heddle__cancelled);
			return;
		}
		if (turn_is_over(pool, worker, count) && give_way(strand, worker))
			return;

		struct heddle_future *const future = next_task(strand);
		/* An elastic pool must have the worker back by the time that the last task is seen ended. */
		const bool may_be_last = unlikely(pool->elastic) && !strand->ready;

		if (may_be_last)
			frame_leave(&frame);
		atomic_store_explicit(&worker->strand, strand, release);
		heddle__future_run_held(worker, future);
		if (!pick_up(worker))
			return;
		if (may_be_last)
			frame_enter(&frame);
	}
}

static bool job_is_spent(const struct job *job)
{
	(void)job;
	return false;
}

static const struct heddle_task *task_of_job(const struct job *job)
{
	return &container_of(job->place, struct heddle_future, place)->task;
}

const struct job_methods heddle__strand_jobs = {run_job, drop_job, job_is_spent, task_of_job};

static bool is_full(struct heddle_strand *strand, size_t capacity)
{
	if (strand->submitted - strand->taken_seen >= capacity)
		strand->taken_seen = atomic_load_explicit(&strand->taken, relaxed);
	return strand->submitted - strand->taken_seen >= capacity;
}

/* The job is queued under the strand's lock, so that no task is accepted behind a job that is then refused. */
static int append(struct heddle_strand *strand, struct heddle_future *future, bool *full)
{
	struct heddle_pool *const pool = strand->pool;
	const struct job job = job_for(strand, &future->timer.link);
	bool needs_tending = false;
	int error = 0;

	trail_leave(&future->timer.link);
	lock_take(&strand->lock);
	*full = pool->config.queue == HEDDLE_QUEUE_BOUNDED && is_full(strand, pool->config.capacity);
	if (*full)
		error = -EAGAIN;
	else if (!strand->has_job)
		error = (int)min_i64(heddle__enqueue_quietly(pool, &job, 0, &needs_tending), 0);
	if (!error) {
		future->timer.link.next = strand->arrivals;
		strand->arrivals = &future->timer.link;
		strand->submitted++;
		strand->has_job = true;
	}
	lock_drop(&strand->lock);
	if (needs_tending)
		heddle__tend(pool, 1);
	return error;
}

static ALWAYS_INLINE int submit(struct heddle_strand *strand, struct heddle_task *task, struct heddle_future **future)
{
	struct heddle_pool *const pool = strand->pool;
	/* Before any hook, because the hooks' context may have gone with the pool. */
	int error = (int)min_i64(admit_to_core(pool, NULL, 0), 0);
	bool full = false;

	if (error) {
		heddle__count_refusal(pool, 0, error, false);
		return error;
	}

	struct heddle_future *const made = future_for(pool, FUTURE_IN_STRAND, task, future);

	if (!made)
		return -ENOMEM;
	made->strand = strand;
	future_set_stamp(made, stamp_task(pool, task));
	error = append(strand, made, &full);
	if (error) {
		heddle__count_refusal(pool, future_stamp(made), error, full);
		future_take_back(made, future);
	}
	return error;
}

/* A strand may be used while its pool is being destroyed. The hold makes that wait for the hooks. */
static NEVER_INLINE int submit_decorated(struct heddle_strand *strand, struct heddle_task *task,
					 struct heddle_future **future)
{
	struct heddle_pool *held ON_EXIT(pool_unhold) = pool_hold(strand->pool);

	(void)held;
	return submit(strand, task, future);
}

int heddle_strand_submit_sized(struct heddle_strand *strand, const struct heddle_task *task, size_t size,
			       struct heddle_future **future)
{
	struct heddle_task ours;
	const int error = strand && task_import(&ours, task, size) ? pool_check(strand->pool) : -EINVAL;

	if (future)
		*future = NULL;
	if (error)
		return error;
	return unlikely(strand->pool->config.decorate) ? submit_decorated(strand, &ours, future)
						       : submit(strand, &ours, future);
}
