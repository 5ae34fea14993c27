/* When a worker retires: at a stop, when it is above max, or when it has idled for the keep-alive. */
#pragma once

#include "pool/pool.h"

/* The `dismiss` and `idle` of struct scheduler_owner. */
bool heddle__dismiss_if_surplus(struct worker *worker);
int64_t heddle__retire_if_idle(struct worker *worker, int64_t since_ns, int64_t now_ns);

/*
 * Tells whether a thread that has just taken the last task out of a part of the source must call
 * heddle__notice_empty_source(). Ask under the lock that the source's `any` takes.
 */
static inline bool pool_awaits_empty_source(const struct heddle_pool *pool)
{
	return atomic_load_explicit(&pool->awaits_source, relaxed);
}

/* Wakes a worker that stays only for the source, if that is now empty. For a worker or a holder. */
void heddle__notice_empty_source(struct heddle_pool *pool);
