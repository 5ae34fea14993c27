/* See queue.h. */
#include "queue.h"

#include "base/clock.h"

/* A queue that has outgrown this many slots is freed once it is empty and has not grown for a while. */
#define KEPT_SLOTS 1024
#define KEEP_NS (100 * MILLISECOND)

/* Slots are fetched this far ahead, so that the mutex is not held across a cache miss. */
#define AHEAD 8

int heddle__queue_init(struct queue *queue, const struct queue_shape *shape)
{
	*queue = (struct queue){.is_sorted = shape->sorted, .capacity = shape->capacity};
	lock_init(&queue->lock);
	heddle__sorted_init(&queue->sorted, shape);
	return 0;
}

void heddle__queue_destroy(struct queue *queue)
{
	heddle__sorted_shrink(&queue->sorted);
	free(queue->jobs);
	queue->jobs = NULL;
	queue->first = queue->slots = 0;
}

static struct job *job_at(const struct queue *queue, size_t index)
{
	return &queue->jobs[(queue->first + index) & (queue->slots - 1)];
}

static int grow_array(struct queue *queue, size_t size, size_t slots)
{
	struct job *const jobs = reallocarray(NULL, slots, sizeof(*jobs));

	if (!jobs)
		return -ENOMEM;
	for (size_t index = 0; index < size; index++)
		jobs[index] = *job_at(queue, index);
	free(queue->jobs);
	queue->jobs = jobs;
	queue->first = 0;
	return 0;
}

static int make_room(struct queue *queue, size_t size, size_t more)
{
	size_t slots = KEPT_SLOTS;

	if (size + more < queue->slots)
		return 0;
	while (slots <= size + more)
		slots *= 2;
	if (queue->is_sorted ? heddle__sorted_reserve(&queue->sorted, more) : grow_array(queue, size, slots))
		return -ENOMEM;
	queue->slots = slots;
	queue->grown_ns = clock_now();
	return 0;
}

long heddle__queue_claim(struct queue *queue, size_t wanted, bool forced, struct queue_claim *claim)
{
	PAUSE("claim");
	lock_take(&queue->lock);

	const size_t size = queue_size(queue);
	const size_t count = forced ? wanted : min_size(wanted, queue->capacity - min_size(size, queue->capacity));
	const int error = queue_closed(queue) ? -ESHUTDOWN : make_room(queue, size, count);

	if (error || !count) {
		lock_drop(&queue->lock);
		return error;
	}
	atomic_store_explicit(&queue->size, size + count, seq_cst);
	*claim = (struct queue_claim){.first = size, .count = count};
	return (long)count;
}

void heddle__queue_publish(struct queue *queue, const struct queue_claim *claim, const struct job *jobs)
{
	for (size_t index = 0; index < claim->count; index++) {
		if (queue->is_sorted) {
			heddle__sorted_push(&queue->sorted, &jobs[index]);
		} else {
			prefetch_for_write(job_at(queue, claim->first + index + AHEAD));
			*job_at(queue, claim->first + index) = jobs[index];
		}
	}
	lock_drop(&queue->lock);
}

bool heddle__queue_pop(struct queue *queue, struct job *job)
{
	lock_take(&queue->lock);

	const size_t size = queue_size(queue);

	if (size) {
		if (queue->is_sorted) {
			heddle__sorted_pop(&queue->sorted, job);
		} else {
			*job = *job_at(queue, 0);
			if (size > AHEAD)
				__builtin_prefetch(job_at(queue, AHEAD));
			queue->first++;
		}
		/* The lock orders this against closing and against the claims of those who wait for room. */
		atomic_store_explicit(&queue->size, size - 1, release);
	}
	lock_drop(&queue->lock);
	return size;
}

/* The jobs kept before the last one examined move towards the back, so the cost follows the length of the search. */
static size_t filter_array(struct queue *queue, job_filter_fn *filter, void *context)
{
	const size_t size = queue_size(queue);
	enum job_verdict verdict = JOB_KEEP;
	size_t examined = 0, kept = 0;

	for (; examined < size && verdict != JOB_TAKE_AND_STOP; examined++) {
		verdict = filter(job_at(queue, examined), context);
		if (verdict == JOB_KEEP)
			*job_at(queue, kept++) = *job_at(queue, examined);
	}

	const size_t taken = examined - kept;

	while (taken && kept--)
		*job_at(queue, kept + taken) = *job_at(queue, kept);
	queue->first += taken;
	return size - taken;
}

void heddle__queue_filter(struct queue *queue, job_filter_fn *filter, void *context)
{
	lock_take(&queue->lock);
	if (queue->is_sorted)
		heddle__sorted_filter(&queue->sorted, filter, context);
	atomic_store_explicit(&queue->size,
			      queue->is_sorted ? queue->sorted.count : filter_array(queue, filter, context), seq_cst);
	lock_drop(&queue->lock);
}

void heddle__queue_withdraw(struct queue *queue, size_t *place)
{
	lock_take(&queue->lock);
	heddle__sorted_withdraw(&queue->sorted, place);
	lock_drop(&queue->lock);
}

int64_t heddle__queue_trim(struct queue *queue, int64_t now_ns)
{
	int64_t again_ns = HEDDLE_FOREVER;

	lock_take(&queue->lock);
	if (queue->slots > KEPT_SLOTS && now_ns < queue->grown_ns + KEEP_NS)
		again_ns = queue->grown_ns + KEEP_NS;
	else if (queue->slots > KEPT_SLOTS && !queue_size(queue))
		heddle__queue_destroy(queue);
	lock_drop(&queue->lock);
	return again_ns;
}
