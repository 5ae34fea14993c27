/* See dispatch.h. */
#include "task/dispatch.h"

const struct heddle_task *heddle__job_task(const struct job *job)
{
	if (job_is_of_future(job))
		return &((const struct heddle_future *)job->task.arg)->task;
	return job->task.run ? &job->task : job_methods(job)->task(job);
}

bool heddle__job_is_stale(const struct job *job)
{
	if (job_is_of_future(job))
		return future_state(job->task.arg) & FUTURE_ENDING;
	return !job->task.run && job_methods(job)->is_stale && job_methods(job)->is_stale(job);
}

size_t heddle__job_drop(struct executor *executor, const struct job *job, const struct ending *ending)
{
	if (job_is_of_future(job))
		return heddle__future_drop_held(job->task.arg, ending);
	if (!job->task.run)
		return job_methods(job)->drop(job, ending);
	task_drop(&(struct run){.executor = executor, .task = &job->task, .stamp = job->note}, NULL, ending);
	return 1;
}

int heddle__job_compare(const struct job *a, const struct job *b, void *executor)
{
	const struct heddle_config *const config = &((const struct executor *)executor)->config;

	return config->compare(heddle__job_task(a), heddle__job_task(b), config->context);
}
