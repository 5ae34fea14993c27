/*
 * A completion queue is a lock-free stack of ended futures, linked through themselves, so a push cannot fail. A taker
 * empties the stack in one step and reverses it.
 *
 * The bottom of the stack says whether takers need telling. One that finds nothing more arms the queue, and only the
 * push that finds it armed signals, which merges wake-ups. The eventfd counts those signals, as a semaphore, and takers
 * read one back each time they arm again. So it is readable while completions wait, with no window to lose one in.
 */
#pragma once

#include "sync/lock.h"
#include "task/future.h"

#include <heddle/completions.h>

struct heddle_completions {
	struct future_sink sink; /* constant */
	uint16_t generation;	 /* constant */
	int fd;			 /* constant; -1 in the library's own queues */
	CACHE_ALIGNED struct stack ended;
	atomic_uint event;
	/*
	 * The owner's, and one for each future that is tied and not yet taken. Arming adds one, which passes to the
	 * pusher that has to signal: once its future is on the stack, that can be taken and the queue destroyed.
	 */
	CACHE_ALIGNED atomic_size_t references;
	atomic_bool spins; /* takers may spin, if waiters for the future that was tied last may */
	struct lock lock;
	bool polled;	      /* under the lock: the descriptor has been asked for */
	unsigned signals;     /* under the lock: written to the descriptor or about to be, and not read back */
	struct link *waiting; /* under the lock: off the stack, oldest first */
	struct link *relays;  /* under the lock: those that are tied and not yet taken */
};

/* A signal that a pusher has yet to give. It has a reference to the queue, which is NULL if nothing is owed. */
struct owed_signal {
	struct heddle_completions *completions;
	bool polled;
};

/*
 * A thread that ends many futures in a row points this at storage for one signal, and gives that afterwards. A taker
 * that is woken for the first would take the thread's CPU, if they share one, and come back for each of the others.
 */
extern THREAD_LOCAL struct owed_signal *heddle__held_signal;

void heddle__completions_signal(struct owed_signal *owed);

static inline int completions_check(const struct heddle_completions *completions)
{
	if (!completions)
		return -EINVAL;
	return generation_inherited(completions->generation) ? -ECHILD : 0;
}

static inline void completions_spin_as_for(struct heddle_completions *completions, const struct heddle_future *future)
{
	atomic_store_explicit(&completions->spins, future_state(future) & FUTURE_SPINS, relaxed);
}

/* Ties a future that no other thread knows yet, and gives it a reference for the queue. Its tag is its argument. */
static inline void completions_tie(struct heddle_completions *completions, struct heddle_future *future)
{
	ASSERT(future->kind <= FUTURE_RELAY && !future->sink);
	atomic_fetch_add_explicit(&completions->references, 1, relaxed);
	completions_spin_as_for(completions, future);
	atomic_init(&future->references, atomic_load_explicit(&future->references, relaxed) + 1);
	future->sink = &completions->sink;
}

/* Undoes completions_tie() for a future that was freed without ending. */
void heddle__completions_untie(struct heddle_completions *completions);

/* Makes a queue with no descriptor. Returns NULL when out of memory. */
struct heddle_completions *heddle__completions_new(void);

/* Makes a tied relay, for heddle__future_follow() or heddle__completions_forget(). Returns NULL when out of memory. */
struct heddle_future *heddle__completions_relay(struct heddle_completions *completions, void *tag);
void heddle__completions_forget(struct heddle_completions *completions, struct heddle_future *relay);

/* Returns how many it took, -ETIMEDOUT or -EINTR. */
int heddle__completions_await(struct heddle_completions *completions, struct heddle_completion *taken, int max,
			      int64_t deadline_ns);
