/*
 * Waiting for room in a pool.
 *
 * Waiters stand in line, and room wakes only the first. When it leaves it wakes the next if there is more, so one
 * wake-up is under way at a time however many wait. Threads that are running may overtake the line, which saves most
 * of those wake-ups, but while anyone waits they leave the last free slot alone. So no waiter starves. (In a
 * stealing queue, a thread whose own ring is short may submit regardless; such rings cannot fill the queue.)
 *
 * A waiter takes many microseconds to wake, and if the capacity is small the workers would run dry meanwhile. So then
 * whoever makes the room also queues the waiter's job, and wakes it only to return.
 *
 * `wake_below` is the size of queue below which the first waiter wants waking, or 0 if it does not. The waiter sets it
 * and then looks for room; whoever makes room reads it afterwards. So one of them sees the other.
 */
#pragma once

#include "pool/pool.h"

/* A submission that waits. Only one of these calls is in progress at a time. Each returns true if the wait is over. */
struct submission {
	/* Called on the submitter's thread, while it is first in line. */
	bool (*retry)(struct submission *submission);
	/* Called on any thread, under a lock. It may fail for any reason. */
	bool (*enqueue)(struct submission *submission);
};

/*
 * Waits until one of those calls ends the wait. Returns 0, -EINTR or -ETIMEDOUT; `enqueue` may have succeeded at the
 * last moment even so. The caller holds the pool.
 */
int heddle__await_room(struct heddle_pool *pool, struct submission *submission, int64_t timeout_ns);

void heddle__room_signal(struct heddle_pool *pool);

/* Call after anything that may make room, or end the waits. */
static ALWAYS_INLINE void room_made(struct heddle_pool *pool)
{
	if (unlikely(atomic_load_explicit(&pool->wake_below, seq_cst)))
		heddle__room_signal(pool);
}

static ALWAYS_INLINE bool room_is_awaited(const struct heddle_pool *pool)
{
	return unlikely(atomic_load_explicit(&pool->has_waiters, relaxed));
}

/* For `count` jobs that will not run after all, or workers that have finished theirs. */
static inline void shed_load(struct heddle_pool *pool, size_t count)
{
	if (pool->elastic) {
		const size_t load = atomic_fetch_sub_explicit(&pool->load, count, seq_cst);

		ASSERT(load >= count);
	}
	room_made(pool);
}
