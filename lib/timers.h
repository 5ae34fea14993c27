/*
 * A pool's timers. They are spread over shards by the thread that schedules them, so that arming and cancelling take
 * one lock that is seldom contended. Each shard publishes when it next needs a worker, and `due_ns` is the earliest of
 * those. Both may be too early, never too late; so a cancel changes neither, and never disturbs the leader.
 */
#pragma once

#include "lock.h"
#include "timer_store.h"

struct ending;
struct worker;

struct timer_shard {
	CACHE_ALIGNED struct lock lock; /* covers everything; the atomics may also be read without it */
	atomic_size_t live;		/* timers that have not ended, less the one-shots that have started */
	size_t allowance;		/* how many may be live: this shard's part of the pool's limit */
	uint64_t last_stamp;
	struct heddle_future *leaving;	      /* has ended, and may still be in the store; see take_out() */
	_Atomic int64_t first_ns, opening_ns; /* the store's, as last published */
	struct timer_store store;
};

struct timers {
	CACHE_ALIGNED _Atomic int64_t due_ns;
	atomic_bool watched; /* a worker would retire if there were no timers */
	unsigned shard_mask; /* constant */
	_Atomic uint64_t shards_in_use;
	_Atomic(struct timer_shard *) shards[TIMER_MAX_SHARDS];
	CACHE_ALIGNED struct lock taking; /* admits one worker at a time, so that timers leave in order */
	struct lock sharing;		  /* covers `unshared`; taken before any shard's lock */
	size_t unshared;		  /* the part of the limit that no shard has */
};

/* Sequentially consistent, like its changes, for the protocol in idle.h. */
static inline int64_t timers_due(const struct timers *timers)
{
	return atomic_load_explicit(&timers->due_ns, seq_cst);
}

/* The end of the last timer wakes the workers. The shards' locks order it. */
static inline void timers_watch_for_none(struct timers *timers)
{
	atomic_store_explicit(&timers->watched, true, seq_cst);
}

/* Visits the shards in use. */
#define FOR_EACH_SHARD(shard, timers)                                                                     \
	for (uint64_t left = atomic_load_explicit(&(timers)->shards_in_use, seq_cst);                     \
	     left && ((shard) = atomic_load_explicit(&(timers)->shards[__builtin_ctzll(left)], relaxed)); \
	     left &= left - 1)

static inline size_t shard_live(const struct timer_shard *shard)
{
	return atomic_load_explicit(&shard->live, relaxed);
}

static inline void shard_set_live(struct timer_shard *shard, size_t live)
{
	atomic_store_explicit(&shard->live, live, relaxed);
}

/* Counts one timer less. The heap keeps room for one more than are live, which is for `leaving`. */
static inline void shard_drop_live(struct timer_shard *shard)
{
	shard_set_live(shard, shard_live(shard) - 1);
	timer_heap_fit(&shard->store.heap, shard_live(shard) + 1);
}

/* `timers` is zeroed. */
void heddle__timers_init(struct timers *timers, size_t limit, unsigned cpus);
void heddle__timers_destroy(struct timers *timers);

/* Makes the shard with this index, and the pool's alarm. Returns 0 or a negative errno. */
int heddle__timers_add_shard(struct heddle_pool *pool, unsigned index);

/* Gets a shard more of the limit. Returns false if the pool is at it. The caller does not have the shard's lock. */
bool heddle__timers_allow_more(struct timers *timers, struct timer_shard *shard);

/* After adding to a locked shard. Returns true if heddle__timers_hurry() must follow, outside the lock. */
bool heddle__shard_publish(struct timers *timers, struct timer_shard *shard);
void heddle__timers_hurry(struct heddle_pool *pool, const struct timer_shard *shard);

/* Without locks, and exact at rest. */
size_t heddle__timers_count(const struct timers *timers);

/* Takes each shard's lock: of this caller and a scheduler that then reads `ctl`, one sees the other's change. */
bool heddle__timers_any(struct timers *timers);

/* Keeps the promise of timers_watch_for_none(). For a worker or a holder. */
void heddle__timers_notice_none(struct heddle_pool *pool);

/* Returns the earliest due timer, started; or else does some of the sorting that is due and returns NULL. */
struct heddle_future *heddle__timers_take(struct heddle_pool *pool, int64_t now_ns);

/* Runs a timer that was taken at `now_ns`, and then arms or ends it. */
void heddle__timer_run(struct worker *worker, struct heddle_future *future, int64_t now_ns);

/* Ends a timer that was claimed for ending. */
void heddle__timer_drop(struct heddle_future *future, const struct ending *ending);

/* Cancels the timers that the pool's options do not let survive its shutdown. */
void heddle__timers_shut_down(struct heddle_pool *pool);

/* Ends every waiting timer. Returns how many. */
size_t heddle__timers_drop_all(struct heddle_pool *pool, const struct ending *ending);
