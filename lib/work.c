/* A worker's loop: taking timers and tasks in turn, and searching, parking or retiring when there are none. */
#include "jobs.h"
#include "room.h"
#include "worker.h"

/*
 * Work that is queued after a shutdown tends to bring more, one piece at a time. Workers then wait this long before
 * they exit, so that a thread is not started for each piece.
 */
#define LINGER_NS (5 * MILLISECOND)

static bool timers_lack_leader(struct heddle_pool *pool)
{
	return timers_due(&pool->timers) != HEDDLE_FOREVER && !idle_has_leader(&pool->idle);
}

/* Others have skipped their wake-ups because this worker was searching, so it passes the search on. */
void heddle__worker_stop_searching(struct worker *worker, bool found_task)
{
	struct heddle_pool *const pool = worker->pool;

	PAUSE("found");
	worker->searching = false;
	if (heddle__idle_end_search(&pool->idle, &worker->idler, found_task) &&
	    (queue_size(&pool->queue) || timers_lack_leader(pool)))
		heddle__idle_wake_one(&pool->idle);
	worker->idler.since_ns = 0;
	worker->activity.countdown = 0;
}

void heddle__worker_busy(struct worker *worker)
{
	if (worker->searching)
		heddle__worker_stop_searching(worker, false);
	if (worker->vacant) {
		worker->vacant = false;
		atomic_fetch_add_explicit(&worker->pool->load, 1, seq_cst);
		staff_if_short(worker->pool, 1);
	}
}

static NEVER_INLINE bool run_timer(struct worker *worker, int64_t now_ns)
{
	struct heddle_future *const future = heddle__timers_take(worker->pool, now_ns);

	if (future) {
		heddle__worker_busy(worker);
		heddle__timer_run(worker, future, now_ns);
	}
	return future;
}

static NEVER_INLINE bool run_timer_if_due(struct worker *worker, int64_t due_ns)
{
	if (clock_coarse() < due_ns - COARSE_LAG_NS)
		return false;

	const int64_t now_ns = clock_now();

	return now_ns >= due_ns && run_timer(worker, now_ns);
}

static ALWAYS_INLINE bool run_due_timer(struct heddle_pool *pool, struct worker *worker)
{
	const int64_t due_ns = timers_due(&pool->timers);

	return unlikely(due_ns != HEDDLE_FOREVER) && run_timer_if_due(worker, due_ns);
}

static size_t measure_queue(void *queue)
{
	return queue_size(queue);
}

static ALWAYS_INLINE void keep_pace(struct heddle_pool *pool, struct worker *worker)
{
	if (unlikely(--worker->idler.pace.countdown < 0))
		heddle__idle_pace(&pool->idle, &worker->idler.pace, measure_queue, &pool->queue);
}

static ALWAYS_INLINE bool run_queued_job(struct heddle_pool *pool, struct worker *worker, struct job *job)
{
	if (unlikely(!queue_pop(&pool->queue, job)))
		return false;
	/* The job's unit of load is now the worker's. */
	worker->vacant = false;
	if (unlikely(worker->searching))
		heddle__worker_stop_searching(worker, true);
	room_made(pool);
	PAUSE("dequeued");
	job_run(pool, worker, job);
	keep_pace(pool, worker);
	return true;
}

static bool pool_has_changed(const struct worker *worker)
{
	return atomic_load_explicit(&worker->pool->changes, seq_cst) != worker->changes_seen;
}

static struct worker *worker_of(struct idler *idler)
{
	return container_of(idler, struct worker, idler);
}

static bool has_news(struct idler *idler)
{
	return queue_ready(&worker_of(idler)->pool->queue) || pool_has_changed(worker_of(idler));
}

static bool next_place(struct idler *idler, uint64_t *place)
{
	struct heddle_pool *const pool = worker_of(idler)->pool;

	*place = queue_first_place(&pool->queue);
	return pool->config.queue != HEDDLE_QUEUE_PRIORITY && !timers_lack_leader(pool);
}

