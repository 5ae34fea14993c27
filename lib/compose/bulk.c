/*
 * invoke-all and invoke-any. The tasks stay in the caller's list and need no futures: each job names an index, and one
 * flag per task says whether someone has claimed it. A job whose task was claimed by another is stale, and may outlive
 * the call, so the record is on the heap and counted. The list and the results are touched only for a claimed task that
 * has not ended, and the call waits for those.
 */
#include "pool/rejection.h"
#include "pool/removal.h"
#include "sync/futex_lock.h"
#include "task/job.h"
#include "task/wait.h"

#include <stdlib.h>

#define CHUNK 64
#define AHEAD 16
/* A FIFO gets this much of a long list at a time, which keeps it in the cache and within the default capacity. */
#define WINDOW 8192

struct bulk {
	/* Written for each task. */
	atomic_size_t ended;
	atomic_size_t references; /* the caller's, and one for each job */
	char padding[128];
	/* Read for each task. */
	struct job_object object;
	struct heddle_pool *pool;
	const struct heddle_task *tasks;
	struct heddle_result *results; /* may be NULL */
	size_t *handles;	       /* with a comparator; see struct job */
	size_t count;
	uint64_t stamp;
	bool any;
	bool helped;		    /* its caller is a worker, which runs every task that no other has claimed */
	struct interrupt interrupt; /* raised to cancel every task that has not ended */
	atomic_size_t wake_at;	    /* the value of `ended` that the caller waits for */
	atomic_bool woken;
	atomic_uint event;
	/* Under the interrupt's lock, for invoke-any: the first success, or else the last failure. */
	size_t best_index;
	struct heddle_result best;
	char more_padding[128];
	atomic_bool claimed[];
};

/* The caller's own. */
struct call {
	struct bulk *bulk;
	struct heddle_task *copies; /* of tasks that are decorated or of another size */
	struct runner *runner;	    /* if the caller is one of the pool's */
	bool from_task; /* the pool cannot run dry before the call returns, so a shutdown does not refuse it */
	size_t submitted;
	int64_t deadline_ns;
};

static void release_bulk(struct bulk *bulk, size_t references)
{
	/* Every user's accesses come before the last one's free. */
	if (atomic_fetch_sub_explicit(&bulk->references, references, acq_rel) == references) {
		free(bulk->handles);
		free(bulk);
	}
}

static bool claim(struct bulk *bulk, size_t index)
{
	return !atomic_load_explicit(&bulk->claimed[index], relaxed) &&
	       !atomic_exchange_explicit(&bulk->claimed[index], true, relaxed);
}

/* For the caller. The task may have a job in the queue, which the comparator must not see once the task can end. */
static bool claim_queued(struct bulk *bulk, size_t index)
{
	if (!claim(bulk, index))
		return false;
	if (bulk->handles)
		heddle__queue_withdraw(pool_queue(bulk->pool), &bulk->handles[index]);
	return true;
}

static void wake_caller(struct bulk *bulk)
{
	atomic_store_explicit(&bulk->woken, true, seq_cst);
	event_signal(&bulk->event);
}

static void consider_for_any(struct bulk *bulk, size_t index, struct heddle_result result)
{
	futex_lock(&bulk->interrupt.lock);
	if (bulk->best.outcome != HEDDLE_SUCCEEDED &&
	    (result.outcome <= HEDDLE_FAILED || bulk->best.outcome != HEDDLE_FAILED)) {
		bulk->best = result;
		bulk->best_index = index;
	}
	futex_unlock(&bulk->interrupt.lock);
	if (result.outcome == HEDDLE_SUCCEEDED) {
		heddle__interrupt_raise(&bulk->interrupt);
		wake_caller(bulk);
	}
}

static ALWAYS_INLINE void end_task(struct bulk *bulk, size_t index, struct runner *runner, struct heddle_result result)
{
	/* Only the last task lets the caller go on, but an elastic pool must have every worker back by then. */
	if (pool_is_elastic(bulk->pool) || bulk->any || atomic_load_explicit(&bulk->ended, relaxed) + 1 == bulk->count)
		runner_finishing(runner);
	if (bulk->results)
		bulk->results[index] = result;
	if (unlikely(bulk->any))
		consider_for_any(bulk, index, result);
	PAUSE("bulk_end");
	/* Publishes the result. Pairs with await_ended(): either this sees the target, or the caller sees the count. */
	if (atomic_fetch_add_explicit(&bulk->ended, 1, seq_cst) + 1 == atomic_load_explicit(&bulk->wake_at, seq_cst))
		wake_caller(bulk);
}

