/* See future.h. */
#include "task/future.h"

#include "os/cancellation.h"
#include "task/dependents.h"

struct heddle_future *heddle_future_retain(struct heddle_future *future)
{
	atomic_fetch_add_explicit(&future->references, 1, relaxed);
	return future;
}

/* Every owner's accesses come before the last one's free. A sole owner need not write. */
static inline bool was_last_reference(struct heddle_future *future)
{
	ASSERT(atomic_load_explicit(&future->references, relaxed));
	return atomic_load_explicit(&future->references, acquire) == 1 ||
	       atomic_fetch_sub_explicit(&future->references, 1, acq_rel) == 1;
}

/* Once its user lets go of a termination future that has no dependents, nobody can see it end. */
static NEVER_INLINE void cancel_if_unobserved(struct heddle_future *termination)
{
	futex_lock(&termination->interrupt.lock);

	/* The two references are the caller's, and that of the list which it waits in. */
	const bool unobserved =
		!termination->dependents && atomic_load_explicit(&termination->references, relaxed) == 2;

	futex_unlock(&termination->interrupt.lock);
	if (unobserved)
		heddle_future_cancel(termination, false);
}

void heddle_future_release(struct heddle_future *future)
{
	if (!future)
		return;
	if (unlikely(future->kind == FUTURE_TERMINATION))
		cancel_if_unobserved(future);
	if (!was_last_reference(future))
		return;
	if (unlikely(future_claim(future, FUTURE_ENDING))) {
		/* Nobody is left to end it. */
		ASSERT(future->kind == FUTURE_STANDALONE);
		atomic_store_explicit(&future->references, 1, relaxed);
		heddle__future_drop(NULL, future, &heddle__cancelled);
	} else {
		object_free(future);
	}
}

static void start_continuation(struct heddle_future *future)
{
	struct executor *const executor = future->executor;
	struct job job;

	future_job(&job, future, JOB_ACCEPTED);
	future_set_stamp(future, stamp_task(executor, &future->task));

	const int error = executor->methods->enqueue_accepted(executor, &job);

	if (error)
		heddle__future_drop_kept(future, &(struct ending){.outcome = HEDDLE_DISCARDED, .status = error});
	executor_release(executor);
}

static void start_dependent(struct heddle_future *dependent)
{
	if (future_inherited(dependent))
		return;
	if (dependent->kind == FUTURE_CONTINUATION)
		start_continuation(dependent);
	else if (future_claim(dependent, FUTURE_ENDING))
		heddle__future_end(dependent, dependent->relay.result);
	else
		heddle_future_release(dependent);
}

/*
 * Starting a dependent can end it at once, and a chain of those can be as long as the user likes. So a future that ends
 * inside this loop only adds its dependents to the loop's list. User code has a frame of its own, so the futures that
 * it ends never wait behind that list.
 */
static NEVER_INLINE void start_dependents(struct link *dependents)
{
	struct frame frame ON_EXIT(frame_leave) = {.dependents = &dependents};

	frame_enter(&frame);
	while (dependents)
		start_dependent(future_pop(&dependents));
}

/* Returns the dependents that the caller must start. */
static NEVER_INLINE struct link *detach_dependents(struct heddle_future *future)
{
	struct link **const work_list = heddle__frame ? heddle__frame->dependents : NULL;

	if (!work_list)
		return heddle__dependents_detach(future, NULL);
	*work_list = heddle__dependents_detach(future, *work_list);
	return NULL;
}

static void unhold_and_release(struct executor *executor)
{
	executor->methods->unhold(executor);
	executor_release(executor);
}

static ALWAYS_INLINE void end(struct heddle_future *future, struct heddle_result result)
{
	struct future_sink *const sink = future->kind <= FUTURE_RELAY ? future->sink : NULL;
	struct executor *const executor = future->executor;
	const unsigned state = future_publish(future, result);

	if (state & EVENT_WAITERS)
		futex_wake(&future->state, INT_MAX);

	struct link *const dependents = unlikely(state & FUTURE_DEPENDED_ON) ? detach_dependents(future) : NULL;

	if (was_last_reference(future))
		object_free(future);
	else if (sink)
		sink->deliver(sink, future);
	if (unlikely(dependents))
		start_dependents(dependents);
	if (unlikely(state & FUTURE_HOLDS_POOL))
		unhold_and_release(executor);
}

void heddle__future_end(struct heddle_future *future, struct heddle_result result)
{
	end(future, result);
}

void heddle__future_drop(struct runner *runner, struct heddle_future *future, const struct ending *ending)
{
	future_call_back(future, ending);
	runner_finishing(runner);
	heddle__future_end(future, result_of_ending(ending));
}

static ALWAYS_INLINE void finish_run(struct future_run *self)
{
	run_end(&self->run, true);
	end(self->future, future_conclude(self, false));
}

static ALWAYS_INLINE void run_started(struct runner *runner, struct heddle_future *future)
{
	struct future_run run ON_EXIT(finish_run);

	future_run_body(&run, runner, future, 0);
}

