/* The locked half of the priority queue. See queue.h. */
#include "queue/queue.h"

#include "os/clock.h"

/* A store that has outgrown this is freed once it is empty and a worker is idle. */
#define KEPT_CAPACITY 1024

int heddle__queue_init(struct queue *queue, const struct queue_shape *shape)
{
	queue->store = NULL;
	if (heddle__ring_init(&queue->ring, shape->capacity))
		return -ENOMEM;
	if (!shape->sorted)
		return 0;
	queue->store = aligned_alloc(alignof(struct queue_store), sizeof(struct queue_store));
	if (!queue->store) {
		heddle__ring_destroy(&queue->ring);
		return -ENOMEM;
	}
	lock_init(&queue->store->lock);
	atomic_init(&queue->store->held, 0);
	heddle__priority_store_init(&queue->store->sorted, shape);
	return 0;
}

void heddle__queue_destroy(struct queue *queue)
{
	if (queue->store)
		heddle__priority_store_shrink(&queue->store->sorted);
	free(queue->store);
	heddle__ring_destroy(&queue->ring);
}

static void unlock_store(struct queue_store *store)
{
	/* Sequentially consistent at 0: either a shutdown sees this 0, or this thread sees the shutdown. */
	if (store->sorted.count)
		atomic_store_explicit(&store->held, store->sorted.count, release);
	else
		atomic_store_explicit(&store->held, 0, seq_cst);
	lock_drop(&store->lock);
}

/* Without the memory to sort them, jobs stay in the ring and wait for their turn there. */
static void sort_arrivals(struct queue *queue)
{
	struct queue_store *const store = queue->store;
	struct job job;

	for (size_t left = ring_size(&queue->ring); left && !heddle__priority_store_reserve(&store->sorted, 1);
	     left--) {
		/* Published by the pop that follows, so that queue_size() misses none of the jobs in transit. */
		atomic_store_explicit(&store->held, store->sorted.count + 1, relaxed);
		if (!ring_pop(&queue->ring, &job))
			break;
		heddle__priority_store_push(&store->sorted, &job);
	}
}

bool heddle__queue_pop_sorted(struct queue *queue, struct job *job)
{
	struct queue_store *const store = queue->store;

	if (!queue_ready(queue))
		return false;
	lock_take(&store->lock);
	if (ring_ready(&queue->ring))
		sort_arrivals(queue);

	const bool taken = heddle__priority_store_pop(&store->sorted, job) || ring_pop(&queue->ring, job);

	unlock_store(store);
	return taken;
}

void heddle__queue_filter(struct queue *queue, job_filter_fn *filter, void *context)
{
	struct queue_store *const store = queue->store;

	if (store) {
		lock_take(&store->lock);
		heddle__priority_store_filter(&store->sorted, filter, context);
	}
	heddle__ring_filter(&queue->ring, filter, context);
	if (store)
		unlock_store(store);
}

bool heddle__queue_remove(struct queue *queue, job_filter_fn *filter, void *context, struct job *job)
{
	struct queue_store *const store = queue->store;

	if (!store)
		return heddle__ring_remove(&queue->ring, filter, context, job);
	lock_take(&store->lock);
	/* So that the newest jobs are at an end of what is searched first. */
	sort_arrivals(queue);

	const bool removed = heddle__priority_store_remove(&store->sorted, filter, context, job) ||
			     heddle__ring_remove(&queue->ring, filter, context, job);

	unlock_store(store);
	return removed;
}

void heddle__queue_withdraw(struct queue *queue, size_t *handle)
{
	lock_take(&queue->store->lock);
	heddle__priority_store_withdraw(&queue->store->sorted, handle);
	lock_drop(&queue->store->lock);
}

int64_t heddle__queue_trim(struct queue *queue, int64_t now_ns)
{
	struct queue_store *const store = queue->store;
	const int64_t again_ns = heddle__ring_trim(&queue->ring, now_ns);

	/* The store keeps its memory for as long as the ring does. */
	if (store && again_ns == HEDDLE_FOREVER) {
		lock_take(&store->lock);
		if (!store->sorted.count && store->sorted.heap.capacity > KEPT_CAPACITY)
			heddle__priority_store_shrink(&store->sorted);
		lock_drop(&store->lock);
	}
	return again_ns;
}