static bool has_more(struct idler *idler, uint64_t place)
{
	struct heddle_pool *const pool = worker_of(idler)->pool;

	return (int64_t)(queue_last_place(&pool->queue) - place) > 0 || timers_lack_leader(pool);
}

/* A job is in the queue and cannot be taken yet. Its producer has counted on this searcher, which must not sleep long.
 */
static void wait_out_gap(struct worker *worker)
{
	struct heddle_pool *const pool = worker->pool;

	for (unsigned round = 0;
	     !has_news(&worker->idler) && queue_size(&pool->queue) && !deadline_passed(timers_due(&pool->timers));
	     round++)
		stall(round);
}

static void park(struct worker *worker, int64_t deadline_ns)
{
	struct heddle_pool *const pool = worker->pool;
	struct idler *const idler = &worker->idler;

	PAUSE("park");
	heddle__idle_prepare(&pool->idle, idler);

	const bool sleeps = !queue_size(&pool->queue) && !pool_has_changed(worker) && !timers_lack_leader(pool);

	if (sleeps) {
		PROBE(park, pool, atomic_load_explicit(&worker->number, relaxed));
		PAUSE("sleep");
		heddle__idle_sleep(&pool->idle, idler, deadline_ns);
		PAUSE("awake");
		PROBE(wake, pool, atomic_load_explicit(&worker->number, relaxed));
	}
	heddle__idle_finish(&pool->idle, idler);
	if (!sleeps)
		wait_out_gap(worker);
	idler->now_ns = clock_now();
	/* The next timer will need another leader. Waking it now, ahead of time, keeps that off this timer's path. */
	if (sleeps && heddle__idle_woke_early(&pool->idle, idler) && heddle__timers_count(&pool->timers) > 1) {
		heddle__worker_stop_searching(worker, false);
		worker_search(worker);
	}
}

static int64_t keep_alive(const struct heddle_pool *pool, bool drained)
{
	if (drained)
		return atomic_load_explicit(&pool->has_late_work, relaxed) ? LINGER_NS : 0;
	return atomic_load_explicit(&pool->keep_alive_ns, relaxed);
}

/* Retires the worker and returns 0 if it has idled long enough. Otherwise returns when to think about that again. */
static int64_t consider_retiring(struct worker *worker)
{
	struct heddle_pool *const pool = worker->pool;
	const uint64_t ctl = pool_ctl(pool);
	const bool drained = ctl & CTL_DRAINED;
	const unsigned keep = drained || atomic_load_explicit(&pool->core_timeout, relaxed) ? 0 : pool_sizes(pool).core;

	if (ctl_workers(ctl) <= keep)
		return HEDDLE_FOREVER;

	const int64_t deadline_ns = time_after(worker->idler.since_ns, keep_alive(pool, drained));

	if (worker->idler.now_ns < deadline_ns)
		return deadline_ns;
	/* If only timers keep this worker, the end of the last one must wake it. Ask for that before looking. */
	if (heddle__timers_count(&pool->timers))
		timers_watch_for_none(&pool->timers);
	if (heddle__worker_retire(worker, keep, false))
		return 0;
	if (atomic_load_explicit(&pool->timers.watched, seq_cst) && heddle__timers_any(&pool->timers) &&
	    !queue_size(&pool->queue) && ctl_workers(pool_ctl(pool)) <= workers_for_load(pool, 1))
		return HEDDLE_FOREVER;
	/* It was needed for a job, which another worker may take; or too many threads are exiting. */
	return worker->idler.now_ns + MILLISECOND;
}

static void begin_idling(struct worker *worker)
{
	struct idler *const idler = &worker->idler;

	worker_search(worker);
	idler->now_ns = clock_now();
	if (!idler->since_ns)
		idler->since_ns = idler->now_ns;
	/* Pairs with heddle__pool_changed(): the settings read from here on are at least as new as this count. */
	worker->changes_seen = atomic_load_explicit(&worker->pool->changes, seq_cst);
}

static ALWAYS_INLINE bool must_leave(const struct heddle_pool *pool)
{
	const uint64_t ctl = pool_ctl(pool);

	return ctl_state(ctl) >= HEDDLE_STOP || ctl_workers(ctl) > pool_sizes(pool).max;
}

