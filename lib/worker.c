/*
 * The start and end of workers.
 *
 * Whoever lowers the count of workers looks for waiting work afterwards, and whoever adds work reads the count
 * afterwards. So of a retiring worker and a submitter, at least one sees that the task needs a worker.
 */
#include "worker.h"

#include "jobs.h"

THREAD_LOCAL struct worker *heddle__worker;

static int launch(struct heddle_pool *pool, const struct job *first, struct worker *predecessor);

static unsigned workers_needed(struct heddle_pool *pool)
{
	if (queue_size(&pool->queue) || atomic_load_explicit(&pool->vacancies, seq_cst) < 0)
		return workers_wanted(pool);
	return heddle__timers_any(&pool->timers);
}

/* Adds `change`, which counts one more worker, while there are fewer than `limit`. Returns the new count, or 0. */
static unsigned count_in(struct heddle_pool *pool, uint64_t change, unsigned limit, enum heddle_state latest)
{
	uint64_t ctl = pool_ctl(pool);

	PAUSE("count_in");
	do {
		if (ctl_workers(ctl) >= limit || ctl_state(ctl) > latest || ctl_dismisses(ctl))
			return 0;
	} while (!atomic_compare_exchange_weak_explicit(&pool->ctl, &ctl, ctl + change, seq_cst, seq_cst));
	return ctl_workers(ctl) + 1;
}

bool heddle__worker_retire(struct worker *worker, unsigned keep)
{
	struct heddle_pool *const pool = worker->pool;
	const unsigned needed = ctl_dismisses(pool_ctl(pool)) ? 0 : workers_needed(pool);
	uint64_t ctl = pool_ctl(pool);

	PAUSE("retire");
	do {
		if (ctl_workers(ctl) <= keep || ctl_workers(ctl) <= needed)
			return false;
	} while (!atomic_compare_exchange_weak_explicit(&pool->ctl, &ctl, ctl + CTL_HOLD - CTL_WORKER, seq_cst,
							seq_cst));
	/* After the count, so that a submitter that finds no vacancy finds that it may start a worker. */
	worker_withdraw(worker);
	PAUSE("retired");
	worker->retired = !count_in(pool, CTL_WORKER - CTL_HOLD, workers_needed(pool), HEDDLE_SHUTDOWN);
	event_signal(&pool->room);
	return worker->retired;
}

/* How a task ends for want of a worker. A thread factory's own errors are not among the statuses. */
static struct ending unstaffed(int error)
{
	return (struct ending){.outcome = HEDDLE_DISCARDED, .status = error == -ENOMEM ? error : -EAGAIN};
}

/* User code has called pthread_exit(). The worker's count passes to a new thread, with its strand or its first job. */
static void replace(struct worker *worker)
{
	struct heddle_pool *const pool = pool_hold(worker->pool);
	const struct job strand = {.note = JOB_STRAND,
				   .task.arg = atomic_exchange_explicit(&worker->strand, NULL, seq_cst)};
	const struct job *const first = strand.task.arg ? &strand : worker->has_first ? &worker->first : NULL;
	const int error = launch(pool, first, worker);
	const struct ending ending = unstaffed(error);

	worker_withdraw(worker);
	if (error && first)
		heddle__job_drop(pool, first, &ending);
	if (error)
		heddle__staff(pool);
}

/* Each leaving worker joins the one before, and destroy joins the last. So threads neither pile up nor outlive it. */
static void join_predecessor(struct heddle_pool *pool)
{
	lock_take(&pool->lock);

	const pthread_t predecessor = pool->last_exited;
	const bool exists = pool->has_exited;

	pool->last_exited = pthread_self();
	pool->has_exited = true;
	lock_drop(&pool->lock);
	if (exists)
		pthread_join(predecessor, NULL);
}

static void end_worker(struct worker **self)
{
	struct worker *const worker = *self;
	struct heddle_pool *const pool = worker->pool;
	const unsigned number = atomic_load_explicit(&worker->number, relaxed);

	if (pool_inherited(pool))
		return;
	if (!worker->retired)
		replace(worker);
	/* By way of searching, which is how a worker tells the others that it has left its CPU free. */
	worker_search(worker);
	heddle__worker_busy(worker);
	if (pool->config.on_worker_exit)
		pool->config.on_worker_exit(number, pool->config.context);
	PROBE(worker_exit, pool, number);
	count_shared(&pool->stats.exits);
	frame_leave(&worker->frame);
	heddle__worker = NULL;
	atomic_store_explicit(&worker->number, 0, relaxed);
	heddle__roster_leave(&pool->roster, &worker->member);
	join_predecessor(pool);
	heddle__pool_unhold(pool);
}

