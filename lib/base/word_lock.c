/* The slow half of the word lock. */
#include "base/word_lock.h"

#include <heddle/task.h>

void heddle__word_lock_contended(atomic_uint *word)
{
	/* Long pauses let the holder make several passes while it has the line, which beats taking turns. */
	for (unsigned pauses = 8; pauses <= 128; pauses *= 2) {
		cpu_relax(pauses);
		if (atomic_load_explicit(word, relaxed) == WORD_UNLOCKED && word_try_lock(word))
			return;
	}
	/* Pairs with the release in word_unlock(). */
	while (atomic_exchange_explicit(word, WORD_CONTENDED, acquire) != WORD_UNLOCKED)
		heddle__word_wait(word, WORD_CONTENDED, HEDDLE_FOREVER);
}
