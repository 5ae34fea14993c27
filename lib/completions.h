/*
 * A completion queue is a lock-free stack of ended futures, linked through themselves, so a push cannot fail. A taker
 * empties the stack in one step and reverses it.
 *
 * The bottom of the stack says whether takers need telling. One that finds nothing more arms the queue, and only the
 * push that finds it armed signals, which merges wake-ups. The eventfd counts those signals, as a semaphore, and takers
 * read one back each time they arm again. So it is readable while completions wait, with no window to lose one in.
 */
#pragma once

#include "future.h"

struct heddle_completions {
	uint16_t generation; /* constant */
	int fd;		     /* constant; -1 in the library's own queues */
	CACHE_ALIGNED _Atomic(struct link *) top;
	atomic_uint event;
	/* The owner's, one for each future that is tied and not yet taken, and one for each signal that is owed. */
	CACHE_ALIGNED atomic_size_t references;
	atomic_bool spins; /* as the pool of the future that was tied last */
	struct lock lock;
	bool polled;	      /* under the lock: the descriptor has been asked for */
	unsigned signals;     /* under the lock: written to the descriptor or about to be, and not read back */
	struct link *waiting; /* under the lock: off the stack, oldest first */
	struct link *watches; /* under the lock: the echoes that are tied and not yet taken */
};

/* A signal that a pusher has yet to give. It has a reference to the queue, which is NULL if nothing is owed. */
struct owed_signal {
	struct heddle_completions *completions;
	bool polled;
};

/*
 * A thread that ends futures in runs points this at a place for one signal, and gives that after each run. A taker that
 * is woken for the first of a run would take the thread's CPU, if they share one, and come back for each of the others.
 */
extern THREAD_LOCAL struct owed_signal *heddle__held_signal;

void heddle__completions_signal(struct owed_signal *owed);

static inline int completions_check(const struct heddle_completions *completions)
{
	if (!completions)
		return -EINVAL;
	return generation_inherited(completions->generation) ? -ECHILD : 0;
}

static inline void completions_note_pool(struct heddle_completions *completions, const struct heddle_future *future)
{
	atomic_store_explicit(&completions->spins, (future_state(future) & FUTURE_SPINS) && future->kind < FUTURE_TIMER,
			      relaxed);
}

/* Ties a future that no other thread knows yet, and that has a reference for the queue. Its tag is its argument. */
static inline void completions_tie(struct heddle_completions *completions, struct heddle_future *future)
{
	atomic_fetch_add_explicit(&completions->references, 1, relaxed);
	completions_note_pool(completions, future);
	future->completions = completions;
}

/* Makes a queue with no descriptor. Returns NULL when out of memory. */
struct heddle_completions *heddle__completions_new(void);

void heddle__completions_put(struct heddle_completions *completions, size_t references);
void heddle__completions_push(struct heddle_completions *completions, struct heddle_future *future);

/* Makes a tied echo, for heddle__future_follow() or heddle__completions_forget(). Returns NULL when out of memory. */
struct heddle_future *heddle__completions_echo(struct heddle_completions *completions, void *tag);
void heddle__completions_forget(struct heddle_future *echo);

/* Returns how many it took, -ETIMEDOUT or -EINTR. */
int heddle__completions_await(struct heddle_completions *completions, struct heddle_completion *taken, int max,
			      int64_t deadline_ns);
