/*
 * The roster is an array of records under RCU, indexed by seat. A record outlives its thread and goes to the next one,
 * so joining and leaving seldom need a grace period, and counters in it only grow. Once most of the array is unused,
 * its tail is merged into one record and the array replaced, in one step, so that a reader's sums never drop.
 */
#include "base/roster.h"

#include "base/testing.h"

#include <stdlib.h>
#include <string.h>

#define RECLAIM_BATCH 64

struct roster_list {
	struct roster_list *older;
	atomic_size_t count;
	size_t capacity;
	size_t lowest_free;  /* under the lock: no seat below it is free */
	size_t end_present;  /* under the lock: no seat from it on is taken */
	size_t first_merged; /* once retired: the records from here on are freed with it */
	struct rcu_node node;
	struct member *members[];
};

static void free_lists(struct roster_list *list)
{
	while (list) {
		struct roster_list *const older = list->older;

		free(list);
		list = older;
	}
}

static size_t count_of(const struct roster_list *list)
{
	/* Sequentially consistent, like the stores, so that a walk after a flag is set misses no one who missed it. */
	return list ? atomic_load_explicit(&list->count, seq_cst) : 0;
}

static void free_members(struct roster_list *list, size_t first)
{
	for (size_t seat = first; seat < count_of(list); seat++)
		free(list->members[seat]);
}

static void reclaim(struct rcu_node *node)
{
	struct roster_list *const list = container_of(node, struct roster_list, node);

	free_members(list, list->first_merged);
	free_lists(list);
}

void heddle__roster_init(struct roster *roster, size_t record_bytes,
			 void (*merge)(struct member *into, const struct member *from))
{
	*roster = (struct roster){.record_bytes = record_bytes, .merge = merge};
	lock_init(&roster->lock);
	heddle__rcu_init(&roster->rcu, reclaim);
}

void heddle__roster_destroy(struct roster *roster)
{
	struct roster_list *const list = atomic_load_explicit(&roster->list, relaxed);

	free_members(list, 0);
	free(list);
	free_lists(roster->outgrown);
}

static struct member *new_member(const struct roster *roster, size_t seat)
{
	struct member *const member = aligned_alloc(128, roster->record_bytes);

	if (member) {
		memset(member, 0, roster->record_bytes);
		member->seat = (unsigned)seat;
	}
	return member;
}

/* Copies the first `count` members, with room for as many again. */
static struct roster_list *copy_list(const struct roster_list *old, size_t count)
{
	const size_t capacity = 2 * count + 8;
	struct roster_list *const list = calloc(1, sizeof(*list) + capacity * sizeof(struct member *));

	if (!list)
		return NULL;
	list->capacity = capacity;
	atomic_init(&list->count, count);
	if (old) {
		list->lowest_free = old->lowest_free;
		list->end_present = old->end_present;
		memcpy(list->members, old->members, count * sizeof(struct member *));
	}
	return list;
}

static void replace_list(struct roster *roster, struct roster_list *old, struct roster_list *list)
{
	atomic_store_explicit(&roster->list, list, seq_cst);
	if (old) {
		old->older = roster->outgrown;
		roster->outgrown = old;
	}
}

static struct member *take_seat(struct roster *roster)
{
	struct roster_list *list = atomic_load_explicit(&roster->list, relaxed);
	const size_t count = count_of(list);

	if (!list || count == list->capacity) {
		struct roster_list *const larger = copy_list(list, count);

		if (!larger)
			return NULL;
		replace_list(roster, list, larger);
		list = larger;
	}

	size_t seat = roster->present == count ? count : list->lowest_free;

	while (seat < count && list->members[seat]->present)
		seat++;
	if (seat == count) {
		list->members[seat] = new_member(roster, seat);
		if (!list->members[seat])
			return NULL;
		atomic_store_explicit(&list->count, count + 1, seq_cst);
	}
	list->lowest_free = seat + 1;
	if (list->end_present <= seat)
		list->end_present = seat + 1;
	list->members[seat]->present = true;
	roster->present++;
	return list->members[seat];
}

struct member *heddle__roster_join(struct roster *roster)
{
	lock_take(&roster->lock);

	struct member *const member = take_seat(roster);

	lock_drop(&roster->lock);
	return member;
}

/* Merges the records from seat `end` on. Returns false, having changed nothing, when out of memory. */
static bool fold_tail(struct roster *roster, struct roster_list *old, size_t end)
{
	struct roster_list *const list = copy_list(old, end + 1);
	struct member *const sum = new_member(roster, end);

	if (!list || !sum) {
		free(list);
		free(sum);
		return false;
	}
	for (size_t seat = end; seat < count_of(old); seat++)
		roster->merge(sum, old->members[seat]);
	list->members[end] = sum;
	old->first_merged = end;
	replace_list(roster, old, list);
	return true;
}

void heddle__roster_leave(struct roster *roster, struct member *member)
{
	struct roster_list *garbage = NULL;

	lock_take(&roster->lock);

	struct roster_list *const list = atomic_load_explicit(&roster->list, relaxed);

	member->present = false;
	roster->present--;
	list->lowest_free = min_size(list->lowest_free, member->seat);
	while (list->end_present && !list->members[list->end_present - 1]->present)
		list->end_present--;

	const size_t end = list->end_present;

	if (count_of(list) >= 2 * end + RECLAIM_BATCH && fold_tail(roster, list, end)) {
		garbage = roster->outgrown;
		roster->outgrown = NULL;
	}
	lock_drop(&roster->lock);
	if (garbage) {
		PAUSE("reclaim");
		heddle__rcu_retire(&roster->rcu, &garbage->node);
	}
}

void heddle__roster_walk(struct roster *roster, void (*visit)(struct member *member, void *context), void *context)
{
	const unsigned phase = heddle__rcu_read_lock(&roster->rcu);
	const struct roster_list *const list = atomic_load_explicit(&roster->list, seq_cst);
	const size_t count = count_of(list);

	PAUSE("roster_walk");
	for (size_t seat = 0; seat < count; seat++)
		visit(list->members[seat], context);
	heddle__rcu_read_unlock(&roster->rcu, phase);
}
