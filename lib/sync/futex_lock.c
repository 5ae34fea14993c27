/* See futex_lock.h. */
#include "sync/futex_lock.h"

#include <heddle/task.h>

void heddle__futex_lock_contended(atomic_uint *word)
{
	/* Long pauses let the holder take the lock several times while it has the cache line. That is faster than
	 * alternating. */
	for (unsigned pauses = 8; pauses <= 128; pauses *= 2) {
		cpu_relax(pauses);
		if (atomic_load_explicit(word, relaxed) == LOCK_UNLOCKED && futex_try_lock(word))
			return;
	}
	/* Pairs with the release in futex_unlock(). */
	while (atomic_exchange_explicit(word, LOCK_CONTENDED, acquire) != LOCK_UNLOCKED)
		futex_wait(word, LOCK_CONTENDED, HEDDLE_FOREVER);
}
