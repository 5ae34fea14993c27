/*
 * The start and end of workers.
 *
 * Whoever lowers the count of workers looks for waiting work afterwards, and whoever adds work reads the count
 * afterwards. So of a retiring worker and a submitter, at least one sees that the task needs a worker.
 *
 * A retired thread still has its exit hook and its thread-local destructors to run, which can take any time. Such
 * threads exit side by side, and one of them at a time stays to join the others. While more than max are exiting, idle
 * workers put off retiring, and so go on taking tasks in place of new threads.
 */
#include "worker.h"

#include "jobs.h"

#include <stdlib.h>

/* Lasts until the thread is joined. Its worker's record may pass to another thread before that. */
struct worker_thread {
	struct worker_thread *next; /* in the pool's `exited` */
	pthread_t id;
	struct heddle_pool *pool;
	struct worker *worker;
	unsigned number;
};

THREAD_LOCAL struct worker *heddle__worker;

static int start_thread(struct worker *worker, const struct job *first);

int heddle_worker_index(void)
{
	const struct worker *const worker = heddle__worker;

	return worker && worker->working ? (int)worker->member.seat : -1;
}

unsigned heddle__workers_needed(struct heddle_pool *pool)
{
	const unsigned for_queue = queue_size(&pool->queue) ? pool_sizes(pool).floor : 0;

	if (for_queue ? !pool->elastic : pool_ctl(pool) & CTL_DRAINED)
		return for_queue;
	/* One worker waits for the timers. In an elastic pool that is one more than are busy. */
	return (unsigned)max_i64(for_queue, workers_for_load(pool, heddle__timers_any(&pool->timers)));
}

/* Adds `change`, which counts one more worker, while there are fewer than `limit`. Returns the new count, or 0. */
static unsigned count_in(struct heddle_pool *pool, uint64_t change, unsigned limit, enum heddle_state latest)
{
	uint64_t ctl = pool_ctl(pool);

	PAUSE("count_in");
	do {
		if (ctl_workers(ctl) >= limit || ctl_state(ctl) > latest)
			return 0;
	} while (!atomic_compare_exchange_weak_explicit(&pool->ctl, &ctl, ctl + change, seq_cst, seq_cst));
	return ctl_workers(ctl) + 1;
}

/* Turns a worker's count into a hold while there are more than `keep`, and back if work has arrived meanwhile. */
static bool count_out(struct heddle_pool *pool, unsigned keep)
{
	uint64_t ctl = pool_ctl(pool);

	do {
		if (ctl_workers(ctl) <= keep)
			return false;
	} while (!atomic_compare_exchange_weak_explicit(&pool->ctl, &ctl, ctl + CTL_HOLD - CTL_WORKER, seq_cst,
							seq_cst));
	PAUSE("retired");
	return !count_in(pool, CTL_WORKER - CTL_HOLD, heddle__workers_needed(pool), HEDDLE_SHUTDOWN);
}

/* The calling thread stops being the worker. */
static void step_down(struct worker *worker)
{
	/* By way of searching, which is how a worker tells the others that it has left its CPU free. */
	worker_search(worker);
	heddle__worker_stop_searching(worker, false);
	frame_leave(&worker->frame);
	worker->working = false;
	heddle__worker = NULL;
}

static void release_record(struct worker *worker)
{
	atomic_store_explicit(&worker->number, 0, relaxed);
	heddle__roster_leave(&worker->pool->roster, &worker->member);
}

/* Under the staff lock. */
static bool may_exit(const struct heddle_pool *pool)
{
	return pool->exiting <= pool_sizes(pool).max;
}

bool heddle__worker_retire(struct worker *worker, unsigned keep, bool at_once)
{
	struct heddle_pool *const pool = worker->pool;
	const unsigned needed = ctl_state(pool_ctl(pool)) >= HEDDLE_STOP ? 0 : heddle__workers_needed(pool);

	PAUSE("retire");
	lock_take(&pool->staff_lock);

	const bool retired = (at_once || may_exit(pool)) && count_out(pool, (unsigned)max_i64(keep, needed));

	if (retired) {
		pool->exiting++;
		step_down(worker);
		release_record(worker);
	}
	lock_drop(&pool->staff_lock);
	room_made(pool);
	return retired;
}

