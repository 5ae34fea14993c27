/*
 * Each thread keeps up to two batches of cells. Whole batches pass between threads through a depot with a fixed number
 * of crates, each on one of two lock-free stacks, the full or the empty. What does not fit goes back to malloc, so at
 * most 10 MiB stay cached. There is no lock, and so nothing to repair after a fork.
 */
#include "base/cells.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Enough for a default queue full of futures. */
#define CRATES 1088

/* AddressSanitizer sees a use after free only if the cell goes back to malloc. */
#if defined(__SANITIZE_ADDRESS__)
#define CACHING false
#elif defined(__has_feature)
#define CACHING (!__has_feature(address_sanitizer))
#else
#define CACHING true
#endif

struct crate {
	atomic_uint below; /* on its stack */
	void *cells[CELL_BATCH];
};

/* A stack is the number of its top crate, 0 for none, under a count of changes that defeats ABA. */
static struct {
	CACHE_ALIGNED _Atomic uint64_t full;
	_Atomic uint64_t empty;
	atomic_uint unpacked; /* crates ever used */
	struct crate crates[CRATES + 1];
} depot;

static struct cell_cache no_cache;
THREAD_LOCAL struct cell_cache *heddle__cell_cache = &no_cache;

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool have_key;

static uint64_t with_top(uint64_t stack, unsigned crate)
{
	return ((stack >> 32) + 1) << 32 | crate;
}

static void push(_Atomic uint64_t *stack, unsigned crate)
{
	uint64_t seen = atomic_load_explicit(stack, relaxed);

	/* The release pairs with the acquires in pop(), and hands the crate's contents over. */
	do
		atomic_store_explicit(&depot.crates[crate].below, (unsigned)seen, relaxed);
	while (!atomic_compare_exchange_weak_explicit(stack, &seen, with_top(seen, crate), release, relaxed));
}

static unsigned pop(_Atomic uint64_t *stack)
{
	uint64_t seen = atomic_load_explicit(stack, acquire);

	while ((unsigned)seen) {
		const unsigned below = atomic_load_explicit(&depot.crates[(unsigned)seen].below, relaxed);

		if (atomic_compare_exchange_weak_explicit(stack, &seen, with_top(seen, below), acquire, acquire))
			break;
	}
	return (unsigned)seen;
}

static unsigned empty_crate(void)
{
	unsigned crate = pop(&depot.empty);

	if (!crate && atomic_load_explicit(&depot.unpacked, relaxed) < CRATES)
		crate = atomic_fetch_add_explicit(&depot.unpacked, 1, relaxed) + 1;
	return crate <= CRATES ? crate : 0;
}

static void free_cells(void **cells, unsigned count)
{
	while (count--) {
		free(cells[count]);
		cells[count] = NULL;
	}
}

static void drop_cache(void *argument)
{
	struct cell_cache *const cache = argument;

	heddle__cell_cache = &no_cache;
	free_cells(cache->cells, cache->count);
	free_cells(cache->resting, CELLS_RESTING);
	free(cache);
}

static void make_key(void)
{
	have_key = pthread_key_create(&key, drop_cache) == 0;
}

/* NULL if the thread cannot have one, and then it uses malloc directly. */
static struct cell_cache *own_cache(void)
{
	if (heddle__cell_cache != &no_cache)
		return heddle__cell_cache;
	pthread_once(&key_once, make_key);

	struct cell_cache *const cache = CACHING && have_key ? calloc(1, sizeof(*cache)) : NULL;

	if (!cache || pthread_setspecific(key, cache)) {
		free(cache);
		return NULL;
	}
	cache->limit = 2 * CELL_BATCH;
	return heddle__cell_cache = cache;
}

void *heddle__cell_refill(void)
{
	struct cell_cache *const cache = own_cache();
	const unsigned crate = cache ? pop(&depot.full) : 0;

	if (!crate)
		return malloc(CELL_BYTES);
	memcpy(cache->cells, depot.crates[crate].cells, sizeof(depot.crates[crate].cells));
	push(&depot.empty, crate);
	cache->count = CELL_BATCH - 1;
	for (unsigned ahead = 0; ahead <= CELLS_AHEAD; ahead++)
		cell_prefetch(cache->cells[cache->count - ahead]);
	return cache->cells[CELL_BATCH - 1];
}

void heddle__cell_spill(void *cell)
{
	struct cell_cache *const cache = own_cache();

	if (!cache) {
		free(cell);
		return;
	}
	if (cache->count == cache->limit) {
		const unsigned crate = empty_crate();

		cache->count -= CELL_BATCH;
		if (crate) {
			memcpy(depot.crates[crate].cells, cache->cells + CELL_BATCH, sizeof(depot.crates[crate].cells));
			push(&depot.full, crate);
		} else {
			free_cells(cache->cells + CELL_BATCH, CELL_BATCH);
		}
	}
	cache->cells[cache->count++] = cell;
}

void heddle__cells_trim(void)
{
	for (unsigned crate; (crate = pop(&depot.full));) {
		free_cells(depot.crates[crate].cells, CELL_BATCH);
		push(&depot.empty, crate);
	}
	if (heddle__cell_cache != &no_cache) {
		pthread_setspecific(key, NULL);
		drop_cache(heddle__cell_cache);
	}
}
