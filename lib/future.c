/* Running, ending, cancelling and awaiting one future. See future.h for its states. */
#include "future.h"

#include "base/word_lock.h"
#include "completions.h"

struct heddle_future *heddle_future_retain(struct heddle_future *future)
{
	atomic_fetch_add_explicit(&future->references, 1, relaxed);
	return future;
}

/* Every owner's accesses come before the last one's free. A sole owner need not write. */
static inline bool was_last_reference(struct heddle_future *future)
{
	return atomic_load_explicit(&future->references, acquire) == 1 ||
	       atomic_fetch_sub_explicit(&future->references, 1, acq_rel) == 1;
}

/* Once its user lets go of such a future, and nothing follows it, nobody can see it end. */
static NEVER_INLINE void cancel_if_unobserved(struct heddle_future *termination)
{
	word_lock(&termination->interrupt.lock);

	const bool unobserved = !termination->followers && atomic_load_explicit(&termination->references, relaxed) == 2;

	word_unlock(&termination->interrupt.lock);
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
	if (likely(future_state(future) & FUTURE_ENDED)) {
		/* A timer has most often been cancelled, by this thread. */
		if (future->kind < FUTURE_TIMER)
			cell_free_shared(future);
		else
			cell_free(future);
		return;
	}
	/* Only a future with no pool gets here, and nobody is left to end it. */
	atomic_store_explicit(&future->references, 1, relaxed);
	atomic_fetch_or_explicit(&future->state, FUTURE_ENDING, relaxed);
	heddle__future_drop(future, &heddle__cancelled);
}

static ALWAYS_INLINE void end(struct heddle_future *future, struct heddle_result result)
{
	struct heddle_completions *const completions = future->kind <= FUTURE_ECHO ? future->completions : NULL;
	struct heddle_pool *const pool = future->pool;

	future->status = result.status;
	PAUSE("announce");

	/* Publishes the status, and all that the task and `done` wrote. */
	const unsigned state = atomic_fetch_add_explicit(
		&future->state, FUTURE_ENDED | (unsigned)result.outcome << FUTURE_OUTCOME_SHIFT, seq_cst);

	PAUSE("announced");
	if (state & EVENT_WAITERS)
		heddle__word_wake(&future->state, INT_MAX);

	struct link *const followers =
		unlikely(state & FUTURE_FOLLOWED) ? heddle__followers_detach(future, result) : NULL;

	if (was_last_reference(future))
		cell_free(future);
	else if (completions)
		heddle__completions_push(completions, future);
	if (unlikely(followers))
		heddle__followers_go(followers);
	if (unlikely(state & FUTURE_HOLDS_POOL)) {
		heddle__pool_unhold(pool);
		heddle__pool_put(pool);
	}
}

void heddle__future_end(struct heddle_future *future, enum heddle_outcome outcome, int status)
{
	end(future, (struct heddle_result){outcome, status});
}

void heddle__future_drop_on(struct worker *worker, struct heddle_future *future, const struct ending *ending)
{
	future_call_back(future, ending);
	worker_nearly_free(worker);
	heddle__future_end(future, ending->outcome, ending->status);
}

static ALWAYS_INLINE void finish_run(struct future_run *self)
{
	run_end(&self->run, true);

	const struct heddle_result result = future_conclude(self, false);

	worker_nearly_free(self->run.worker);
	end(self->frame.future, result);
}

static ALWAYS_INLINE void run_started(struct worker *worker, struct heddle_future *future)
{
	struct future_run run ON_EXIT(finish_run);

	future_run_body(&run, worker, future, 0);
}

void heddle__future_let_go(struct heddle_future *future)
{
	unsigned state = future_state(future);

	if (unlikely(!(state & FUTURE_ENDED))) {
		struct heddle_pool *const pool = pool_hold(future->pool);

		pool_get(pool);
		while (!(state & FUTURE_ENDED) &&
		       !atomic_compare_exchange_weak_explicit(&future->state, &state, state | FUTURE_HOLDS_POOL,
							      acq_rel, acquire))
			;
		if (state & FUTURE_ENDED) {
			heddle__pool_unhold(pool);
			heddle__pool_put(pool);
		}
	}
	heddle_future_release(future);
}

bool heddle__future_drop_held(struct heddle_future *future, const struct ending *ending)
{
	const bool claimed = future_claim(future, FUTURE_ENDING);

	if (claimed)
		heddle__future_drop(future, ending);
	else
		heddle__future_let_go(future);
	return claimed;
}

void heddle__future_run_held(struct worker *worker, struct heddle_future *future)
{
	cell_prefetch(future);

	const bool expired = task_expired(&future->task, (int64_t)future_stamp(future));

	if (unlikely(!future_claim(future, expired ? FUTURE_ENDING : FUTURE_STARTED)))
		heddle__future_let_go(future);
	else if (unlikely(expired))
		heddle__future_drop_on(worker, future, &heddle__expired);
	else
		run_started(worker, future);
}

static void run_job(struct heddle_pool *pool, struct worker *worker, const struct job *job)
{
	/* In a stream of futures each is still in its submitter's cache. A lone one is not worth the look ahead. */
	const void *const upcoming = worker && worker->idler.pace.streaming ? queue_upcoming(&pool->queue) : NULL;

	if (upcoming)
		cell_prefetch(upcoming);
	heddle__future_run_held(worker, job->task.arg);
}