/* How a task ends for want of a worker. A thread factory's own errors are not among the statuses. */
static struct ending unstaffed(int error)
{
	return (struct ending){.outcome = HEDDLE_DISCARDED, .status = error == -ENOMEM ? error : -EAGAIN};
}

/* Takes back the count of a worker that could not be started, and its record unless that is NULL. */
static void count_failure(struct heddle_pool *pool, struct worker *worker)
{
	if (worker)
		release_record(worker);
	count_shared(&pool->stats.start_failures);
	atomic_fetch_sub_explicit(&pool->ctl, CTL_WORKER, seq_cst);
	room_made(pool);
}

static bool try_to_exit(struct heddle_pool *pool)
{
	lock_take(&pool->staff_lock);

	const bool allowed = may_exit(pool);

	pool->exiting += allowed;
	lock_drop(&pool->staff_lock);
	return allowed;
}

/* User code has called pthread_exit(). The worker passes to a new thread, with its strand or its first job. */
static void replace(struct worker *worker)
{
	struct heddle_pool *const pool = pool_hold(worker->pool);
	const struct job strand = {.note = JOB_STRAND,
				   .task.arg = atomic_exchange_explicit(&worker->strand, NULL, seq_cst)};
	const struct job kept = worker->first;
	const struct job *const first = strand.task.arg ? &strand : worker->has_first ? &kept : NULL;

	step_down(worker);
	if (!first)
		worker_offer(worker);
	for (unsigned round = 0; !try_to_exit(pool); round++)
		stall(round);
	PAUSE("launch");

	const int error = start_thread(worker, first);
	const struct ending ending = unstaffed(error);

	if (!error)
		return;
	worker_offer(worker);
	count_failure(pool, worker);
	if (first)
		heddle__job_drop(pool, first, &ending);
	heddle__staff(pool, 1);
}

/* Joins the threads that have exited unless another is doing so, and then adds `self`, if given, to them. */
static void reap(struct heddle_pool *pool, struct worker_thread *self)
{
	DEFER_CANCELLATION;

	lock_take(&pool->staff_lock);
	while (pool->exited && !pool->reaping) {
		struct worker_thread *const other = pool->exited;

		pool->exited = other->next;
		pool->reaping = true;
		lock_drop(&pool->staff_lock);
		pthread_join(other->id, NULL);
		free(other);
		lock_take(&pool->staff_lock);
		pool->reaping = false;
		pool->exiting--;
	}
	if (self) {
		self->id = pthread_self();
		self->next = pool->exited;
		pool->exited = self;
	}
	lock_drop(&pool->staff_lock);
}

void heddle__join_exited(struct heddle_pool *pool)
{
	reap(pool, NULL);
}

static void call_exit_hook(struct heddle_pool *pool, unsigned number)
{
	struct interrupt interrupt = {.raised = ctl_state(pool_ctl(pool)) >= HEDDLE_STOP};
	struct frame frame ON_EXIT(frame_leave) = {.pool = pool, .interrupt = &interrupt};
	DEFER_CANCELLATION;

	frame_enter(&frame);
	pool->config.on_worker_exit(number, pool->config.context);
}

static void end_thread(struct worker_thread **self)
{
	struct worker_thread *const thread = *self;
	struct heddle_pool *const pool = thread->pool;

	if (pool_inherited(pool))
		return;
	if (heddle__worker)
		replace(heddle__worker);
	/* No other worker may be awake to give the queue's memory back. */
	heddle__queue_trim(&pool->queue, HEDDLE_FOREVER);
	if (pool->config.on_worker_exit)
		call_exit_hook(pool, thread->number);
	PROBE(worker_exit, pool, thread->number);
	count_shared(&pool->stats.exits);
	reap(pool, thread);
	heddle__pool_unhold(pool);
}

static void *worker_main(void *argument)
{
	struct worker_thread *thread ON_EXIT(end_thread) = argument;
	struct worker *const worker = thread->worker;
	struct heddle_pool *const pool = thread->pool;

	PAUSE("worker_main");
	heddle__thread_enter(&pool->thread_settings, pool->config.name, thread->number);
	heddle__worker = worker;
	worker->frame = (struct frame){.pool = pool, .interrupt = &worker->interrupt};
	frame_enter(&worker->frame);
	/* Stop sets the state and then walks the roster, which this record had joined before this check. */
	if (ctl_state(pool_ctl(pool)) >= HEDDLE_STOP)
		heddle__interrupt_raise(&worker->interrupt);
	count_shared(&pool->stats.starts);
	PROBE(worker_start, pool, thread->number);
	if (pool->config.on_worker_start)
		pool->config.on_worker_start(thread->number, pool->config.context);
	worker->working = true;
	heddle__work(worker);
	return NULL;
}

