/*
 * Programs mostly use a few priorities, so the heap holds runs, not jobs: a run is a list of jobs of one priority, in
 * arrival order. A push appends to the newest run of its priority if a table still knows it, and a pop that
 * leaves the run non-empty does not touch the heap. With a comparator every job is its own run.
 *
 * A heap entry has the priority as its key, and the run's arrival number above its first node as its number.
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

/* A job less its priority, which the run keeps. A free node's note links the free list. */
struct sorted_node {
	uint64_t note;
	char before_priority[offsetof(struct heddle_task, priority)];
	char after_priority[sizeof(struct heddle_task) - offsetof(struct heddle_task, start_within_ns)];
};

static uint32_t node_of(struct heap_entry entry)
{
	return (uint32_t)entry.number;
}

static void load_job(const struct sorted *sorted, uint32_t index, int64_t priority, struct job *job)
{
	const struct sorted_node *const node = &sorted->nodes[index];

	job->note = node->note;
	memcpy(&job->task, node->before_priority, sizeof(node->before_priority));
	job->task.priority = priority;
	memcpy(&job->task.start_within_ns, node->after_priority, sizeof(node->after_priority));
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

/*
 * With a comparator the key only sets withdrawn jobs (-1) before the others (0), and a node's successor is unused. The
 * priority, which the comparator may read, then lives in an array of its own.
 */
static int64_t *priorities(const struct sorted *sorted)
{
	return (int64_t *)(void *)(sorted->successors + sorted->heap.capacity);
}

static void load_entry(const struct sorted *sorted, struct heap_entry entry, struct job *job)
{
	load_job(sorted, node_of(entry), sorted->compare ? priorities(sorted)[node_of(entry)] : entry.key, job);
}

static bool compares_before(struct heap *heap, struct heap_entry a, struct heap_entry b)
{
	const struct sorted *const sorted = container_of(heap, struct sorted, heap);
	struct job first, second;
	int order = 0;

	if (a.key == 0) {
		load_entry(sorted, a, &first);
		load_entry(sorted, b, &second);
		order = sorted->compare(&first, &second, sorted->context);
	}
	return order ? order < 0 : a.number < b.number;
}

static void note_place(struct heap *heap, struct heap_entry entry, size_t index)
{
	struct job job;

	load_entry(container_of(heap, struct sorted, heap), entry, &job);
	if (!job.task.run && entry.key == 0)
		*job.place = index;
}

static const struct heap_rules by_comparator = {2, compares_before, note_place};

static size_t open_runs_for(size_t capacity)
{
	return min_size(capacity, MAX_OPEN_RUNS);
}

/* One mapping holds the nodes, their successors, their priorities and the open runs. */
static size_t mapping_bytes(size_t capacity)
{
	return capacity * (sizeof(struct sorted_node) + sizeof(uint32_t) + sizeof(int64_t)) +
	       open_runs_for(capacity) * sizeof(struct sorted_run);
}

void heddle__sorted_init(struct sorted *sorted, const struct queue_shape *shape)
{
	*sorted = (struct sorted){.used = 1, .compare = shape->compare, .context = shape->context};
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
	struct sorted_node *const nodes =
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
	sorted->open_runs = (struct sorted_run *)(void *)(priorities(sorted) + capacity);
	sorted->run_mask = open_runs_for(capacity) - 1;
	if (!old.nodes)
		return 0;
	memcpy(nodes, old.nodes, old.used * sizeof(*nodes));
	if (sorted->compare)
		memcpy(priorities(sorted), priorities(&old), old.used * sizeof(int64_t));
	for (uint32_t index = 1; index < old.used; index++)
		if (old.successors[index])
			sorted->successors[index] = old.successors[index];
	munmap(old.nodes, mapping_bytes(old.heap.capacity));
	return 0;
}

int heddle__sorted_reserve(struct sorted *sorted, size_t more)
{
	size_t capacity = FIRST_CAPACITY;

	if (likely(sorted->count + more < sorted->heap.capacity))
		return 0;
	if (sorted->count + more >= MAX_CAPACITY)
		return -ENOMEM;
	while (capacity <= sorted->count + more)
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
	struct sorted_node *const node = &sorted->nodes[index];

	if (sorted->free_list)
		sorted->free_list = (uint32_t)node->note;
	node->note = job->note;
	memcpy(node->before_priority, &job->task, sizeof(node->before_priority));
	memcpy(node->after_priority, &job->task.start_within_ns, sizeof(node->after_priority));
	sorted->count++;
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
		priorities(sorted)[index] = entry.key;
		entry.key = !job->task.run && *job->place == PLACE_WITHDRAWN ? -1 : 0;
		heap_push(&sorted->heap, &by_comparator, entry);
	} else {
		*run = (struct sorted_run){.priority = entry.key, .last = index};
		heap_push(&sorted->heap, &by_priority, entry);
	}
}

