/* The lock of the slow paths. It needs no destruction. */
#pragma once

#include "sync/futex_lock.h"

struct lock {
	atomic_uint word;
};

static inline void lock_init(struct lock *lock)
{
	atomic_init(&lock->word, LOCK_UNLOCKED);
}

static inline void lock_take(struct lock *lock)
{
	futex_lock(&lock->word);
}

static inline void lock_drop(struct lock *lock)
{
	futex_unlock(&lock->word);
}