/* The thread factory is user code, and so gets a frame. */
static int create_thread(struct worker_thread *thread)
{
	struct frame frame ON_EXIT(frame_leave) = {0};

	frame_enter(&frame);
	if (thread->pool->config.start_thread)
		worker_before_callback();
	return heddle__thread_start(&thread->pool->thread_settings, thread->worker->member.seat, worker_main, thread);
}

static int start_thread(struct worker *worker, const struct job *first)
{
	struct heddle_pool *const pool = worker->pool;
	struct worker_thread *const thread = malloc(sizeof(*thread));

	if (!thread)
		return -ENOMEM;

	unsigned number = atomic_fetch_add_explicit(&pool->stats.last_number, 1, relaxed) + 1;

	*thread = (struct worker_thread){.pool = pool, .worker = worker, .number = number};
	worker->has_first = first;
	if (first)
		worker->first = *first;
	atomic_store_explicit(&worker->number, number, relaxed);

	const int error = create_thread(thread);

	if (error) {
		free(thread);
		atomic_compare_exchange_strong_explicit(&pool->stats.last_number, &number, number - 1, relaxed,
							relaxed);
	}
	return error;
}

/* The caller has a hold and has counted the worker. A failure takes the count back. */
static int launch(struct heddle_pool *pool, const struct job *first)
{
	PAUSE("launch");
	/* The lock waits for a worker that has given up its count but not yet its record, so indexes stay below max. */
	lock_take(&pool->staff_lock);

	struct member *const member = heddle__roster_join(&pool->roster);
	struct worker *const worker = member ? container_of(member, struct worker, member) : NULL;

	lock_drop(&pool->staff_lock);
	if (worker) {
		worker->pool = pool;
		worker->idler.seat = member->seat;
		worker->vacant = pool->elastic && !first;
	}

	const int error = worker ? start_thread(worker, first) : -ENOMEM;

	if (error)
		count_failure(pool, worker);
	return error;
}

static void note_peak(struct heddle_pool *pool, unsigned workers)
{
	unsigned largest = atomic_load_explicit(&pool->stats.largest_workers, relaxed);

	while (largest < workers && !atomic_compare_exchange_weak_explicit(&pool->stats.largest_workers, &largest,
									   workers, relaxed, relaxed))
		;
}

/* Unless the result is 0, the caller has gained a hold. */
static int add_worker(struct heddle_pool *pool, const struct job *first, unsigned limit, enum heddle_state latest)
{
	const unsigned workers = count_in(pool, CTL_WORKER + CTL_HOLD, limit, latest);
	const int error = workers ? launch(pool, first) : 0;

	if (!workers || error)
		return error;
	note_peak(pool, workers);
	return 1;
}

int heddle__start_worker(struct heddle_pool *pool, const struct job *first, unsigned limit, enum heddle_state latest)
{
	const int result = add_worker(pool, first, limit, latest);

	/* Others may have queued work because they counted on this worker. */
	if (result < 0 && (queue_size(&pool->queue) || heddle__timers_any(&pool->timers)))
		heddle__staff(pool, 1);
	if (result)
		heddle__pool_unhold(pool);
	return result;
}

static void discard_if_unstaffed(struct heddle_pool *pool, int error)
{
	const struct ending ending = unstaffed(error);
	struct job job;

	while (!ctl_workers(pool_ctl(pool)) && heddle__job_unqueue(pool, &job))
		heddle__job_drop(pool, &job, &ending);
	if (!ctl_workers(pool_ctl(pool)))
		heddle__timers_drop_all(pool, &ending);
}

void heddle__staff(struct heddle_pool *pool, size_t count)
{
	for (int result = 1; count && result > 0; count--) {
		result = add_worker(pool, NULL, heddle__workers_needed(pool), HEDDLE_SHUTDOWN);
		if (result < 0)
			discard_if_unstaffed(pool, result);
		if (result)
			heddle__pool_unhold(pool);
	}
}
