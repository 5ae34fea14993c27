/* Who is calling: which generation of the process, and which of its threads. */
#pragma once

#include "base/compiler.h"

/* Grows by one in the child of each fork. An object that remembers another value belongs to a parent. */
extern uint16_t heddle__generation __attribute__((visibility("hidden")));

extern THREAD_LOCAL unsigned heddle__thread_number;

/* Starts counting forks. Returns 0 or -ENOMEM. */
int heddle__watch_forks(void);

unsigned heddle__number_thread(void);

/* Consecutive over the threads that ask, so that it spreads them evenly over stripes and shards. */
static inline unsigned thread_number(void)
{
	return likely(heddle__thread_number) ? heddle__thread_number : heddle__number_thread();
}
