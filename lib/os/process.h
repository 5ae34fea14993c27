/* Who is calling: which generation of the process, and which of its threads. */
#pragma once

#include "base/compiler.h"

/*
 * The low 16 bits are the generation, which grows by one in the child of each fork. An object that stored a different
 * one was made by a parent process. The bits above count the forks in progress, so that meanwhile no object's
 * generation matches.
 */
extern atomic_uint heddle__fork_state __attribute__((visibility("hidden")));

extern THREAD_LOCAL unsigned heddle__thread_number;

/* Starts counting forks. Returns 0 or -ENOMEM. */
int heddle__watch_forks(void);

/* Also right inside a fork handler that runs before the library's own. */
uint16_t heddle__settle_generation(void) __attribute__((cold));

static inline uint16_t current_generation(void)
{
	const unsigned state = atomic_load_explicit(&heddle__fork_state, relaxed);

	return likely(state <= UINT16_MAX) ? (uint16_t)state : heddle__settle_generation();
}

/* Tells whether an object that remembers `generation` was made by a parent of this process. */
static inline bool generation_inherited(uint16_t generation)
{
	return unlikely(generation != atomic_load_explicit(&heddle__fork_state, relaxed)) &&
	       generation != heddle__settle_generation();
}

unsigned heddle__number_thread(void);

/* Consecutive over the threads that ask, so that it spreads them evenly over stripes and shards. */
static inline unsigned thread_number(void)
{
	return likely(heddle__thread_number) ? heddle__thread_number : heddle__number_thread();
}

/* The mask that spreads such numbers over `wanted` shards, rounded up to a power of two. `limit` is one too. */
static inline unsigned shard_mask_for(unsigned wanted, unsigned limit)
{
	unsigned mask = 0;

	while (mask + 1 < min_size(wanted, limit))
		mask = 2 * mask + 1;
	return mask;
}
