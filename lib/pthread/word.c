/* Words share a table of condition variables by address, so a wake never touches the word itself. */
#include "word.h"

#include "base/cancellation.h"
#include "base/clock.h"

#include <string.h>

#define BERTHS 256

/* Zero is the static initialiser of both types in every Linux C library. */
static struct berth {
	CACHE_ALIGNED pthread_mutex_t mutex;
	pthread_cond_t condition;
} berths[BERTHS];

static struct berth *berth_of(const atomic_uint *word)
{
	return &berths[((uint64_t)(uintptr_t)word * UINT64_C(0x9e3779b97f4a7c15) >> 32) % BERTHS];
}

bool heddle__condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ns)
{
	DEFER_CANCELLATION;
	struct timespec time;

	if (deadline_ns == HEDDLE_FOREVER)
		return !pthread_cond_wait(condition, mutex);
	return !pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, kernel_deadline(deadline_ns, &time));
}

void heddle__word_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns)
{
	struct berth *const berth = berth_of(word);

	pthread_mutex_lock(&berth->mutex);
	if (atomic_load_explicit(word, relaxed) == expected)
		heddle__condition_wait(&berth->condition, &berth->mutex, deadline_ns);
	pthread_mutex_unlock(&berth->mutex);
}

void heddle__word_wake(atomic_uint *word, int count)
{
	struct berth *const berth = berth_of(word);

	(void)count;
	/* A waiter that has read the old value is inside its wait by the time the mutex is free. */
	pthread_mutex_lock(&berth->mutex);
	pthread_mutex_unlock(&berth->mutex);
	pthread_cond_broadcast(&berth->condition);
}

void heddle__word_after_fork(void)
{
	memset(berths, 0, sizeof(berths));
}