/* For the keeper of a future that a canceller has claimed. The canceller needs the pool until the future has ended. */
static void let_go(struct heddle_future *future)
{
	if (unlikely(!future_has_ended(future))) {
		struct executor *const executor = future->executor;

		executor->methods->hold(executor);
		executor_retain(executor);
		if (!future_flag_for_ender(future, FUTURE_HOLDS_POOL))
			unhold_and_release(executor);
	}
	heddle_future_release(future);
}

bool heddle__future_drop_kept(struct heddle_future *future, const struct ending *ending)
{
	const bool claimed = future_claim(future, FUTURE_ENDING);

	if (claimed)
		heddle__future_drop(NULL, future, ending);
	else
		let_go(future);
	return claimed;
}

void heddle__future_run_kept(struct runner *runner, struct heddle_future *future)
{
	object_prefetch(future);

	const bool expired = task_expired(&future->task, (int64_t)future_stamp(future));

	if (unlikely(!future_claim(future, expired ? FUTURE_ENDING : FUTURE_STARTED)))
		let_go(future);
	else if (unlikely(expired))
		heddle__future_drop(runner, future, &heddle__expired);
	else
		run_started(runner, future);
}

void heddle__future_follow(struct heddle_future *parent, struct heddle_future *dependent)
{
	if (!heddle__dependent_attach(parent, dependent))
		start_dependent(dependent);
}

int heddle__future_continue(struct heddle_future *parent, struct executor *executor, struct heddle_task *task,
			    struct heddle_future **next)
{
	struct heddle_future *const continuation = future_for(executor, FUTURE_CONTINUATION, task, next);

	if (!continuation)
		return -ENOMEM;
	executor_retain(executor);
	heddle__future_follow(parent, continuation);
	return 0;
}

void heddle__future_take_back_continuation(struct heddle_future *parent)
{
	struct heddle_future *const continuation = future_pop(&parent->dependents);
	struct executor *const executor = continuation->executor;

	future_take_back(continuation, NULL);
	executor_release(executor);
}

struct heddle_future *heddle__future_relay_termination(struct heddle_future *termination,
						       const struct executor *executor)
{
	struct heddle_future *const relay = future_new(FUTURE_TERMINATION, &(struct heddle_task){0}, NULL, 2);

	if (relay) {
		relay->terminating = executor;
		heddle__future_follow(termination, relay);
	}
	return relay;
}

/* Ends a future that the canceller has claimed before it started. */
static void end_cancelled(struct heddle_future *future)
{
	struct executor *const executor = future->executor;

	/* A dependent that is still waiting leaves its parent now, and takes the list's references with it. */
	if (future->kind != FUTURE_QUEUED && heddle__dependent_withdraw(future)) {
		heddle__future_drop(NULL, future, &heddle__cancelled);
		if (executor)
			executor_release(executor);
		return;
	}
	/* The comparator reads arguments, and `done` may free this one. */
	if (executor && executor->config.compare)
		heddle__queue_withdraw(executor->queue, &future->handle);
	/* The keeper keeps its reference, and `done` may release the caller's. */
	heddle__future_drop(NULL, heddle_future_retain(future), &heddle__cancelled);
}

int heddle_future_cancel(struct heddle_future *future, bool interrupt)
{
	if (!future)
		return -EINVAL;
	if (future_inherited(future))
		return -ECHILD;

	/* A future is usually cancelled long after its last use. */
	object_prefetch(future);

	const unsigned state = future_request_cancel(future);

	if (state & FUTURE_ENDING)
		return -EALREADY;
	PAUSE("cancel");
	if (state & FUTURE_STARTED) {
		if (interrupt || future->kind == FUTURE_OPERATION)
			heddle__interrupt_raise(&future->interrupt);
		return -EINPROGRESS;
	}
	if (future->kind == FUTURE_SCHEDULED)
		future->executor->methods->cancel_scheduled(future);
	else
		end_cancelled(future);
	return 0;
}

int heddle_future_create_sized(const struct heddle_task *task, size_t size, struct heddle_future **future)
{
	struct heddle_task ours = {0};

	if (!future || (task && !sized_import(&ours, sizeof(ours), task, size)) || ours.start_within_ns < 0)
		return -EINVAL;
	*future = heddle__watch_forks() ? NULL : future_new(FUTURE_STANDALONE, &ours, NULL, 1);
	return *future ? 0 : -ENOMEM;
}

int heddle_future_run(struct heddle_future *future)
{
	if (!future || future->kind != FUTURE_STANDALONE || !future->task.run)
		return -EINVAL;
	if (!future_claim(future, FUTURE_STARTED))
		return -EALREADY;

	DEFER_CANCELLATION;

	run_started(NULL, heddle_future_retain(future));
	return 0;
}

int heddle_future_complete(struct heddle_future *future, int status)
{
	if (!future || future->kind != FUTURE_STANDALONE)
		return -EINVAL;
	if (!future_claim(future, FUTURE_ENDING))
		return -EALREADY;
	heddle__future_drop(NULL, heddle_future_retain(future),
			    &(struct ending){.outcome = status ? HEDDLE_FAILED : HEDDLE_SUCCEEDED, .status = status});
	return 0;
}

enum heddle_outcome heddle_future_outcome(const struct heddle_future *future)
{
	return future ? future_result(future).outcome : HEDDLE_PENDING;
}

int heddle_future_status(const struct heddle_future *future)
{
	return future ? future_result(future).status : -EINVAL;
}
