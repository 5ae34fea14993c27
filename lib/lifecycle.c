/*
 * From running to terminated. See pool.h for the states.
 *
 * Shutdown closes the queue, and a claim on the queue either comes before that or fails. So a submission that races a
 * shutdown needs no undoing: the pool has not drained until its task has left the queue. Work that was accepted earlier
 * still gets in, with a late claim, until a stop seals the queue.
 */
#include "future.h"
#include "jobs.h"
#include "strand.h"
#include "worker.h"

static uint64_t with_state(uint64_t ctl, enum heddle_state state)
{
	return (ctl & ((UINT64_C(1) << CTL_STATE_SHIFT) - 1)) | (uint64_t)state << CTL_STATE_SHIFT;
}

static void advance(struct heddle_pool *pool, enum heddle_state state)
{
	uint64_t ctl = pool_ctl(pool);

	do {
		if (ctl_state(ctl) >= state)
			return;
	} while (!atomic_compare_exchange_weak_explicit(&pool->ctl, &ctl, with_state(ctl, state), seq_cst, seq_cst));
	PROBE(state, pool, (int)state);
}

static void call_terminated_hook(struct heddle_pool *pool)
{
	struct frame frame ON_EXIT(frame_leave) = {.pool = pool};
	DEFER_CANCELLATION;

	frame_enter(&frame);
	worker_before_callback();
	pool->config.on_terminated(pool->config.context);
}

static void terminate(struct heddle_pool *pool)
{
	struct heddle_future *const termination = heddle_future_retain(pool->termination);

	PROBE(state, pool, (int)HEDDLE_TIDYING);
	heddle__queue_trim(&pool->queue, HEDDLE_FOREVER);
	if (pool->config.on_terminated)
		call_terminated_hook(pool);
	advance(pool, HEDDLE_TERMINATED);
	PAUSE("terminate");
	heddle__future_end(termination, HEDDLE_SUCCEEDED, 0);
}

void heddle__pool_settle(struct heddle_pool *pool)
{
	const uint64_t ctl = pool_ctl(pool);

	if (likely(ctl_state(ctl) == HEDDLE_RUNNING) || (ctl & CTL_DRAINED) || !queue_closed(&pool->queue) ||
	    queue_size(&pool->queue) || heddle__timers_any(&pool->timers))
		return;
	if (!(atomic_fetch_or_explicit(&pool->ctl, CTL_DRAINED, seq_cst) & CTL_DRAINED))
		heddle__pool_changed(pool);
}

void heddle__pool_unhold(struct heddle_pool *pool)
{
	uint64_t ctl = pool_ctl(pool);
	bool last;

	/* Whoever takes the last job or timer out settles afterwards, so the last of all to leave sees the bit. */
	do {
		heddle__pool_settle(pool);
		PAUSE("unhold");
		last = (ctl & (2 * CTL_DRAINED - 1)) == (CTL_DRAINED | CTL_HOLD) && ctl_state(ctl) < HEDDLE_TIDYING;
	} while (!atomic_compare_exchange_weak_explicit(
		&pool->ctl, &ctl, last ? with_state(ctl - CTL_HOLD, HEDDLE_TIDYING) : ctl - CTL_HOLD, seq_cst,
		seq_cst));
	if (last)
		terminate(pool);
}

static void close_doors(struct heddle_pool *pool, enum heddle_state state)
{
	advance(pool, state);
	PAUSE("close");
	queue_close(&pool->queue, state == HEDDLE_STOP);
	room_made(pool);
}

void heddle_shutdown(struct heddle_pool *pool)
{
	if (pool_check(pool))
		return;
	close_doors(pool_hold(pool), HEDDLE_SHUTDOWN);
	heddle__timers_shut_down(pool);
	heddle__pool_unhold(pool);
}

static void interrupt_worker(struct member *member, void *seized)
{
	struct worker *const worker = container_of(member, struct worker, member);

	heddle__strand_seize(worker, seized);
	heddle__interrupt_raise(&worker->interrupt);
}

size_t heddle_shutdown_now(struct heddle_pool *pool, void (*take_back)(const struct heddle_task *task, void *context),
			   void *context)
{
	const struct ending ending = {HEDDLE_CANCELLED, -ECANCELED, take_back, context};
	struct heddle_strand *seized = NULL;
	size_t count = 0;
	struct job job;

	if (pool_check(pool))
		return 0;
	close_doors(pool_hold(pool), HEDDLE_STOP);
	heddle__roster_walk(&pool->roster, interrupt_worker, &seized);
	heddle__pool_changed(pool);
	count += heddle__strands_drop(seized, &ending);
	while (heddle__job_unqueue(pool, &job))
		count += heddle__job_drop(pool, &job, &ending);
	count += heddle__timers_drop_all(pool, &ending);
	heddle__pool_unhold(pool);
	return count;
}

int heddle_await_termination(struct heddle_pool *pool, int64_t timeout_ns)
{
	const int error = pool_check(pool);

	if (error)
		return error;
	if (heddle__frame_holds_up(pool))
		return -EDEADLK;

	/* Another waiter may destroy the pool before this one has woken. */
	struct heddle_future *const termination = heddle_future_retain(pool->termination);
	/* The state changes a moment before the future ends, and whoever has seen it must not time out. */
	const int result = heddle_is_terminated(pool)
				   ? heddle__future_await(termination, HEDDLE_FOREVER, AWAIT_UNINTERRUPTIBLY)
				   : heddle_future_wait(termination, timeout_ns);

	heddle_future_release(termination);
	return result;
}

int heddle_pool_termination(struct heddle_pool *pool, struct heddle_future **future)
{
	const int error = future ? pool_check(pool) : -EINVAL;

	if (error)
		return error;
	*future = future_new(FUTURE_TERMINATION, &(struct heddle_task){0}, NULL, 2);
	if (!*future)
		return -ENOMEM;
	(*future)->terminating = pool;
	heddle__future_follow(pool->termination, *future);
	return 0;
}

enum heddle_state heddle_pool_state(const struct heddle_pool *pool)
{
	return ctl_state(pool_ctl(pool));
}

bool heddle_is_shutdown(const struct heddle_pool *pool)
{
	return heddle_pool_state(pool) != HEDDLE_RUNNING;
}

bool heddle_is_terminated(const struct heddle_pool *pool)
{
	return heddle_pool_state(pool) == HEDDLE_TERMINATED;
}
