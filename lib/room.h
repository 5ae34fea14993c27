/*
 * Waiting for room in a pool.
 *
 * A producer that outruns the pool would be woken for every task that leaves the queue. So one that has only just
 * waited is patient for a while: it is woken once half the queue is free. The other half keeps the workers busy.
 */
#pragma once

#include "base/event.h"
#include "pool.h"

/* Waits until `is_decided` says yes. Returns 0, -EINTR or -ETIMEDOUT. The caller holds the pool. */
int heddle__await_room(struct heddle_pool *pool, bool (*is_decided)(void *context), void *context, int64_t timeout_ns);

void heddle__room_signal(struct heddle_pool *pool);

/* For a worker that has taken a job. Whatever else makes room, or ends the waits, signals the event itself. */
static ALWAYS_INLINE void room_made(struct heddle_pool *pool)
{
	if (unlikely(atomic_load_explicit(&pool->room, seq_cst) & EVENT_WAITERS))
		heddle__room_signal(pool);
}
