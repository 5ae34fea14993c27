/* A worker's record. It stays in the roster after its thread has gone, and keeps its counts for the next. */
#pragma once

#include "interrupt.h"
#include "pool.h"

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
	bool vacant;	/* counted in the pool's vacancies */
	bool has_first;
	bool retired; /* its count has become a hold */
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

/* The calling thread's, or NULL. */
extern THREAD_LOCAL struct worker *heddle__worker;

/*
 * Starts a worker if there are fewer than `limit`, to run `first` unless that is NULL. Returns 1 if it did, 0 if the
 * limit or the state forbids it, or a negative errno.
 */
int heddle__start_worker(struct heddle_pool *pool, const struct job *first, unsigned limit);

/*
 * Starts a worker if waiting work needs one. If none can be started and the pool has none, the work ends as discarded,
 * since nothing would ever run it. For a worker or a holder.
 */
void heddle__staff(struct heddle_pool *pool);

/* Gives up the worker's place if more than `keep` remain and waiting work can do without it. */
bool heddle__worker_retire(struct worker *worker, unsigned keep);

/* Runs tasks until the worker has retired. */
void heddle__work(struct worker *worker);

/* Undoes worker_nearly_free(), and makes sure that someone else sees to any waiting work. */
void heddle__worker_busy(struct worker *worker);

void heddle__merge_workers(struct member *into, const struct member *from);

/* How many workers a job in the queue is entitled to. */
static inline unsigned workers_wanted(struct heddle_pool *pool)
{
	const struct sizes sizes = pool_sizes(pool);

	if (unlikely(pool->elastic) && atomic_load_explicit(&pool->vacancies, seq_cst) < 0)
		return sizes.max;
	return sizes.floor;
}

/* Tells those who wait to submit that `count` more jobs fit. */
static inline void offer_room(struct heddle_pool *pool, size_t count)
{
	if (pool->elastic)
		atomic_fetch_add_explicit(&pool->vacancies, (long)count, seq_cst);
	event_signal(&pool->room);
}

static inline void worker_offer(struct worker *worker)
{
	if (unlikely(worker->pool->elastic) && !worker->vacant) {
		worker->vacant = true;
		offer_room(worker->pool, 1);
	}
}

static inline void worker_withdraw(struct worker *worker)
{
	if (worker->vacant)
		atomic_fetch_sub_explicit(&worker->pool->vacancies, 1, seq_cst);
	worker->vacant = false;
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
