/*
 * The queue of the reference build: a circular array, or the priority store, under one mutex. A claim takes the mutex
 * and its publication drops it. The calls mean what they do in the native build.
 */
#pragma once

#include "queue/priority_store.h"
#include "sync/lock.h"

struct queue {
	/* All that each call writes is on one line. */
	CACHE_ALIGNED struct lock lock; /* covers everything; the atomics may also be read without it */
	atomic_size_t size;
	size_t first;
	CACHE_ALIGNED atomic_bool closed;
	bool sealed, is_sorted;
	size_t capacity;
	struct job *jobs;
	size_t slots;
	size_t unevictable_end; /* counts as `first` does: no job before it can be evicted */
	int64_t grown_ns;
	struct priority_store sorted;
};

struct queue_claim {
	size_t first, count;
};

int heddle__queue_init(struct queue *queue, const struct queue_shape *shape);
void heddle__queue_destroy(struct queue *queue);
long heddle__queue_claim(struct queue *queue, size_t wanted, struct claim_rules rules, struct queue_claim *claim);
void heddle__queue_publish(struct queue *queue, const struct queue_claim *claim, const struct job *jobs);
bool heddle__queue_pop(struct queue *queue, struct job *job);
void heddle__queue_filter(struct queue *queue, job_filter_fn *filter, void *context);
bool heddle__queue_remove(struct queue *queue, job_filter_fn *filter, void *context, struct job *job);
bool heddle__queue_evict(struct queue *queue, job_filter_fn *may_evict, struct job *job);
void heddle__queue_withdraw(struct queue *queue, size_t *handle);
int64_t heddle__queue_trim(struct queue *queue, int64_t now_ns);

#define queue_claim(...) heddle__queue_claim(__VA_ARGS__)
#define queue_try_claim(queue, claim) \
	(heddle__queue_claim(queue, 1, (struct claim_rules){.limit = (queue)->capacity}, claim) > 0)
#define queue_publish heddle__queue_publish
#define queue_pop heddle__queue_pop
/* Beside the lock, a second way to pop would save nothing. */
#define queue_pop_bare(queue, job) false

static inline size_t queue_size(struct queue *queue)
{
	return atomic_load_explicit(&queue->size, seq_cst);
}

static inline bool queue_ready(struct queue *queue)
{
	return queue_size(queue);
}

static inline const void *queue_upcoming(struct queue *queue)
{
	(void)queue;
	return NULL;
}

#define queue_prefetch(queue, index) ((void)0)

/* No worker makes a reservation here, so every job has the same sequence number. */
#define queue_first_sequence(queue) UINT64_C(0)
#define queue_last_sequence(queue) UINT64_C(0)
#define queue_claimed_sequence(claim) UINT64_C(0)

static inline void queue_close(struct queue *queue, bool seal)
{
	lock_take(&queue->lock);
	queue->sealed |= seal;
	atomic_store_explicit(&queue->closed, true, seq_cst);
	lock_drop(&queue->lock);
}

static inline bool queue_closed(struct queue *queue)
{
	return atomic_load_explicit(&queue->closed, seq_cst);
}