/* Returns when there may be something to do, or the worker has retired. */
static NEVER_INLINE void idle(struct worker *worker)
{
	static const struct lookout lookout = {has_news, next_place, has_more};
	struct heddle_pool *const pool = worker->pool;
	struct idler *const idler = &worker->idler;

	begin_idling(worker);
	heddle__timers_notice_none(pool);
	heddle__pool_settle(pool);

	const int64_t retire_ns = must_leave(pool) ? 0 : consider_retiring(worker);
	const enum spin_result spin = retire_ns ? heddle__idle_spin(&pool->idle, idler, &lookout) : SPIN_FOUND;

	if (spin == SPIN_FOUND)
		return;

	const int64_t trim_ns = heddle__queue_trim(&pool->queue, idler->now_ns);

	if (timers_due(&pool->timers) - TIMER_LOOKAHEAD_NS <= idler->now_ns &&
	    (run_timer(worker, idler->now_ns) || timers_due(&pool->timers) <= idler->now_ns))
		return;
	/* Looking for a timer can call the thread factory, which ends the search. */
	if (spin == SPIN_TIRED && worker->searching)
		park(worker, min_i64(retire_ns, trim_ns));
}

static NEVER_INLINE void run_first(struct worker *worker)
{
	const struct job first = worker->first;

	worker->has_first = false;
	job_run(worker->pool, worker, &first);
}

static ALWAYS_INLINE bool all_is_calm(const struct heddle_pool *pool, uint64_t ctl, unsigned changes)
{
	return likely(pool_ctl(pool) == ctl) && likely(timers_due(&pool->timers) == HEDDLE_FOREVER) &&
	       likely(atomic_load_explicit(&pool->changes, relaxed) == changes) && !pool_inherited(pool);
}

/* Bare jobs tend to come in streams. This is run_jobs() for those, less the checks that a plain pool can skip. */
static NEVER_INLINE void run_bare_jobs(struct worker *worker, uint64_t ctl, unsigned changes)
{
	struct heddle_pool *const pool = worker->pool;
	struct job job;

	while (all_is_calm(pool, ctl, changes) && likely(queue_pop_bare(&pool->queue, &job))) {
		room_made(pool);
		PAUSE("dequeued");
		job_run_plain(pool, worker, &job, true);
		keep_pace(pool, worker);
	}
}

static bool is_plain(const struct heddle_pool *pool)
{
	return pool->config.queue != HEDDLE_QUEUE_PRIORITY && !pool->config.before_run && !pool->config.after_run;
}

/* Runs queued jobs for as long as there is nothing else to think about. Returns false if the queue ran dry. */
static ALWAYS_INLINE bool run_jobs(struct heddle_pool *pool, struct worker *worker, uint64_t ctl, unsigned changes)
{
	struct job job;

	do {
		if (!run_queued_job(pool, worker, &job))
			return false;
		if (unlikely(pool->elastic))
			break;
		if (job_is_bare(&job) && is_plain(pool) && !worker->searching)
			run_bare_jobs(worker, ctl, changes);
	} while (all_is_calm(pool, ctl, changes));
	return true;
}

void heddle__work(struct worker *worker)
{
	struct heddle_pool *const pool = worker->pool;
	bool timer_had_turn = false;

	if (worker->has_first)
		run_first(worker);
	while (heddle__worker && !pool_inherited(pool)) {
		const uint64_t ctl = pool_ctl(pool);
		const unsigned changes = atomic_load_explicit(&pool->changes, acquire);

		worker_offer(worker);
		if (unlikely(must_leave(pool)) &&
		    heddle__worker_retire(worker, ctl_state(pool_ctl(pool)) >= HEDDLE_STOP ? 0 : pool_sizes(pool).max,
					  true))
			return;
		/* Timers and jobs take turns, so that neither starves the other. */
		const bool jobs_first = timer_had_turn;

		timer_had_turn = !jobs_first && run_due_timer(pool, worker);
		if (!timer_had_turn && !run_jobs(pool, worker, ctl, changes) && !jobs_first)
			idle(worker);
	}
}