/* Unless NULL, `runner` took the task and is free after it. */
static void drop_task(struct bulk *bulk, size_t index, struct runner *runner, const struct ending *ending)
{
	task_drop(&(struct run){.executor = pool_executor(bulk->pool),
				.task = &bulk->tasks[index],
				.stamp = bulk->stamp + STAMP_STEP * index},
		  NULL, ending);
	end_task(bulk, index, runner, (struct heddle_result){ending->outcome, ending->status});
}

struct bulk_run {
	struct run run;
	struct frame frame;
	struct bulk *bulk;
	size_t index;
	bool on_caller;
};

static ALWAYS_INLINE void finish_task(struct bulk_run *self)
{
	struct bulk *const bulk = self->bulk;

	run_end(&self->run, true);
	/* While it runs a task, the caller cannot act on its deadline or its own interrupt. */
	if (self->on_caller && heddle_interrupted())
		heddle__interrupt_raise(&bulk->interrupt);
	frame_leave(&self->frame);

	const struct heddle_result result = run_conclude(&self->run, interrupt_raised(&bulk->interrupt));

	end_task(bulk, self->index, self->run.runner, result);
}

static void run_task(struct bulk *bulk, size_t index, struct runner *runner, bool on_caller)
{
	/* The list and the results are in the caller's cache. */
	if (index + AHEAD < bulk->count) {
		__builtin_prefetch(&bulk->tasks[index + AHEAD]);
		if (bulk->results)
			prefetch_for_write(&bulk->results[index + AHEAD]);
	}
	if (unlikely(interrupt_raised(&bulk->interrupt))) {
		drop_task(bulk, index, runner, &heddle__cancelled);
	} else if (task_expired(&bulk->tasks[index], (int64_t)bulk->stamp)) {
		drop_task(bulk, index, runner, &heddle__expired);
	} else {
		/* The id is also read as the time of submission, so it differs between tasks only for a tracer. */
		const uint64_t stamp = bulk->stamp + (PROBE_ATTACHED(submit) ? STAMP_STEP * index : 0);
		const uint64_t chance = pool_executor(bulk->pool)->sample_chance;
		const uint64_t mark = is_sampled(chance) ? heddle__sample(chance, clock_now()) : 0;
		struct bulk_run self ON_EXIT(finish_task) = {{.executor = pool_executor(bulk->pool),
							      .runner = runner,
							      .task = &bulk->tasks[index],
							      .stamp = stamp | mark},
							     {.interrupt = &bulk->interrupt},
							     bulk,
							     index,
							     on_caller};

		frame_enter(&self.frame);
		run_body(&self.run);
	}
}

static struct bulk *bulk_of(const struct job *job)
{
	return container_of(job->task.arg, struct bulk, object);
}

static size_t index_of(const struct job *job)
{
	return (size_t)(job->note >> JOB_FLAG_BITS);
}

static void release_job(struct bulk **bulk)
{
	release_bulk(*bulk, 1);
}

static void run_job(struct runner *runner, const struct job *job)
{
	struct bulk *bulk ON_EXIT(release_job) = bulk_of(job);

	if (claim(bulk, index_of(job)))
		run_task(bulk, index_of(job), runner, !runner);
}

static size_t drop_job(const struct job *job, const struct ending *ending)
{
	struct bulk *bulk ON_EXIT(release_job) = bulk_of(job);
	/* Discarding a job only makes room, if the caller will run the task. */
	const bool claimed = !(bulk->helped && ending->outcome == HEDDLE_DISCARDED) && claim(bulk, index_of(job));

	if (claimed)
		drop_task(bulk, index_of(job), NULL, ending);
	return claimed;
}

static bool job_is_stale(const struct job *job)
{
	return atomic_load_explicit(&bulk_of(job)->claimed[index_of(job)], relaxed);
}

static const struct heddle_task *task_of_job(const struct job *job)
{
	return &bulk_of(job)->tasks[index_of(job)];
}

static const struct job_methods methods = {run_job, drop_job, job_is_stale, task_of_job};

static bool is_woken(void *bulk)
{
	return atomic_load_explicit(&((struct bulk *)bulk)->woken, seq_cst);
}

/* Waits until `target` tasks have ended or, unless the wait is uninterruptible, the call is being cancelled. */
static int await_ended(struct bulk *bulk, size_t target, int64_t deadline_ns, unsigned flags)
{
	int error = 0;

	atomic_store_explicit(&bulk->wake_at, target, seq_cst);
	while (!error) {
		atomic_store_explicit(&bulk->woken, false, seq_cst);
		if (atomic_load_explicit(&bulk->ended, seq_cst) >= target ||
		    (!flags && interrupt_raised(&bulk->interrupt)))
			break;
		error = heddle__await(&bulk->event, is_woken, bulk, deadline_ns,
				      flags | (executor_may_spin(pool_executor(bulk->pool)) ? AWAIT_SPIN : 0));
	}
	return error;
}

