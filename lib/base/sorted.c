/*
 * Programs mostly use a few priorities, so the heap holds runs, not jobs: a run is a list of jobs of one priority, in
 * arrival order. A push appends to the newest run of its priority if a table still knows it, and a pop that
 * leaves the run non-empty does not touch the heap. With a comparator every job is its own run.
 *
 * A heap entry has the priority as its key, and the run's arrival number above its first node as its number. With a
 * comparator the key only sets withdrawn jobs (-1) before the others (0).
 *
 * A run is linked one way, so a job that is removed from it leaves a tombstone, until those outnumber the jobs.
 */
#include "base/sorted.h"

#include <sys/mman.h>

#define FIRST_CAPACITY 1024
#define MAX_CAPACITY ((size_t)1 << 31)
#define HUGE_PAGE_CAPACITY ((size_t)1 << 20)
#define MAX_OPEN_RUNS 8192

struct sorted_run {
	int64_t priority;
	uint32_t last; /* 0 for none */
};

/* The note of a node that has no job. That of a free node also has the number of the next free one. */
#define NO_JOB (UINT64_C(1) << 63)

static uint32_t node_of(struct heap_entry entry)
{
	return (uint32_t)entry.number;
}

static bool has_job(const struct sorted *sorted, uint32_t index)
{
	return !(sorted->nodes[index].note & NO_JOB);
}

static bool arrived_before(struct heap *heap, struct heap_entry a, struct heap_entry b)
{
	(void)heap;
	return a.number < b.number;
}

static void forget_index(struct heap *heap, struct heap_entry entry, size_t index)
{
	(void)heap;
	(void)entry;
	(void)index;
}

static const struct heap_rules by_priority = {4, arrived_before, forget_index};

static bool compares_before(struct heap *heap, struct heap_entry a, struct heap_entry b)
{
	const struct sorted *const sorted = container_of(heap, struct sorted, heap);
	const int order =
		a.key ? 0 : sorted->compare(&sorted->nodes[node_of(a)], &sorted->nodes[node_of(b)], sorted->context);

	return order ? order < 0 : a.number < b.number;
}

static void note_index(struct heap *heap, struct heap_entry entry, size_t index)
{
	container_of(heap, struct sorted, heap)->successors[node_of(entry)] = (uint32_t)index;
}

static const struct heap_rules by_comparator = {2, compares_before, note_index};

/* Tells the owner of a job that can be withdrawn which node has it, unless it has been withdrawn already. */
static void set_place(const struct sorted *sorted, const struct job *job, size_t place)
{
	if (sorted->compare && !job->task.run && *job->place != PLACE_WITHDRAWN)
		*job->place = place;
}

static size_t open_runs_for(size_t capacity)
{
	return min_size(capacity, MAX_OPEN_RUNS);
}

/* One mapping holds the nodes, their successors and the open runs. */
static size_t mapping_bytes(size_t capacity)
{
	return capacity * (sizeof(struct job) + sizeof(uint32_t)) + open_runs_for(capacity) * sizeof(struct sorted_run);
}

void heddle__sorted_init(struct sorted *sorted, const struct queue_shape *shape)
{
	*sorted = (struct sorted){
		.used = 1, .first_job = 1, .end_of_jobs = 1, .compare = shape->compare, .context = shape->context};
}

void heddle__sorted_shrink(struct sorted *sorted)
{
	if (sorted->nodes)
		munmap(sorted->nodes, mapping_bytes(sorted->heap.capacity));
	free(sorted->heap.entries);
	heddle__sorted_init(sorted, &(struct queue_shape){.compare = sorted->compare, .context = sorted->context});
}

/* Fresh pages stay untouched until used, and successors are copied only where set, so each job pays for what it uses.
 */
