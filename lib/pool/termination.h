/* Holds, and the termination that they put off. See pool.h for the states. */
#pragma once

#include "pool/pool.h"

/* The pool must be unable to terminate just now, or be safe from destruction in some other way. */
static inline struct heddle_pool *pool_hold(struct heddle_pool *pool)
{
	atomic_fetch_add_explicit(&pool->ctl, CTL_HOLD, seq_cst);
	return pool;
}

/* Drops a hold, and terminates the pool if that was all it waited for. It is the caller's last touch. */
void heddle__pool_unhold(struct heddle_pool *pool);

/* For ON_EXIT. */
static inline void pool_unhold(struct heddle_pool **pool)
{
	heddle__pool_unhold(*pool);
}

/* Notices that a shut-down pool has drained, and tells its workers. For a worker or a holder. */
void heddle__pool_check_drained(struct heddle_pool *pool);

/* Moves the pool on to `state`, unless it is there or beyond. */
void heddle__pool_advance(struct heddle_pool *pool, enum heddle_state state);