static void *worker_main(void *argument)
{
	struct worker *worker ON_EXIT(end_worker) = argument;
	struct heddle_pool *const pool = worker->pool;
	const unsigned number = atomic_load_explicit(&worker->number, relaxed);

	PAUSE("worker_main");
	heddle__thread_enter(&pool->thread_settings, pool->config.name, number);
	heddle__worker = worker;
	worker->frame = (struct frame){.pool = pool, .interrupt = &worker->interrupt};
	frame_enter(&worker->frame);
	/* Stop sets the state and then walks the roster, which this record had joined before this check. */
	if (ctl_state(pool_ctl(pool)) >= HEDDLE_STOP)
		heddle__interrupt_raise(&worker->interrupt);
	count_shared(&pool->stats.starts);
	PROBE(worker_start, pool, number);
	if (pool->config.on_worker_start)
		pool->config.on_worker_start(number, pool->config.context);
	heddle__work(worker);
	return NULL;
}

static int start_thread(struct heddle_pool *pool, struct worker *worker, const struct job *first)
{
	unsigned number = atomic_fetch_add_explicit(&pool->stats.last_number, 1, relaxed) + 1;

	worker->pool = pool;
	worker->retired = false;
	worker->idler.seat = worker->member.seat;
	worker->has_first = first;
	if (first)
		worker->first = *first;
	else
		worker_offer(worker);
	atomic_store_explicit(&worker->number, number, relaxed);

	const int error = heddle__thread_start(&pool->thread_settings, worker->member.seat, worker_main, worker);

	if (error) {
		worker_withdraw(worker);
		atomic_store_explicit(&worker->number, 0, relaxed);
		atomic_compare_exchange_strong_explicit(&pool->stats.last_number, &number, number - 1, relaxed,
							relaxed);
		heddle__roster_leave(&pool->roster, &worker->member);
	}
	return error;
}

/* The caller has a hold and has counted the worker. A failure takes the count back. */
static int launch(struct heddle_pool *pool, const struct job *first, struct worker *predecessor)
{
	PAUSE("launch");

	struct member *const member = heddle__roster_join(&pool->roster);
	struct worker *const worker = member ? container_of(member, struct worker, member) : NULL;

	/* The vacancy passes on with no gap, in which whoever saw the last task end would be refused. */
	if (worker && predecessor) {
		worker->vacant = predecessor->vacant;
		predecessor->vacant = false;
	}

	const int error = worker ? start_thread(pool, worker, first) : -ENOMEM;

	if (error) {
		count_shared(&pool->stats.start_failures);
		atomic_fetch_sub_explicit(&pool->ctl, CTL_WORKER, seq_cst);
		event_signal(&pool->room);
	}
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
static int add_worker(struct heddle_pool *pool, const struct job *first, unsigned limit)
{
	const unsigned workers = count_in(pool, CTL_WORKER + CTL_HOLD, limit, first ? HEDDLE_RUNNING : HEDDLE_SHUTDOWN);
	const int error = workers ? launch(pool, first, NULL) : 0;

	if (!workers || error)
		return error;
	note_peak(pool, workers);
	return 1;
}

int heddle__start_worker(struct heddle_pool *pool, const struct job *first, unsigned limit)
{
	const int result = add_worker(pool, first, limit);

	/* Others may have queued work because they counted on this worker. */
	if (result < 0)
		heddle__staff(pool);
	if (result)
		heddle__pool_unhold(pool);
	return result;
}

void heddle__staff(struct heddle_pool *pool)
{
	const int result = add_worker(pool, NULL, workers_needed(pool));
	const struct ending ending = unstaffed(result);
	struct job job;

	if (result < 0) {
		while (!ctl_workers(pool_ctl(pool)) && heddle__job_unqueue(pool, &job))
			heddle__job_drop(pool, &job, &ending);
		if (!ctl_workers(pool_ctl(pool)))
			heddle__timers_drop_all(pool, &ending);
	}
	if (result)
		heddle__pool_unhold(pool);
}