/* Frees a node that follows `previous` in its run, or begins it if that is 0. Returns the node after it. */
static uint32_t free_node(struct sorted *sorted, uint32_t index, uint32_t previous, int64_t priority)
{
	const uint32_t next = sorted->successors[index];
	struct sorted_run *const run = open_run(sorted, priority);

	if (next)
		sorted->successors[index] = 0;
	if (previous)
		sorted->successors[previous] = next;
	if (run->last == index)
		run->last = previous;
	sorted->nodes[index].note = sorted->free_list;
	sorted->free_list = index;
	sorted->count--;
	return next;
}

static void set_first_node(struct heap_entry *entry, uint32_t index)
{
	entry->number = entry->number - node_of(*entry) + index;
}

bool heddle__sorted_pop(struct sorted *sorted, struct job *job)
{
	if (!sorted->count)
		return false;

	struct heap_entry *const top = sorted->heap.entries;

	load_entry(sorted, *top, job);
	if (sorted->compare)
		note_place(&sorted->heap, *top, PLACE_NONE);

	const uint32_t next = free_node(sorted, node_of(*top), 0, top->key);

	if (next) {
		set_first_node(top, next);
		__builtin_prefetch(&sorted->nodes[sorted->successors[next]]);
	} else if (sorted->compare) {
		heap_remove(&sorted->heap, &by_comparator, 0);
	} else {
		heap_remove(&sorted->heap, &by_priority, 0);
	}
	return true;
}

/* Returns true if the filter asked to stop. An emptied run is left with node 0. */
static bool filter_run(struct sorted *sorted, struct heap_entry *entry, job_filter_fn *filter, void *context)
{
	enum job_verdict verdict = JOB_KEEP;
	struct heap_entry cursor = *entry;
	struct job job;

	for (uint32_t previous = 0, index = node_of(*entry); index && verdict != JOB_TAKE_AND_STOP;) {
		set_first_node(&cursor, index);
		load_entry(sorted, cursor, &job);
		/* The filter may free the place along with the job. rebuild() restores the places of those it keeps. */
		if (sorted->compare)
			note_place(&sorted->heap, cursor, PLACE_NONE);
		verdict = filter(&job, context);
		if (verdict == JOB_KEEP) {
			previous = index;
			index = sorted->successors[index];
			continue;
		}
		index = free_node(sorted, index, previous, entry->key);
		if (!previous)
			set_first_node(entry, index);
	}
	return verdict == JOB_TAKE_AND_STOP;
}

bool heddle__sorted_filter(struct sorted *sorted, job_filter_fn *filter, void *context)
{
	struct heap *const heap = &sorted->heap;
	bool stopped = false;
	size_t kept = 0;

	for (size_t index = 0; index < heap->count; index++) {
		stopped = stopped || filter_run(sorted, &heap->entries[index], filter, context);
		if (node_of(heap->entries[index]))
			heap->entries[kept++] = heap->entries[index];
	}
	if (kept != heap->count || sorted->compare) {
		heap->count = kept;
		rebuild(sorted);
	}
	return stopped;
}

void heddle__sorted_withdraw(struct sorted *sorted, size_t *place)
{
	const size_t index = *place;

	*place = PLACE_WITHDRAWN;
	if (index < PLACE_WITHDRAWN) {
		sorted->heap.entries[index].key = -1;
		heap_sift_up(&sorted->heap, &by_comparator, index, sorted->heap.entries[index]);
	}
}
