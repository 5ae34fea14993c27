/* A cache in front of malloc for objects of one size, which any thread may free. */
#pragma once

#include "base/compiler.h"

/* With malloc's header this is 144 bytes. */
#define CELL_BYTES 136
#define CELL_BATCH 64
#define CELLS_AHEAD 12
#define CELLS_RESTING 8

struct cell_cache {
	unsigned count, limit;
	void *cells[2 * CELL_BATCH];
	unsigned turn;
	void *resting[CELLS_RESTING]; /* may be NULL */
};

/* Never NULL: a thread starts with a shared cache that is both empty and full. */
extern THREAD_LOCAL struct cell_cache *heddle__cell_cache;

void *heddle__cell_refill(void);
void heddle__cell_spill(void *cell);

/* Gives the shared cells, and the calling thread's, back to malloc. */
void heddle__cells_trim(void);

static inline void cell_prefetch(const void *cell)
{
	prefetch_for_write(cell);
	prefetch_for_write((const char *)cell + 64);
	prefetch_for_write((const char *)cell + 128);
}

/* Returns NULL when out of memory. */
static inline void *cell_alloc(void)
{
	struct cell_cache *const cache = heddle__cell_cache;

	if (unlikely(!cache->count))
		return heddle__cell_refill();
	/* Cells often come back from another CPU, so ask for them a few allocations ahead. */
	if (cache->count > CELLS_AHEAD)
		cell_prefetch(cache->cells[cache->count - CELLS_AHEAD - 1]);
	return cache->cells[--cache->count];
}

static inline void cell_free(void *cell)
{
	struct cell_cache *const cache = heddle__cell_cache;

	if (unlikely(cache->count == cache->limit))
		heddle__cell_spill(cell);
	else
		cache->cells[cache->count++] = cell;
}

/* For a cell whose lines another CPU has. It rests while they are fetched, since the next allocation would wait. */
static inline void cell_free_shared(void *cell)
{
	struct cell_cache *const cache = heddle__cell_cache;

	if (likely(cache->limit)) {
		void **const place = &cache->resting[cache->turn++ % CELLS_RESTING];
		void *const rested = *place;

		cell_prefetch(cell);
		*place = cell;
		cell = rested;
	}
	if (likely(cell))
		cell_free(cell);
}
