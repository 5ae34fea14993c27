/* Counts forks and numbers threads. */
#include "base/process.h"

#include "word.h"

#include <pthread.h>

uint16_t heddle__generation;
THREAD_LOCAL unsigned heddle__thread_number;

static pthread_once_t watch_once = PTHREAD_ONCE_INIT;
static int watch_error;

static void enter_child(void)
{
	heddle__generation++;
	heddle__word_after_fork();
}

static void watch(void)
{
	watch_error = -pthread_atfork(NULL, NULL, enter_child);
}

int heddle__watch_forks(void)
{
	pthread_once(&watch_once, watch);
	return watch_error;
}

unsigned heddle__number_thread(void)
{
	static atomic_uint last;

	return heddle__thread_number = atomic_fetch_add_explicit(&last, 1, relaxed) + 1;
}
