/* Sleeping on a 32-bit word, with condition variables. The calls mean what they do in the native build. */
#pragma once

#include "base/compiler.h"

#include <pthread.h>

void heddle__word_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns);
void heddle__word_wake(atomic_uint *word, int count);
void heddle__word_after_fork(void);

/* Waits on the monotonic clock. Returns false once the deadline has passed. */
bool heddle__condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ns);

static inline bool heddle__spin_until(bool (*ready)(void *context), void *context, int64_t deadline_ns)
{
	(void)deadline_ns;
	return ready(context);
}