static size_t drop_job(struct heddle_pool *pool, const struct job *job, const struct ending *ending)
{
	(void)pool;
	return heddle__future_drop_held(job->task.arg, ending);
}

static bool job_is_spent(const struct job *job)
{
	return future_state(job->task.arg) & FUTURE_ENDING;
}

static const struct heddle_task *task_of_job(const struct job *job)
{
	return &((const struct heddle_future *)job->task.arg)->task;
}

const struct job_methods heddle__future_jobs = {run_job, drop_job, job_is_spent, task_of_job};

int heddle_future_cancel(struct heddle_future *future, bool interrupt)
{
	if (!future)
		return -EINVAL;
	if (future_inherited(future))
		return -ECHILD;

	/* A timer is usually cancelled long after its last use. */
	cell_prefetch(future);

	unsigned state = future_state(future);

	PAUSE("cancel_claim");
	do {
		if (state & FUTURE_ENDING)
			return -EALREADY;
	} while (!atomic_compare_exchange_weak_explicit(
		&future->state, &state, state | FUTURE_CANCELLED | (state & FUTURE_STARTED ? 0 : FUTURE_ENDING),
		acq_rel, acquire));
	PAUSE("cancel");
	if (state & FUTURE_STARTED) {
		if (interrupt || future->kind == FUTURE_OPERATION)
			heddle__interrupt_raise(&future->interrupt);
		return -EINPROGRESS;
	}
	if (future->kind >= FUTURE_TIMER) {
		heddle__timer_drop(future, &heddle__cancelled);
		return 0;
	}

	struct heddle_pool *const pool = future->pool;

	/* A follower that is still waiting leaves its list now, and takes the list's references with it. */
	if (future->kind != FUTURE_QUEUED && heddle__follower_withdraw(future)) {
		heddle__future_drop(future, &heddle__cancelled);
		if (pool)
			heddle__pool_put(pool);
		return 0;
	}
	/* The comparator reads arguments, and `done` may free this one. */
	if (pool && pool->compares)
		heddle__queue_withdraw(&pool->queue, &future->place);
	/* `done` may release the caller's reference. */
	heddle__future_drop(heddle_future_retain(future), &heddle__cancelled);
	return 0;
}

int heddle_future_create_sized(const struct heddle_task *task, size_t size, struct heddle_future **future)
{
	struct heddle_task ours = {0};

	if (!future || (task && !sized_import(&ours, sizeof(ours), task, size)) || ours.start_within_ns < 0)
		return -EINVAL;
	*future = heddle__watch_forks() ? NULL : future_new(FUTURE_LOOSE, &ours, NULL, 1);
	return *future ? 0 : -ENOMEM;
}

int heddle_future_run(struct heddle_future *future)
{
	if (!future || future->kind != FUTURE_LOOSE || !future->task.run)
		return -EINVAL;
	if (!future_claim(future, FUTURE_STARTED))
		return -EALREADY;

	DEFER_CANCELLATION;

	run_started(NULL, heddle_future_retain(future));
	return 0;
}

int heddle_future_complete(struct heddle_future *future, int status)
{
	if (!future || future->kind != FUTURE_LOOSE)
		return -EINVAL;
	if (!future_claim(future, FUTURE_ENDING))
		return -EALREADY;
	heddle__future_drop(heddle_future_retain(future),
			    &(struct ending){.outcome = status ? HEDDLE_FAILED : HEDDLE_SUCCEEDED, .status = status});
	return 0;
}

enum heddle_outcome heddle_future_outcome(const struct heddle_future *future)
{
	if (!future)
		return HEDDLE_PENDING;
	return (enum heddle_outcome)(future_state(future) >> FUTURE_OUTCOME_SHIFT & FUTURE_OUTCOME_MASK);
}

int heddle_future_status(const struct heddle_future *future)
{
	if (!future)
		return -EINVAL;
	return future_state(future) & FUTURE_ENDED ? future->status : 0;
}

static bool has_ended(void *future)
{
	return future_state(future) & FUTURE_ENDED;
}

bool heddle__future_would_deadlock(const struct heddle_future *future, bool polls)
{
	const struct worker *const worker = heddle__worker;

	if (heddle__frame_holds_up(future))
		return true;
	if (polls || !heddle__frame || (future_state(future) & (FUTURE_STARTED | FUTURE_ENDING)))
		return false;
	if (future->kind == FUTURE_TERMINATION)
		return heddle__frame_holds_up(future->terminating);
	if (future->kind == FUTURE_IN_STRAND && worker &&
	    future->strand == atomic_load_explicit(&worker->strand, relaxed))
		return true;
	return is_only_worker_of(future->pool);
}

int heddle__future_await(struct heddle_future *future, int64_t deadline_ns, unsigned flags)
{
	const unsigned state = future_state(future);

	if (state & FUTURE_ENDED)
		return 0;
	if (future_inherited(future))
		return -ECHILD;
	if (heddle__future_would_deadlock(future, !deadline_ns))
		return -EDEADLK;
	if ((state & FUTURE_SPINS) && future->kind < FUTURE_TIMER)
		flags |= AWAIT_SPIN;
	return heddle__await(&future->state, has_ended, future, deadline_ns, flags);
}

int heddle_future_wait(struct heddle_future *future, int64_t timeout_ns)
{
	if (!future)
		return -EINVAL;
	return has_ended(future) ? 0 : heddle__future_await(future, deadline_after(timeout_ns), 0);
}
