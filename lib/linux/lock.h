/* The lock of the slow paths. It needs no destruction. */
#pragma once

#include "base/word_lock.h"

struct lock {
	atomic_uint word;
};

static inline void lock_init(struct lock *lock)
{
	atomic_init(&lock->word, WORD_UNLOCKED);
}

static inline void lock_take(struct lock *lock)
{
	word_lock(&lock->word);
}

static inline void lock_drop(struct lock *lock)
{
	word_unlock(&lock->word);
}