/* Why the call cannot go on, or 0. A task that won also raises the interrupt, and the caller sorts that out last. */
static int reason_to_stop(const struct call *call)
{
	if (heddle_interrupted())
		return -EINTR;
	return interrupt_raised(&call->bulk->interrupt) || deadline_passed(call->deadline_ns) ? -ETIMEDOUT : 0;
}

/* Tasks that run on the caller must see its deadline. */
static void enter_scope(struct frame *scope, const struct call *call)
{
	*scope = (struct frame){.executor = pool_executor(call->bulk->pool),
				.deadline_ns = max_i64(call->deadline_ns, 1)};
	frame_enter(scope);
}

/* The next few jobs of a call. Each has a reference, which the chunk gives back unless the job was taken. */
struct chunk {
	struct call *call;
	size_t count, taken;
};

static void end_chunk(struct chunk *chunk)
{
	chunk->call->submitted += chunk->taken;
	if (chunk->taken < chunk->count)
		release_bulk(chunk->call->bulk, chunk->count - chunk->taken);
}

static void make_job(struct bulk *bulk, size_t index, struct job *job)
{
	struct executor *const executor = pool_executor(bulk->pool);
	const struct heddle_task *const task = &bulk->tasks[index];

	job_init(job, executor, index << JOB_FLAG_BITS | JOB_OF_OBJECT, &bulk->object, task->priority,
		 bulk->handles ? &bulk->handles[index] : NULL);
	if (PROBE_ATTACHED(submit))
		PROBE(submit, executor, bulk->stamp + STAMP_STEP * index, task->name, task->run);
}

/* Submits the next few tasks. For one of the pool's workers a full queue is no refusal, and gives -ENOSPC. */
static int submit_chunk(struct call *call)
{
	struct bulk *const bulk = call->bulk;
	const unsigned flags = (call->from_task ? ADMIT_LATE : 0) | (call->runner ? ADMIT_NO_POLICY : 0);
	struct chunk chunk ON_EXIT(end_chunk) = {.call = call, .count = min_size(bulk->count - call->submitted, CHUNK)};
	struct frame scope ON_EXIT(frame_leave);
	struct job jobs[CHUNK];
	int error = 0;

	for (size_t offset = 0; offset < chunk.count; offset++) {
		queue_prefetch(pool_queue(bulk->pool), offset);
		make_job(bulk, call->submitted + offset, &jobs[offset]);
	}
	atomic_fetch_add_explicit(&bulk->references, chunk.count, relaxed);
	enter_scope(&scope, call);
	/* The rejection policy may run a task, which can take any time. */
	do
		error = heddle__offer(bulk->pool, jobs, chunk.count, flags, &chunk.taken);
	while (!error && chunk.taken < chunk.count && !heddle_interrupted() && !interrupt_raised(&bulk->interrupt));
	return error;
}

static size_t window_of(const struct heddle_pool *pool)
{
	return pool_config(pool)->queue == HEDDLE_QUEUE_PRIORITY ? SIZE_MAX : WINDOW + 2 * (size_t)pool_sizes(pool).max;
}

static int submit_and_wait(struct call *call)
{
	struct bulk *const bulk = call->bulk;
	const size_t window = window_of(bulk->pool);
	size_t limit = window;
	int error = 0;

	while (!error && call->submitted < bulk->count) {
		if (call->submitted >= limit) {
			error = await_ended(bulk, call->submitted - window / 2, call->deadline_ns, 0);
			limit = atomic_load_explicit(&bulk->ended, relaxed) + window;
		}
		if (!error && !(error = reason_to_stop(call)))
			error = submit_chunk(call);
	}
	return error ? error : await_ended(bulk, bulk->count, call->deadline_ns, 0);
}

static void help_with(const struct call *call, size_t index)
{
	struct frame scope ON_EXIT(frame_leave);

	enter_scope(&scope, call);
	run_task(call->bulk, index, call->runner, true);
}

/* A worker offers its tasks to the others, and runs each that none of them has taken by the time it gets there. */
static int submit_and_help(struct call *call)
{
	struct bulk *const bulk = call->bulk;
	const size_t window = window_of(bulk->pool);
	int error = 0;

	for (size_t index = 0; !error && index < bulk->count; index++) {
		if (call->submitted < index)
			call->submitted = index;
		while (!(error = reason_to_stop(call)) && call->submitted < bulk->count &&
		       atomic_load_explicit(&bulk->references, relaxed) < window && !(error = submit_chunk(call)))
			;
		if (error == -ENOSPC)
			error = 0;
		if (!error && claim_queued(bulk, index))
			help_with(call, index);
	}
	return error ? error : await_ended(bulk, bulk->count, call->deadline_ns, 0);
}

