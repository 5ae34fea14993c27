/*
 * The pool, and the word that controls its life.
 *
 *   ctl: | state: 8 | drained: 1 | holds: 35 | workers: 20 |
 *
 * state    running -> shutdown           heddle_shutdown()
 *          running or shutdown -> stop   heddle_shutdown_now()
 *          shutdown or stop -> tidying   the last worker or hold goes, once drained
 *          tidying -> terminated         the terminated hook returns
 * drained  The pool is shut down, and has been seen with no queued task or live timer. From then on idle workers exit.
 *          Work that was accepted earlier may still be queued, but only by a worker or a holder, which then makes sure
 *          that the pool has a worker. So once the pool is drained and has neither, it has nothing left to do.
 * holds    Threads that are not workers and still have something to do here: a wake-up to deliver after their task was
 *          published, or callbacks to run. A hold keeps the pool from terminating, and so from being freed.
 * workers  Those being started included. A worker leaves by turning its count into a hold.
 */
#pragma once

#include "base/process.h"
#include "base/roster.h"
#include "base/thread.h"
#include "idle.h"
#include "queue.h"
#include "stats.h"
#include "timers.h"

#include <heddle.h>

#define CTL_WORKER UINT64_C(1)
#define CTL_HOLD (UINT64_C(1) << 20)
#define CTL_DRAINED (UINT64_C(1) << 55)
#define CTL_STATE_SHIFT 56

/* Changed together. */
struct sizes {
	alignas(8) uint16_t floor; /* core, or 1 if that is 0: below this a submission starts a worker */
	uint16_t core, max, unused;
};

static inline struct sizes sizes_of(unsigned core, unsigned max)
{
	return (struct sizes){.floor = (uint16_t)(core ? core : 1), .core = (uint16_t)core, .max = (uint16_t)max};
}

struct heddle_pool {
	/* Read for each task, and seldom written. */
	CACHE_ALIGNED _Atomic uint64_t ctl;
	_Atomic struct sizes sizes;
	atomic_size_t wake_below;    /* see room.h */
	atomic_bool room_reserved;   /* likewise */
	atomic_uint changes;	     /* grows when parked workers must think again */
	uint16_t generation;	     /* constant */
	bool elastic;		     /* constant: handoff or grow-first, so `load` is kept */
	bool compares;		     /* constant: the queue has a comparator */
	uint64_t sample_chance;	     /* constant */
	struct heddle_config config; /* constant; for the settings that can change, see the atomics */

	/* Busy workers, plus jobs that are queued or being admitted. Whatever workers the pool has beyond it are free.
	 */
	CACHE_ALIGNED atomic_size_t load;

	CACHE_ALIGNED struct lock room_lock;
	struct fifo room_waiters; /* under that lock */

	CACHE_ALIGNED struct lock lock;
	_Atomic int64_t keep_alive_ns; /* written under the lock, like the next three */
	atomic_bool core_timeout;
	_Atomic enum heddle_reject reject;
	_Atomic(heddle_reject_fn *) on_reject;
	atomic_bool destroying;
	atomic_size_t references;  /* to the memory alone: the creator's, and those of strands and continuations */
	atomic_size_t spent_jobs;  /* about how many queued jobs stand for tasks that bulk callers have run */
	atomic_bool has_late_work; /* some has been queued since the shutdown */
	/* Makes a worker's retirement and the release of its index one step, and covers the next three. */
	struct lock staff_lock;
	unsigned exiting;		   /* threads that are no longer workers, and have not been joined */
	struct worker_thread *exited;	   /* those of them that only remain to be joined */
	bool reaping;			   /* one of them is joining the others */
	struct heddle_future *termination; /* constant */
	struct thread_settings thread_settings;
	struct roster roster;

	struct queue queue;
	struct timers timers;
	struct pool_stats stats;
	struct idle idle;
};

static inline unsigned ctl_workers(uint64_t ctl)
{
	return (unsigned)(ctl & (CTL_HOLD - 1));
}

static inline enum heddle_state ctl_state(uint64_t ctl)
{
	return (enum heddle_state)(ctl >> CTL_STATE_SHIFT);
}

/* Sequentially consistent, like every change of the word, because most readers have just published something. */
static inline uint64_t pool_ctl(const struct heddle_pool *pool)
{
	return atomic_load_explicit(&pool->ctl, seq_cst);
}

/*
 * Pairs with the exchange in heddle_pool_resize(): of that and a thread that has just queued a job or begun to wait for
 * room, one sees the other.
 */
static inline struct sizes pool_sizes(const struct heddle_pool *pool)
{
	return atomic_load_explicit(&pool->sizes, seq_cst);
}

/* The pool belongs to a parent of this process: its threads are not here, and its locks may be held for ever. */
static inline bool pool_inherited(const struct heddle_pool *pool)
{
	return generation_inherited(pool->generation);
}

/* What every call that can fail checks first. */
static inline int pool_check(const struct heddle_pool *pool)
{
	if (unlikely(!pool))
		return -EINVAL;
	return pool_inherited(pool) ? -ECHILD : 0;
}

/* The pool must be unable to terminate just now, or be safe from destruction in some other way. */
static inline struct heddle_pool *pool_hold(struct heddle_pool *pool)
{
	atomic_fetch_add_explicit(&pool->ctl, CTL_HOLD, seq_cst);
	return pool;
}

/* Drops a hold, and terminates the pool if that was all it waited for. It is the caller's last touch. */
void heddle__pool_unhold(struct heddle_pool *pool);

/* For ON_EXIT. */
static inline void pool_unhold(struct heddle_pool **pool)
{
	heddle__pool_unhold(*pool);
}

/* Notices that a shut-down pool has drained, and dismisses its workers. For a worker or a holder. */
void heddle__pool_settle(struct heddle_pool *pool);

/* Makes parked workers look at the settings again. */
void heddle__pool_changed(struct heddle_pool *pool);

static inline void pool_get(struct heddle_pool *pool)
{
	atomic_fetch_add_explicit(&pool->references, 1, relaxed);
}

void heddle__pool_put(struct heddle_pool *pool);

/* Copies a caller's configuration. Returns NULL, or the sentence of heddle_config_check(). */
const char *heddle__config_import(struct heddle_config *config, const struct heddle_config *theirs, size_t size);

/* The parts of that check for the settings that can change later. */
const char *heddle__check_sizes(unsigned core_workers, unsigned max_workers);
const char *heddle__check_keep_alive(int64_t keep_alive_ns, bool core_timeout);
const char *heddle__check_reject(enum heddle_reject reject);
