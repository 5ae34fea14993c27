/*
 * Each thread keeps up to two magazines' worth of free objects. Full magazines pass between threads through a depot,
 * which has a fixed number of them, each on one of two lock-free stacks, the full or the empty. What does not fit goes
 * back to malloc, so at most 10 MiB stay cached. There is no lock, and so nothing to repair after a fork.
 *
 * Magazines are popped one at a time, so unlike those of stack.h these stacks must guard against ABA.
 */
#include "sync/object_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Enough for a default queue full of futures. */
#define MAGAZINES 1088

/* AddressSanitizer sees a use after free only if the object goes back to malloc. */
#if defined(__SANITIZE_ADDRESS__)
#define CACHING false
#elif defined(__has_feature)
#define CACHING (!__has_feature(address_sanitizer))
#else
#define CACHING true
#endif

struct magazine {
	atomic_uint below; /* on its stack */
	void *objects[MAGAZINE_SIZE];
};

/* A stack is the number of its top magazine, 0 for none, under a count of changes that defeats ABA. */
static struct {
	CACHE_ALIGNED _Atomic uint64_t full;
	_Atomic uint64_t empty;
	atomic_uint used; /* magazines ever used */
	struct magazine magazines[MAGAZINES + 1];
} depot;

static struct object_cache no_cache;
THREAD_LOCAL struct object_cache *heddle__object_cache = &no_cache;

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static bool have_key;

static uint64_t with_top(uint64_t stack, unsigned magazine)
{
	return ((stack >> 32) + 1) << 32 | magazine;
}

static void push(_Atomic uint64_t *stack, unsigned magazine)
{
	uint64_t seen = atomic_load_explicit(stack, relaxed);

	/* The release pairs with the acquires in pop(), and hands the magazine's contents over. */
	do
		atomic_store_explicit(&depot.magazines[magazine].below, (unsigned)seen, relaxed);
	while (!atomic_compare_exchange_weak_explicit(stack, &seen, with_top(seen, magazine), release, relaxed));
}

static unsigned pop(_Atomic uint64_t *stack)
{
	uint64_t seen = atomic_load_explicit(stack, acquire);

	while ((unsigned)seen) {
		const unsigned below = atomic_load_explicit(&depot.magazines[(unsigned)seen].below, relaxed);

		if (atomic_compare_exchange_weak_explicit(stack, &seen, with_top(seen, below), acquire, acquire))
			break;
	}
	return (unsigned)seen;
}

static unsigned empty_magazine(void)
{
	unsigned magazine = pop(&depot.empty);

	if (!magazine && atomic_load_explicit(&depot.used, relaxed) < MAGAZINES)
		magazine = atomic_fetch_add_explicit(&depot.used, 1, relaxed) + 1;
	return magazine <= MAGAZINES ? magazine : 0;
}

static void free_objects(void **objects, unsigned count)
{
	while (count--) {
		free(objects[count]);
		objects[count] = NULL;
	}
}

static void drop_cache(void *argument)
{
	struct object_cache *const cache = argument;

	heddle__object_cache = &no_cache;
	free_objects(cache->objects, cache->count);
	free(cache);
}

static void make_key(void)
{
	have_key = pthread_key_create(&key, drop_cache) == 0;
}

/* NULL if the thread cannot have one, and then it uses malloc directly. */
static struct object_cache *own_cache(void)
{
	if (heddle__object_cache != &no_cache)
		return heddle__object_cache;
	pthread_once(&key_once, make_key);

	struct object_cache *const cache = CACHING && have_key ? calloc(1, sizeof(*cache)) : NULL;

	if (!cache || pthread_setspecific(key, cache)) {
		free(cache);
		return NULL;
	}
	cache->limit = 2 * MAGAZINE_SIZE;
	return heddle__object_cache = cache;
}

void *heddle__object_cache_refill(void)
{
	struct object_cache *const cache = own_cache();
	const unsigned magazine = cache ? pop(&depot.full) : 0;

	if (!magazine)
		return malloc(OBJECT_BYTES);
	memcpy(cache->objects, depot.magazines[magazine].objects, sizeof(depot.magazines[magazine].objects));
	push(&depot.empty, magazine);
	cache->count = MAGAZINE_SIZE - 1;
	for (unsigned ahead = 0; ahead <= OBJECTS_AHEAD; ahead++)
		object_prefetch(cache->objects[cache->count - ahead]);
	return cache->objects[MAGAZINE_SIZE - 1];
}

void heddle__object_cache_spill(void *object)
{
	struct object_cache *const cache = own_cache();

	if (!cache) {
		free(object);
		return;
	}
	if (cache->count == cache->limit) {
		const unsigned magazine = empty_magazine();

		cache->count -= MAGAZINE_SIZE;
		if (magazine) {
			memcpy(depot.magazines[magazine].objects, cache->objects + MAGAZINE_SIZE,
			       sizeof(depot.magazines[magazine].objects));
			push(&depot.full, magazine);
		} else {
			free_objects(cache->objects + MAGAZINE_SIZE, MAGAZINE_SIZE);
		}
	}
	cache->objects[cache->count++] = object;
}

void heddle__object_cache_trim(void)
{
	for (unsigned magazine; (magazine = pop(&depot.full));) {
		free_objects(depot.magazines[magazine].objects, MAGAZINE_SIZE);
		push(&depot.empty, magazine);
	}
	if (heddle__object_cache != &no_cache) {
		pthread_setspecific(key, NULL);
		drop_cache(heddle__object_cache);
	}
}