static int grow(struct sorted *sorted, size_t capacity)
{
	const struct sorted old = *sorted;
	struct job *const nodes =
		mmap(NULL, mapping_bytes(capacity), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (nodes == MAP_FAILED)
		return -ENOMEM;
	if (capacity >= HUGE_PAGE_CAPACITY)
		madvise(nodes, capacity * sizeof(*nodes), MADV_HUGEPAGE);
	if (heap_resize(&sorted->heap, capacity)) {
		munmap(nodes, mapping_bytes(capacity));
		return -ENOMEM;
	}
	sorted->nodes = nodes;
	sorted->successors = (uint32_t *)(void *)(nodes + capacity);
	sorted->open_runs = (struct sorted_run *)(void *)(sorted->successors + capacity);
	sorted->run_mask = open_runs_for(capacity) - 1;
	if (!old.nodes)
		return 0;
	memcpy(nodes, old.nodes, old.used * sizeof(*nodes));
	for (uint32_t index = 1; index < old.used; index++)
		if (old.successors[index])
			sorted->successors[index] = old.successors[index];
	munmap(old.nodes, mapping_bytes(old.heap.capacity));
	return 0;
}

int heddle__sorted_reserve(struct sorted *sorted, size_t more)
{
	const size_t needed = sorted->count + sorted->tombstones + more;
	size_t capacity = FIRST_CAPACITY;

	if (likely(needed < sorted->heap.capacity))
		return 0;
	if (needed >= MAX_CAPACITY)
		return -ENOMEM;
	while (capacity <= needed)
		capacity *= 2;
	return grow(sorted, capacity);
}

static struct sorted_run *open_run(struct sorted *sorted, int64_t priority)
{
	const uint64_t bits = (uint64_t)priority;

	/* Consecutive priorities never collide, and round ones seldom. */
	return &sorted->open_runs[(bits ^ bits >> 10 ^ bits >> 20 ^ bits >> 32) & sorted->run_mask];
}

static void rebuild(struct sorted *sorted)
{
	if (sorted->compare)
		heap_rebuild(&sorted->heap, &by_comparator);
	else
		heap_rebuild(&sorted->heap, &by_priority);
}

static int by_arrival(const void *a, const void *b)
{
	return ((const struct heap_entry *)a)->number < ((const struct heap_entry *)b)->number ? -1 : 1;
}

/* Arrival numbers have run out, which takes 2^32 runs in a queue that is never empty. */
static void renumber(struct sorted *sorted)
{
	struct heap_entry *const entries = sorted->heap.entries;

	qsort(entries, sorted->heap.count, sizeof(*entries), by_arrival);
	for (sorted->arrivals = 0; sorted->arrivals < sorted->heap.count; sorted->arrivals++)
		entries[sorted->arrivals].number =
			(uint64_t)sorted->arrivals << 32 | node_of(entries[sorted->arrivals]);
	rebuild(sorted);
}

static uint32_t store_job(struct sorted *sorted, const struct job *job)
{
	const uint32_t index = sorted->free_list ? sorted->free_list : sorted->used++;

	if (sorted->free_list)
		sorted->free_list = (uint32_t)sorted->nodes[index].note;
	sorted->nodes[index] = *job;
	sorted->count++;
	if (index < sorted->first_job)
		sorted->first_job = index;
	if (index >= sorted->end_of_jobs)
		sorted->end_of_jobs = index + 1;
	set_place(sorted, job, index);
	return index;
}

void heddle__sorted_push(struct sorted *sorted, const struct job *job)
{
	const uint32_t index = store_job(sorted, job);
	struct sorted_run *const run = open_run(sorted, job->task.priority);
	struct heap_entry entry = {.key = job->task.priority};

	if (run->last && run->priority == entry.key) {
		sorted->successors[run->last] = index;
		run->last = index;
		return;
	}
	if (unlikely(sorted->arrivals == UINT32_MAX))
		renumber(sorted);
	entry.number = (uint64_t)sorted->arrivals++ << 32 | index;
	if (sorted->compare) {
		entry.key = !job->task.run && *job->place == PLACE_WITHDRAWN ? -1 : 0;
		heap_push(&sorted->heap, &by_comparator, entry);
	} else {
		*run = (struct sorted_run){.priority = entry.key, .last = index};
		heap_push(&sorted->heap, &by_priority, entry);
	}
}

/* Frees a node that follows `previous` in its run, or begins it if that is 0. Returns the node after it. */
static uint32_t free_node(struct sorted *sorted, uint32_t index, uint32_t previous)
{
	const uint32_t next = sorted->compare ? 0 : sorted->successors[index];
	struct sorted_run *const run = open_run(sorted, sorted->nodes[index].task.priority);

	if (next)
		sorted->successors[index] = 0;
	if (previous)
		sorted->successors[previous] = next;
	if (run->last == index)
		run->last = previous;
	if (has_job(sorted, index))
		sorted->count--;
	else
		sorted->tombstones--;
	sorted->nodes[index].note = NO_JOB | sorted->free_list;
	sorted->free_list = index;
	/* An empty store starts again, so that the order of the nodes is roughly that of arrival. */
	if (!sorted->count && !sorted->tombstones) {
		sorted->used = sorted->first_job = sorted->end_of_jobs = 1;
		sorted->free_list = 0;
	}
	return next;
}

static void set_first_node(struct heap_entry *entry, uint32_t index)
{
	entry->number = entry->number - node_of(*entry) + index;
}

/* Frees the first node of the run at `index` in the heap. */
static ALWAYS_INLINE void shorten_run(struct sorted *sorted, size_t index)
{
	struct heap_entry *const entry = &sorted->heap.entries[index];
	const uint32_t next = free_node(sorted, node_of(*entry), 0);

	if (next) {
		set_first_node(entry, next);
		__builtin_prefetch(&sorted->nodes[sorted->successors[next]]);
	} else if (sorted->compare) {
		heap_remove(&sorted->heap, &by_comparator, index);
	} else {
		heap_remove(&sorted->heap, &by_priority, index);
	}
}

bool heddle__sorted_pop(struct sorted *sorted, struct job *job)
{
	if (!sorted->count)
		return false;
	do {
		*job = sorted->nodes[node_of(sorted->heap.entries[0])];
		shorten_run(sorted, 0);
	} while (unlikely(job->note & NO_JOB));
	set_place(sorted, job, PLACE_NONE);
	return true;
}

static bool filter_takes(const struct sorted *sorted, uint32_t index, job_filter_fn *filter, void *context)
{
	const struct job *const job = &sorted->nodes[index];

	/* The filter may free the place along with the job. */
	set_place(sorted, job, PLACE_NONE);
	if (filter(job, context))
		return true;
	set_place(sorted, job, index);
	return false;
}

/* An emptied run is left with node 0. */
static void filter_run(struct sorted *sorted, struct heap_entry *entry, job_filter_fn *filter, void *context)
{
	for (uint32_t previous = 0, index = node_of(*entry); index;) {
		if (has_job(sorted, index) && !(filter && filter_takes(sorted, index, filter, context))) {
			previous = index;
			index = sorted->compare ? 0 : sorted->successors[index];
			continue;
		}
		index = free_node(sorted, index, previous);
		if (!previous)
			set_first_node(entry, index);
	}
}

/* This also frees the tombstones, and with no filter only those. */
void heddle__sorted_filter(struct sorted *sorted, job_filter_fn *filter, void *context)
{
	struct heap *const heap = &sorted->heap;
	size_t kept = 0;

	for (size_t index = 0; index < heap->count; index++) {
		filter_run(sorted, &heap->entries[index], filter, context);
		if (node_of(heap->entries[index]))
			heap->entries[kept++] = heap->entries[index];
	}
	if (kept != heap->count) {
		heap->count = kept;
		rebuild(sorted);
	}
}

static void remove_node(struct sorted *sorted, uint32_t index)
{
	if (sorted->compare) {
		shorten_run(sorted, sorted->successors[index]);
		return;
	}
	sorted->nodes[index].note = NO_JOB;
	if (++sorted->tombstones > --sorted->count)
		heddle__sorted_filter(sorted, NULL, NULL);
}

bool heddle__sorted_remove(struct sorted *sorted, job_filter_fn *filter, void *context, struct job *job)
{
	if (!sorted->count)
		return false;
	while (!has_job(sorted, sorted->first_job))
		sorted->first_job++;
	while (!has_job(sorted, sorted->end_of_jobs - 1))
		sorted->end_of_jobs--;
	for (size_t step = 0, count = sorted->end_of_jobs - sorted->first_job; step < count; step++) {
		const uint32_t index = sorted->first_job + (uint32_t)search_order(step, count);

		if (has_job(sorted, index) && filter_takes(sorted, index, filter, context)) {
			*job = sorted->nodes[index];
			remove_node(sorted, index);
			return true;
		}
	}
	return false;
}

void heddle__sorted_withdraw(struct sorted *sorted, size_t *place)
{
	const size_t node = *place;

	*place = PLACE_WITHDRAWN;
	if (node < PLACE_WITHDRAWN) {
		const size_t index = sorted->successors[node];

		sorted->heap.entries[index].key = -1;
		heap_sift_up(&sorted->heap, &by_comparator, index, sorted->heap.entries[index]);
	}
}