/* Cancels what has not ended and waits for what is running. */
static void cancel_and_wait(struct call *call)
{
	struct bulk *const bulk = call->bulk;

	if (atomic_load_explicit(&bulk->ended, acquire) == bulk->count)
		return;
	heddle__interrupt_raise(&bulk->interrupt);
	for (size_t index = 0; index < bulk->count; index++)
		if (claim_queued(bulk, index))
			drop_task(bulk, index, NULL, &heddle__cancelled);
	await_ended(bulk, bulk->count, HEDDLE_FOREVER, AWAIT_UNINTERRUPTIBLY);
}

static void close_call(struct call *call)
{
	struct bulk *const bulk = call->bulk;
	struct heddle_pool *const pool = bulk->pool;

	cancel_and_wait(call);
	/* Nested calls can keep every worker from the queue, while their stale jobs fill it. */
	if (call->runner && atomic_load_explicit(&bulk->references, relaxed) > 1)
		heddle__note_stale_jobs(pool, atomic_load_explicit(&bulk->references, relaxed) - 1);
	free(call->copies);
	release_bulk(bulk, 1);
	heddle__pool_unhold(pool);
}

static int open_call(struct call *call, struct heddle_pool *pool, const struct heddle_task *tasks, size_t size,
		     size_t count)
{
	const bool copies = size != sizeof(*tasks) || pool_config(pool)->decorate;
	struct bulk *const bulk = calloc(1, sizeof(*bulk) + count * sizeof(bulk->claimed[0]));
	size_t *const handles = pool_config(pool)->compare ? reallocarray(NULL, count, sizeof(*handles)) : NULL;

	call->copies = copies ? reallocarray(NULL, count, sizeof(*tasks)) : NULL;
	if (!bulk || (pool_config(pool)->compare && !handles) || (copies && !call->copies)) {
		free(call->copies);
		free(handles);
		free(bulk);
		return -ENOMEM;
	}
	for (size_t index = 0; copies && index < count; index++) {
		sized_import(&call->copies[index], sizeof(*tasks), task_at(tasks, size, index), size);
		task_decorate(pool_executor(pool), &call->copies[index]);
	}
	for (size_t index = 0; handles && index < count; index++)
		handles[index] = HANDLE_NONE;
	atomic_init(&bulk->references, 1);
	atomic_init(&bulk->wake_at, count);
	bulk->object.methods = &methods;
	bulk->pool = pool_hold(pool);
	bulk->tasks = copies ? call->copies : tasks;
	bulk->handles = handles;
	bulk->count = count;
	bulk->stamp = heddle__stamp(clock_now(), count);
	call->bulk = bulk;

	struct worker *const worker = current_worker_of(pool_scheduler(pool));

	call->runner = worker ? &worker->runner : NULL;
	call->from_task = worker ? worker->working : heddle__thread_runs_rejected_task(pool_executor(pool));
	bulk->helped = worker;
	return 0;
}

static int drive(struct call *call)
{
	const int error = call->runner ? submit_and_help(call) : submit_and_wait(call);

	return !error && interrupt_raised(&call->bulk->interrupt) ? reason_to_stop(call) : error;
}

int heddle_invoke_all_sized(struct heddle_pool *pool, const struct heddle_task *tasks, size_t size, size_t count,
			    int64_t timeout_ns, struct heddle_result *results)
{
	struct call opened = {.deadline_ns = deadline_after(timeout_ns)};
	int error = !count || heddle__tasks_valid(tasks, size, count) ? pool_check(pool) : -EINVAL;

	if (error || !count || (error = open_call(&opened, pool, tasks, size, count)))
		return error;

	struct call call ON_EXIT(close_call) = opened;

	call.bulk->results = results;
	return drive(&call);
}

int heddle_invoke_any_sized(struct heddle_pool *pool, const struct heddle_task *tasks, size_t size, size_t count,
			    int64_t timeout_ns, size_t *index, struct heddle_result *result)
{
	struct call opened = {.deadline_ns = deadline_after(timeout_ns)};
	int error = count && heddle__tasks_valid(tasks, size, count) ? pool_check(pool) : -EINVAL;

	if (error || (error = open_call(&opened, pool, tasks, size, count)))
		return error;

	struct call call ON_EXIT(close_call) = opened;

	call.bulk->any = true;
	error = drive(&call);
	cancel_and_wait(&call);
	if (error && call.bulk->best.outcome != HEDDLE_SUCCEEDED)
		return error;
	if (index)
		*index = call.bulk->best_index;
	if (result)
		*result = call.bulk->best;
	return call.bulk->best.outcome == HEDDLE_SUCCEEDED ? 0 : -ENOENT;
}
