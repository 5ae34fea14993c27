/* A cache in front of malloc for objects of one size, which any thread may free. */
#pragma once

#include "base/compiler.h"

/* With malloc's header this is 144 bytes. */
#define OBJECT_BYTES 136
#define MAGAZINE_SIZE 64
#define OBJECTS_AHEAD 12

struct object_cache {
	unsigned count, limit;
	void *objects[2 * MAGAZINE_SIZE];
};

/* Never NULL: a thread starts with a shared cache that is both empty and full. */
extern THREAD_LOCAL struct object_cache *heddle__object_cache;

void *heddle__object_cache_refill(void);
void heddle__object_cache_spill(void *object);

/* Gives the shared objects, and the calling thread's, back to malloc. */
void heddle__object_cache_trim(void);

static inline void object_prefetch(const void *object)
{
	prefetch_for_write(object);
	prefetch_for_write((const char *)object + 64);
	prefetch_for_write((const char *)object + 128);
}

/* Returns NULL when out of memory. */
static inline void *object_alloc(void)
{
	struct object_cache *const cache = heddle__object_cache;

	if (unlikely(!cache->count))
		return heddle__object_cache_refill();
	/* Objects often come back from another CPU, so ask for them a few allocations ahead. */
	if (cache->count > OBJECTS_AHEAD)
		object_prefetch(cache->objects[cache->count - OBJECTS_AHEAD - 1]);
	return cache->objects[--cache->count];
}

static inline void object_free(void *object)
{
	struct object_cache *const cache = heddle__object_cache;

	if (unlikely(cache->count == cache->limit))
		heddle__object_cache_spill(object);
	else
		cache->objects[cache->count++] = object;
}
