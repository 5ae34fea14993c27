/* A worker's record. It stays in the roster after its thread has gone, and keeps its counts for the next. */
#pragma once

#include "interrupt.h"
#include "room.h"

#define ACTIVITY_NAME_WORDS 6

/*
 * What the worker is running, for dumps. The worker stores `body` last when a task begins and clears it when the task
 * ends; a reader's copy is whole if `completed` is the same before and after it.
 */
struct activity {
	_Atomic(heddle_fn *) body; /* NULL between tasks */
	_Atomic int64_t since_ns;  /* on the coarse clock; in a stream of quick unnamed tasks, up to 31 tasks early */
	_Atomic uint64_t
		name[ACTIVITY_NAME_WORDS]; /* the start of the task's name, NUL-terminated unless it fills them */
	int stride, countdown;		   /* the worker's: tasks between readings of the clock */
};

struct worker {
	CACHE_ALIGNED struct member member;
	/* The thread's own. */
	struct heddle_pool *pool;
	bool searching; /* counted as a searcher, or holds a post */
	bool vacant;	/* its pool is elastic, and it is not counted in the load */
	bool has_first;
	bool working; /* past `on_worker_start` */
	unsigned changes_seen;
	struct job first;
	struct frame frame;
	struct idler idler;
	/* Written by the thread, read by anyone. */
	atomic_uint number; /* 0 while the record has no thread */
	_Atomic uint64_t completed, succeeded;
	struct activity activity;
	/* The strand whose task it is running, unless a stop has seized that. */
	_Atomic(struct heddle_strand *) strand;
	/* Raised when the pool stops. */
	struct interrupt interrupt;
};

/* The calling thread's. NULL if it is no worker, or has retired. */
extern THREAD_LOCAL struct worker *heddle__worker;

/*
 * Starts a worker, to run `first` unless that is NULL, if there are fewer than `limit` and the pool is in no later
 * state than `latest`. Returns 1 if it did, 0 if not, or a negative errno.
 */
int heddle__start_worker(struct heddle_pool *pool, const struct job *first, unsigned limit, enum heddle_state latest);

/*
 * Starts up to `count` workers, as far as waiting work needs them. If none can be started and the pool has none, the
 * work ends as discarded, since nothing would ever run it. For a worker or a holder.
 */
void heddle__staff(struct heddle_pool *pool, size_t count);

/* How many workers the work that is waiting now is entitled to. */
unsigned heddle__workers_needed(struct heddle_pool *pool);

/*
 * Retires a free worker if more than `keep` remain and waiting work can do without it. Unless `at_once`, it also stays
 * while too many threads are still exiting. If this returns true, the record is no longer the caller's.
 */
bool heddle__worker_retire(struct worker *worker, unsigned keep, bool at_once);

/* Joins the threads that have exited, unless another thread is doing so. After termination that leaves none. */
void heddle__join_exited(struct heddle_pool *pool);

/* Runs tasks until the worker has retired. */
void heddle__work(struct worker *worker);

/* Ends the worker's search, and passes it on if work is waiting. */
void heddle__worker_stop_searching(struct worker *worker, bool found_task);

/* Undoes worker_nearly_free(), and makes sure that someone else sees to any waiting work. */
void heddle__worker_busy(struct worker *worker);

void heddle__merge_workers(struct member *into, const struct member *from);

/* A worker that counts as free must not run user code, which may wait for work that is counting on it. */
static inline void worker_before_callback(void)
{
	if (heddle__worker)
		heddle__worker_busy(heddle__worker);
}

/* Nothing else of the pool's can run while the calling thread waits. */
static inline bool is_only_worker_of(const struct heddle_pool *pool)
{
	return heddle__worker && heddle__worker->pool == pool && pool->config.fixed_size &&
	       pool->config.max_workers == 1;
}

/* An elastic pool is entitled to a worker for each unit of load, and to `spare` more, up to max. Others have no load.
 */
static inline unsigned workers_for_load(const struct heddle_pool *pool, unsigned spare)
{
	return unlikely(pool->elastic)
		       ? (unsigned)min_size(atomic_load_explicit(&pool->load, seq_cst) + spare, pool_sizes(pool).max)
		       : spare;
}

/* Cheaper than heddle__workers_needed(), and no lower for a thread that has just added to the work or the load. */
static inline unsigned workers_wanted(struct heddle_pool *pool)
{
	const unsigned floor = pool_sizes(pool).floor;

	if (likely(!pool->elastic))
		return floor;
	return (unsigned)max_i64(floor, workers_for_load(pool, timers_due(&pool->timers) != HEDDLE_FOREVER));
}

static inline void staff_if_short(struct heddle_pool *pool, size_t count)
{
	if (ctl_workers(pool_ctl(pool)) < workers_wanted(pool))
		heddle__staff(pool, count);
}

/* Tells those who wait to submit that `count` more jobs fit. */
static inline void offer_room(struct heddle_pool *pool, size_t count)
{
	if (pool->elastic)
		atomic_fetch_sub_explicit(&pool->load, count, seq_cst);
	room_made(pool);
}

static inline void worker_offer(struct worker *worker)
{
	if (unlikely(worker->pool->elastic) && !worker->vacant) {
		worker->vacant = true;
		offer_room(worker->pool, 1);
	}
}

static inline void worker_search(struct worker *worker)
{
	if (!worker->searching)
		heddle__idle_begin_search(&worker->pool->idle, &worker->idler, queue_first_place(&worker->pool->queue));
	worker->searching = true;
}

/*
 * Call before announcing the end of a task, with no user code left to run. Whoever hears of it often submits again at
 * once, and must find this worker waiting, not refuse the task or wake another.
 */
static ALWAYS_INLINE void worker_nearly_free(struct worker *worker)
{
	if (!worker || heddle__frame != &worker->frame)
		return;
	worker_offer(worker);
	if (!queue_ready(&worker->pool->queue))
		worker_search(worker);
}
