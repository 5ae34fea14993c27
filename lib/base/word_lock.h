/* A lock in one zero-initialised word, for short sections. Its memory may be freed as soon as it is seen unlocked. */
#pragma once

#include "word.h"

enum {
	WORD_UNLOCKED,
	WORD_LOCKED,
	WORD_CONTENDED,
};

void heddle__word_lock_contended(atomic_uint *word);

static inline bool word_try_lock(atomic_uint *word)
{
	unsigned expected = WORD_UNLOCKED;

	/* Pairs with the release in word_unlock(). */
	return atomic_compare_exchange_strong_explicit(word, &expected, WORD_LOCKED, acquire, relaxed);
}

static inline void word_lock(atomic_uint *word)
{
	if (unlikely(!word_try_lock(word)))
		heddle__word_lock_contended(word);
}

static inline void word_unlock(atomic_uint *word)
{
	if (unlikely(atomic_exchange_explicit(word, WORD_UNLOCKED, release) == WORD_CONTENDED))
		heddle__word_wake(word, 1);
}
