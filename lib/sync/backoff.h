/* Exponential backoff: from a short wait that keeps failing, a contended word, and a thread that is slow to take its
 * next step. */
#pragma once

#include "os/cancellation.h"
#include "os/clock.h"

#define BACKOFF_MAX_MISSES 10

/*
 * Decides whether an optional short wait, such as a spin, is worth trying. Each try that fails doubles the number of
 * chances that are skipped before the next, and each success halves it. So a wait that never pays is soon tried only
 * once in a thousand chances. Zero is the initial state.
 */
struct backoff {
	unsigned short misses, skips;
};

static inline bool backoff_allows(struct backoff *backoff)
{
	if (!backoff->skips)
		return true;
	backoff->skips--;
	return false;
}

static inline void backoff_learn(struct backoff *backoff, bool paid)
{
	if (paid) {
		backoff->misses -= backoff->misses > 0;
	} else {
		backoff->skips = (unsigned short)((1U << backoff->misses) - 1);
		backoff->misses += backoff->misses < BACKOFF_MAX_MISSES;
	}
}

/*
 * One thread's recent collisions on one kind of word. Zero is the initial state.
 *
 * A word's cache line serves one CPU at a time, so threads that retry a compare-and-swap at once only slow the winner.
 * Each waits instead, for a random time within a window. The window doubles while collisions follow each other closely,
 * until so few threads are trying that most succeed, and it shrinks again as collisions become rare.
 */
struct contention {
	int64_t window_ns;
	int64_t last_ns; /* when its last wait ended */
};

/* `again` says that this same operation has collided before. */
void heddle__backoff_collision(struct contention *contention, bool again);

/*
 * Waits a little for a thread that is between two steps of an operation. That takes nanoseconds unless the thread has
 * lost its CPU, so later rounds sleep, for up to a millisecond.
 */
static inline void backoff_wait(unsigned round)
{
	struct timespec time;

	if (round < 4) {
		cpu_relax(4U << round);
		return;
	}

	DEFER_CANCELLATION;

	nanosleep(to_timespec(round < 10 ? (16 * MICROSECOND) << (round - 4) : MILLISECOND, &time), NULL);
}
