/* Making, running, dropping and ending a future. See future_state.h for its states. */
#pragma once

#include "task/future_state.h"

#include <heddle/future.h>

/*
 * Decorates a valid task and makes its future, with a reference for its holder and one for `caller` unless that is
 * NULL. Returns NULL, having counted the refusal, when out of memory.
 */
static ALWAYS_INLINE struct heddle_future *future_for(struct executor *executor, enum future_kind kind,
						      struct heddle_task *task, struct heddle_future **caller)
{
	task_decorate(executor, task);

	struct heddle_future *const future = future_new(kind, task, executor, caller ? 2 : 1);

	if (unlikely(!future)) {
		heddle__task_undecorate(executor, task);
		executor_count_refusal(executor, 0, -ENOMEM, false);
	}
	/* Before the task can run, because it may need its future, or free the memory where that is kept. */
	if (caller)
		*caller = future;
	return future;
}

/* Undoes future_for() for a task that is refused. */
static inline void future_take_back(struct heddle_future *future, struct heddle_future **caller)
{
	if (caller)
		*caller = NULL;
	heddle__task_undecorate(future->executor, &future->task);
	object_free(future);
}

/* Makes the job that holds a future. `flags` is 0 or JOB_ACCEPTED. */
static ALWAYS_INLINE void future_job(struct job *job, struct heddle_future *future, unsigned flags)
{
	job_init(job, future->executor, JOB_OF_FUTURE | flags, future, future->task.priority, &future->handle);
}

/* Makes the future of a task that `holder` will run in turn with its others. Otherwise as future_for(). */
static ALWAYS_INLINE struct heddle_future *future_for_serial(struct executor *executor, const struct job_object *holder,
							     struct heddle_task *task, struct heddle_future **caller)
{
	struct heddle_future *const future = future_for(executor, FUTURE_SERIAL, task, caller);

	if (likely(future)) {
		future->serial = holder;
		future_set_stamp(future, stamp_task(executor, task));
	}
	return future;
}

/* Announces the end of a future whose callbacks are done, starts its dependents, and drops one reference. */
void heddle__future_end(struct heddle_future *future, struct heddle_result result);

static inline struct heddle_result result_of_ending(const struct ending *ending)
{
	return (struct heddle_result){ending->outcome, ending->status};
}

/* Makes the callbacks of a future that was claimed for ending. */
static ALWAYS_INLINE void future_call_back(struct heddle_future *future, const struct ending *ending)
{
	const struct run run = {.executor = future->executor,
				.task = &future->task,
				.stamp = future_stamp(future),
				.has_run = future_state(future) & FUTURE_HAS_RUN};

	task_drop(&run, future, ending);
}

/* future_call_back(), then heddle__future_end(). Unless NULL, `runner` took the task and is free after it. */
void heddle__future_drop(struct runner *runner, struct heddle_future *future, const struct ending *ending);

/* For the holder of a waiting future: run or drop it unless it is cancelled, and let go of it. */
void heddle__future_run_held(struct runner *runner, struct heddle_future *future);
bool heddle__future_drop_held(struct heddle_future *future, const struct ending *ending);

/* One run of a started future. */
struct future_run {
	struct run run;
	struct frame frame;
	struct heddle_future *future;
};

/* The caller has arranged for run_end() and future_conclude() to follow, through ON_EXIT. */
static ALWAYS_INLINE void future_run_body(struct future_run *self, struct runner *runner, struct heddle_future *future,
					  uint64_t missed_runs)
{
	self->run = (struct run){
		.executor = future->executor, .runner = runner, .task = &future->task, .stamp = future_stamp(future)};
	self->frame = (struct frame){.future = future, .interrupt = &future->interrupt, .missed_runs = missed_runs};
	self->future = future;
	frame_enter(&self->frame);
	run_body(&self->run);
}

/* Closes the future to cancellers, calls `done` and leaves the frame. The caller then ends it with the result. */
static ALWAYS_INLINE struct heddle_result future_conclude(struct future_run *self, bool cancelled)
{
	cancelled |= future_close(self->future);
	self->frame.interrupt = NULL;

	const struct heddle_result result = run_conclude(&self->run, cancelled);

	frame_leave(&self->frame);
	runner_finishing(self->run.runner);
	return result;
}

/* Starts `dependent` when `parent` ends, or now if it has. It takes one of the dependent's references. */
void heddle__future_follow(struct heddle_future *parent, struct heddle_future *dependent);

/* Makes a valid task a continuation. `next` may be NULL. Returns 0 or -ENOMEM. */
int heddle__future_continue(struct heddle_future *parent, struct executor *executor, struct heddle_task *task,
			    struct heddle_future **next);

/* Undoes heddle__future_continue(), where no other thread knows `parent` yet and it has no other dependent. */
void heddle__future_take_back_continuation(struct heddle_future *parent);

/* Makes a future for a user that ends with the executor's `termination`. Returns NULL when out of memory. */
struct heddle_future *heddle__future_relay_termination(struct heddle_future *termination,
						       const struct executor *executor);
