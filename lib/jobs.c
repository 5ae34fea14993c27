/* Jobs that leave the queue without being run: dropped, removed or purged. */
#include "jobs.h"

#include "future.h"

const struct job_methods *const heddle__job_methods[] = {
	[JOB_FUTURE] = &heddle__future_jobs,
	[JOB_BULK] = &heddle__bulk_jobs,
	[JOB_STRAND] = &heddle__strand_jobs,
	[JOB_CONTINUATION] = &heddle__future_jobs,
};

size_t heddle__job_drop(struct heddle_pool *pool, const struct job *job, const struct ending *ending)
{
	if (!job->task.run)
		return job_methods(job)->drop(pool, job, ending);
	task_drop(&(struct run){.pool = pool, .task = &job->task, .stamp = job->note}, NULL, ending);
	return 1;
}

bool heddle__job_unqueue(struct heddle_pool *pool, struct job *job)
{
	for (unsigned round = 0; !queue_pop(&pool->queue, job); round++) {
		if (!queue_size(&pool->queue))
			return false;
		stall(round);
	}
	offer_room(pool, 1);
	return true;
}

int heddle__job_compare(const struct job *a, const struct job *b, void *pool)
{
	const struct heddle_config *const config = &((const struct heddle_pool *)pool)->config;

	return config->compare(job_task(a), job_task(b), config->context);
}

struct removal {
	heddle_fn *run;
	const void *arg;
};

static bool is_wanted(const struct job *job, void *context)
{
	const struct removal *const removal = context;

	if (!job->task.run && job_methods(job) != &heddle__future_jobs)
		return false;

	const struct heddle_task *const task = job_task(job);

	return task->run == removal->run && task->arg == removal->arg &&
	       (job->task.run || future_claim(job->task.arg, FUTURE_ENDING));
}

static void copy_task(const struct heddle_task *task, void *copy)
{
	*(struct heddle_task *)copy = *task;
}

int heddle_remove_sized(struct heddle_pool *pool, heddle_fn *run, const void *arg, struct heddle_task *task,
			size_t size)
{
	const int error = run ? pool_check(pool) : -EINVAL;
	struct removal removal = {.run = run, .arg = arg};
	struct heddle_task removed;
	struct job job;
	const struct ending ending = {HEDDLE_CANCELLED, -ECANCELED, copy_task, &removed};

	if (error)
		return error;
	if (pool->config.queue == HEDDLE_QUEUE_HANDOFF)
		return -ENOENT;

	const bool found = heddle__queue_remove(&pool_hold(pool)->queue, is_wanted, &removal, &job);

	if (found) {
		offer_room(pool, 1);
		if (job.task.run)
			heddle__job_drop(pool, &job, &ending);
		else
			heddle__future_drop(job.task.arg, &ending);
		if (task)
			sized_export(task, size, &removed, sizeof(removed));
	}
	heddle__pool_unhold(pool);
	return found ? 0 : -ENOENT;
}

struct purge {
	struct heddle_pool *pool;
	size_t count;
};

static bool drop_if_spent(const struct job *job, void *context)
{
	struct purge *const purge = context;

	if (job->task.run || !job_methods(job)->is_spent(job))
		return false;
	heddle__job_drop(purge->pool, job, &heddle__cancelled);
	purge->count++;
	return true;
}

size_t heddle_purge(struct heddle_pool *pool)
{
	struct purge purge = {.pool = pool};

	if (pool_check(pool))
		return 0;
	heddle__queue_filter(&pool_hold(pool)->queue, drop_if_spent, &purge);
	offer_room(pool, purge.count);
	heddle__pool_unhold(pool);
	return purge.count;
}
