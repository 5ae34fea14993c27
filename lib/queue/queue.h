/*
 * The queue of a pool. A FIFO is the ring itself. In a priority queue the ring is the inbox: producers never take the
 * lock, and each consumer moves what has arrived into the priority store before it takes the least.
 */
#pragma once

#include "queue/priority_store.h"
#include "queue/ring.h"
#include "sync/lock.h"

struct queue {
	struct ring ring;
	CACHE_ALIGNED struct queue_store *store; /* NULL in a FIFO */
};

struct queue_store {
	CACHE_ALIGNED struct lock lock;
	atomic_size_t held; /* written under the lock; not 0 while jobs are on their way in from the ring */
	struct priority_store sorted;
};

struct queue_claim {
	struct ring_claim ring;
};

int heddle__queue_init(struct queue *queue, const struct queue_shape *shape);
void heddle__queue_destroy(struct queue *queue);
bool heddle__queue_pop_sorted(struct queue *queue, struct job *job);

/* Takes out every job that the filter wants. The rest keep their order. */
void heddle__queue_filter(struct queue *queue, job_filter_fn *filter, void *context);

/* Takes out one job that the filter wants, in a time that follows its distance from the nearer end of the queue. */
bool heddle__queue_remove(struct queue *queue, job_filter_fn *filter, void *context, struct job *job);

/*
 * For a FIFO: takes out the oldest job that may be evicted. Every call passes the same filter, which may be shown a
 * torn copy of a job, and so must not follow its pointers.
 */
static inline bool heddle__queue_evict(struct queue *queue, job_filter_fn *may_evict, struct job *job)
{
	return heddle__ring_evict(&queue->ring, may_evict, job);
}

/* For a queue with a comparator: see heddle__priority_store_withdraw(). */
void heddle__queue_withdraw(struct queue *queue, size_t *handle);

/* Lets an empty queue give memory back. Returns when to call again, or HEDDLE_FOREVER. */
int64_t heddle__queue_trim(struct queue *queue, int64_t now_ns);

/*
 * Reserves room for up to `wanted` jobs. Returns how many, which is 0 if the queue is at the limit, or -ESHUTDOWN or
 * -ENOMEM. The jobs count as queued from here on, and must be published without delay. Of a producer that now reads a
 * flag, and a thread that sets the flag and then asks queue_size(), one sees the other.
 */
static ALWAYS_INLINE long queue_claim(struct queue *queue, size_t wanted, struct claim_rules rules,
				      struct queue_claim *claim)
{
	return rules.limit >= queue->ring.capacity && ring_try_claim(&queue->ring, wanted, &claim->ring)
		       ? (long)wanted
		       : heddle__ring_claim(&queue->ring, wanted, rules, &claim->ring);
}

/* A claim for one job that may fail for any reason, and in return calls nothing. */
static ALWAYS_INLINE bool queue_try_claim(struct queue *queue, struct queue_claim *claim)
{
	return ring_try_claim(&queue->ring, 1, &claim->ring);
}

static ALWAYS_INLINE void queue_publish(struct queue *queue, const struct queue_claim *claim, const struct job *jobs)
{
	ring_publish(&queue->ring, &claim->ring, jobs);
}

/* May fail while queue_size() is not 0, for as long as another thread is in the middle of a call. */
static ALWAYS_INLINE bool queue_pop(struct queue *queue, struct job *job)
{
	return likely(!queue->store) ? ring_pop(&queue->ring, job) : heddle__queue_pop_sorted(queue, job);
}

/* For a FIFO: takes the first job if it is bare. It may fail for any reason, and `job` need not be in memory. */
static ALWAYS_INLINE bool queue_pop_bare(struct queue *queue, struct job *job)
{
	return ring_pop_bare(&queue->ring, job);
}

static inline size_t queue_held(struct queue *queue)
{
	return queue->store ? atomic_load_explicit(&queue->store->held, seq_cst) : 0;
}

/* A hint for polling, wrong either way, that a pop would succeed. */
static inline bool queue_ready(struct queue *queue)
{
	return ring_ready(&queue->ring) || queue_held(queue);
}

/* The argument of a job that is soon to be taken, or NULL. Fit only for prefetching. */
static inline const void *queue_upcoming(struct queue *queue)
{
	return ring_upcoming(&queue->ring);
}

/* The sequence number of the first job, or of the next to come if there is none. */
static inline uint64_t queue_first_sequence(struct queue *queue)
{
	return atomic_load_explicit(&queue->ring.head, relaxed) & -RING_STEP;
}

/* That of the last job that has been claimed. */
static inline uint64_t queue_last_sequence(struct queue *queue)
{
	return (atomic_load_explicit(&queue->ring.tail, seq_cst) & -RING_STEP) - RING_STEP;
}

/* That of the last job of a claim. */
static inline uint64_t queue_claimed_sequence(const struct queue_claim *claim)
{
	return (claim->ring.first & -RING_STEP) + (claim->ring.count - 1) * RING_STEP;
}

/* Starts fetching the room for job number `index` of a batch that is being made. */
static inline void queue_prefetch(struct queue *queue, size_t index)
{
	prefetch_for_write(
		ring_spot(&queue->ring, atomic_load_explicit(&queue->ring.tail, acquire) + index * RING_STEP).slot);
}

/* Exact at rest, and never 0 while a job is in the queue throughout the call. */
static inline size_t queue_size(struct queue *queue)
{
	/* In the order that jobs travel, so that none slips between the two. */
	const size_t arriving = ring_size(&queue->ring);

	return arriving + queue_held(queue);
}

/* From now on only late claims succeed, or with `seal` none. */
static inline void queue_close(struct queue *queue, bool seal)
{
	ring_close(&queue->ring, seal);
}

static inline bool queue_closed(struct queue *queue)
{
	return ring_closed(&queue->ring);
}
