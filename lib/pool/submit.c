/* The calls that submit tasks: each makes jobs, offers them for admission, and undoes those that are refused. */
#include "pool/rejection.h"
#include "task/completions.h"

#define BATCH_JOBS 64

/* Turns the valid task in `job` into the job of a new future, as future_for() makes it. */
static ALWAYS_INLINE struct heddle_future *make_future_job(struct executor *executor, struct job *job,
							   struct heddle_future **future)
{
	struct heddle_future *const made = future_for(executor, FUTURE_QUEUED, &job->task, future);

	if (likely(made)) {
		future_set_stamp(made, stamp_task(executor, &job->task));
		future_job(job, made, 0);
	}
	return made;
}

/* Turns the valid task in `job` into the job to submit, with a future unless `future` is NULL. 0 or -ENOMEM. */
static ALWAYS_INLINE int make_job(struct executor *executor, struct job *job, struct heddle_future **future)
{
	if (future)
		return make_future_job(executor, job, future) ? 0 : -ENOMEM;
	task_decorate(executor, &job->task);
	job->note = stamp_task(executor, &job->task);
	return 0;
}

static ALWAYS_INLINE int prepare(struct heddle_pool *pool, const struct heddle_task *task, size_t size, struct job *job,
				 struct heddle_future **future)
{
	const int error = pool_import_task(pool, &job->task, task, size);

	if (unlikely(error) && future)
		*future = NULL;
	return error ? error : make_job(pool_executor(pool), job, future);
}

/* Undoes make_job(), and returns `error`. */
static int undo_job(struct heddle_pool *pool, const struct job *job, struct heddle_future **future, int error)
{
	if (job->task.run)
		heddle__task_undecorate(pool_executor(pool), &job->task);
	else
		future_take_back(job->task.arg, future);
	return error;
}

static NEVER_INLINE int offer_slowly(struct heddle_pool *pool, const struct job *job, struct heddle_future **future)
{
	const int error = heddle__offer(pool, job, 1, 0, &(size_t){0});

	return error ? undo_job(pool, job, future, error) : 0;
}

static ALWAYS_INLINE int offer(struct heddle_pool *pool, const struct job *job, struct heddle_future **future)
{
	return admit_quickly(pool, job) ? 0 : offer_slowly(pool, job, future);
}

static NEVER_INLINE int execute_slowly(struct heddle_pool *pool, heddle_fn *run, void *arg)
{
	const struct executor *const executor = pool_executor(pool);
	struct job job = {.task = {.run = run, .arg = arg}};

	task_decorate(executor, &job.task);

	/* The caller has drawn for this task already, unless the hook has drawn for tasks of its own since. */
	const bool sampled =
		executor->config.decorate ? is_sampled(executor->sample_chance) : was_sampled(executor->sample_chance);

	if (needs_stamp(&job.task, sampled))
		job.note = heddle__stamp_task(executor, &job.task, sampled);
	return offer_slowly(pool, &job, NULL);
}

int heddle_execute(struct heddle_pool *pool, heddle_fn *run, void *arg)
{
	const int error = likely(run) ? pool_check(pool) : -EINVAL;

	if (unlikely(error))
		return error;

	/* Its address goes nowhere, so it lives in registers. */
	const struct job job = {.task = {.run = run, .arg = arg}};

	if (likely(!needs_stamp(&job.task, is_sampled(pool_executor(pool)->sample_chance)) &&
		   !pool_config(pool)->decorate && admit_quickly(pool, &job)))
		return 0;
	return execute_slowly(pool, run, arg);
}

int heddle_submit_sized(struct heddle_pool *pool, const struct heddle_task *task, size_t size,
			struct heddle_future **future)
{
	struct job job;
	const int error = prepare(pool, task, size, &job, future);

	return error ? error : offer(pool, &job, future);
}

/* The tag is the argument as submitted, so a task that `decorate` may rewrite gets a relay to carry it. */
static int submit_with_relay(struct heddle_completions *completions, struct heddle_pool *pool, const struct job *job,
			     void *tag, struct heddle_future **future)
{
	struct heddle_future *const task = job->task.arg;
	struct heddle_future *const relay = heddle__completions_relay(completions, tag);

	if (!relay)
		return undo_job(pool, job, future, -ENOMEM);
	heddle_future_retain(task);

	const int error = offer(pool, job, future);

	if (error) {
		heddle__completions_forget(completions, relay);
		return error;
	}
	heddle__future_follow(task, relay);
	heddle_future_release(task);
	return 0;
}

