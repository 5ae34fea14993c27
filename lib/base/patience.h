/*
 * Whether a short wait is worth trying. Each try in vain doubles the number of chances that go without one, and each
 * success halves it. So where waiting never pays, it is soon tried once in a thousand chances. Zero is the start.
 */
#pragma once

#include <stdbool.h>

#define PATIENCE_MAX_MISSES 10

struct patience {
	unsigned short misses, skips;
};

static inline bool patience_allows(struct patience *patience)
{
	if (!patience->skips)
		return true;
	patience->skips--;
	return false;
}

static inline void patience_learn(struct patience *patience, bool paid)
{
	if (paid) {
		patience->misses -= patience->misses > 0;
	} else {
		patience->skips = (unsigned short)((1U << patience->misses) - 1);
		patience->misses += patience->misses < PATIENCE_MAX_MISSES;
	}
}
