/* See room.h. */
#include "room.h"

#include "interrupt.h"

#define PATIENCE_NS (5 * MILLISECOND)
#define JUST_NOW_NS (200 * MICROSECOND)

/* A waiter is counted before it looks for room, so either it sees the room or this sees it. */
void heddle__room_signal(struct heddle_pool *pool)
{
	if (atomic_load_explicit(&pool->eager_for_room, seq_cst) ||
	    queue_size(&pool->queue) <= pool->config.capacity / 2)
		event_kick(&pool->room);
}

static void stop_being_eager(struct heddle_pool **pool)
{
	atomic_fetch_sub_explicit(&(*pool)->eager_for_room, 1, relaxed);
}

static int await_eagerly(struct heddle_pool *pool, bool (*is_decided)(void *context), void *context,
			 int64_t deadline_ns)
{
	struct heddle_pool *counted ON_EXIT(stop_being_eager) = pool;

	atomic_fetch_add_explicit(&counted->eager_for_room, 1, seq_cst);
	return heddle__await(&pool->room, is_decided, context, deadline_ns, 0);
}

int heddle__await_room(struct heddle_pool *pool, bool (*is_decided)(void *context), void *context, int64_t timeout_ns)
{
	static THREAD_LOCAL int64_t last_wait_ended_ns;
	const int64_t now_ns = clock_now();
	int error = -ETIMEDOUT;

	if (now_ns - last_wait_ended_ns < JUST_NOW_NS)
		error = heddle__await(&pool->room, is_decided, context, now_ns + min_i64(PATIENCE_NS, timeout_ns / 2),
				      0);
	if (error == -ETIMEDOUT)
		error = await_eagerly(pool, is_decided, context, time_after(now_ns, timeout_ns));
	if (!error)
		last_wait_ended_ns = clock_now();
	return error;
}