int heddle_completions_submit_sized(struct heddle_completions *completions, struct heddle_pool *pool,
				    const struct heddle_task *task, size_t size, struct heddle_future **future)
{
	struct job job;
	int error = completions_check(completions);

	if (future)
		*future = NULL;
	if (!error)
		error = pool_import_task(pool, &job.task, task, size);
	if (error)
		return error;

	struct heddle_future *const made = make_future_job(pool_executor(pool), &job, future);

	if (unlikely(!made))
		return -ENOMEM;
	if (unlikely(pool_config(pool)->decorate))
		return submit_with_relay(completions, pool, &job, task->arg, future);
	completions_tie(completions, made);
	error = offer(pool, &job, future);
	if (error)
		heddle__completions_untie(completions);
	return error;
}

int heddle_future_then_sized(struct heddle_future *future, struct heddle_pool *pool, const struct heddle_task *task,
			     size_t size, struct heddle_future **next)
{
	struct heddle_task ours;
	const int error = future ? pool_import_task(pool, &ours, task, size) : -EINVAL;

	if (next)
		*next = NULL;
	if (error)
		return error;
	if (future_inherited(future))
		return -ECHILD;
	if (pool_state(pool) != HEDDLE_RUNNING) {
		executor_count_refusal(pool_executor(pool), 0, -ESHUTDOWN, false);
		return -ESHUTDOWN;
	}
	return heddle__future_continue(future, pool_executor(pool), &ours, next);
}

struct attempt {
	struct submission submission;
	struct heddle_pool *pool;
	struct job job;
	unsigned flags;
	long taken;
	struct notice notice; /* of a job that another thread has queued */
};

static bool is_decided(struct submission *submission)
{
	struct attempt *const attempt = container_of(submission, struct attempt, submission);

	attempt->taken = heddle__admit(attempt->pool, &attempt->job, 1, attempt->flags);
	return attempt->taken;
}

static bool enqueue_for_waiter(struct submission *submission)
{
	struct attempt *const attempt = container_of(submission, struct attempt, submission);

	attempt->taken = heddle__admit_for_waiter(attempt->pool, &attempt->job, &attempt->notice);
	return attempt->taken;
}

static int conclude(struct attempt *attempt, struct heddle_future **future, int error)
{
	notify_workers(attempt->pool, attempt->notice);
	if (attempt->taken > 0)
		return 0;

	const int refusal = heddle__note_refusal(attempt->pool, &attempt->job, attempt->taken);

	return undo_job(attempt->pool, &attempt->job, future, error ? error : refusal);
}

int heddle_submit_wait_sized(struct heddle_pool *pool, const struct heddle_task *task, size_t size, int64_t timeout_ns,
			     struct heddle_future **future)
{
	struct attempt attempt = {.submission = {is_decided, enqueue_for_waiter}, .pool = pool};
	const int error = prepare(pool, task, size, &attempt.job, future);

	if (error)
		return error;
	if (is_decided(&attempt.submission) || timeout_ns <= 0)
		return conclude(&attempt, future, 0);
	if (is_only_runner_of(pool_executor(pool)))
		return conclude(&attempt, future, -EDEADLK);
	attempt.flags = ADMIT_FIRST_IN_LINE;

	/* Whoever ends this wait with a shutdown may go on to destroy the pool. */
	struct heddle_pool *held ON_EXIT(pool_unhold) = pool_hold(pool);

	return conclude(&attempt, future, heddle__await_room(held, &attempt.submission, timeout_ns));
}

/* Submits up to BATCH_JOBS valid tasks, and adds the number accepted to `accepted`. */
static int submit_some(struct heddle_pool *pool, const struct heddle_task *tasks, size_t size, size_t count,
		       struct heddle_future **futures, size_t *accepted)
{
	struct job jobs[BATCH_JOBS];
	size_t made = 0, taken = 0;
	int error = 0, refusal = 0;

	for (; made < count; made++) {
		queue_prefetch(pool_queue(pool), producer_for(&pool->scheduler, false), made);
		sized_import(&jobs[made].task, sizeof(jobs[made].task), task_at(tasks, size, made), size);
		error = make_job(pool_executor(pool), &jobs[made], futures ? &futures[made] : NULL);
		if (error)
			break;
	}
	while (taken < made && !refusal)
		refusal = heddle__offer(pool, jobs, made, 0, &taken);
	for (size_t index = taken; index < made; index++)
		undo_job(pool, &jobs[index], NULL, 0);
	*accepted += taken;
	return refusal ? refusal : error;
}

int heddle_submit_batch_sized(struct heddle_pool *pool, const struct heddle_task *tasks, size_t size, size_t count,
			      struct heddle_future **futures, size_t *accepted)
{
	int error = !count || heddle__tasks_valid(tasks, size, count) ? pool_check(pool) : -EINVAL;
	size_t taken = 0;

	while (!error && taken < count)
		error = submit_some(pool, task_at(tasks, size, taken), size, min_size(count - taken, BATCH_JOBS),
				    futures ? futures + taken : NULL, &taken);
	for (size_t index = taken; futures && index < count; index++)
		futures[index] = NULL;
	if (accepted)
		*accepted = taken;
	return error;
}
