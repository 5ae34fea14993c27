/* Sleeping on a 32-bit word, with condition variables. The calls mean what they do in the native build. */
#pragma once

#include "base/compiler.h"

#include <pthread.h>

void heddle__futex_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns);
void heddle__futex_wake(atomic_uint *word, int count);
void heddle__futex_after_fork(void);

#define futex_wait heddle__futex_wait
#define futex_wake heddle__futex_wake
#define futex_after_fork heddle__futex_after_fork

/* Waits on the monotonic clock. Returns false once the deadline has passed. */
bool heddle__condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ns);
