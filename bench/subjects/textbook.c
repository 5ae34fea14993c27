/* The pool of every textbook: a linked list under one mutex, and one condition variable. */
#include "harness/memory.h"
#include "harness/report.h"
#include "subjects/adapter.h"

#include <pthread.h>
#include <stdlib.h>

struct job {
	struct job *next;
	task_fn *run;
	void *arg;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* Covers the list and `stopping`. */
static pthread_cond_t not_empty = PTHREAD_COND_INITIALIZER;
static struct job *head;
static struct job *tail;
static bool stopping;
static pthread_t *threads;
static unsigned thread_count;

/* Returns NULL once the pool is stopping and empty. */
static struct job *take(void)
{
	struct job *job;

	pthread_mutex_lock(&lock);
	while (!head && !stopping)
		pthread_cond_wait(&not_empty, &lock);
	job = head;
	if (job)
		head = job->next;
	pthread_mutex_unlock(&lock);
	return job;
}

static void *work(void *arg)
{
	for (struct job *job; (job = take()); free(job))
		job->run(job->arg);
	return arg;
}

static bool submit(task_fn *run, void *arg)
{
	struct job *job = malloc(sizeof(*job));

	if (!job)
		fail("out of memory");
	*job = (struct job){.run = run, .arg = arg};
	pthread_mutex_lock(&lock);
	if (head)
		tail->next = job;
	else
		head = job;
	tail = job;
	pthread_mutex_unlock(&lock);
	pthread_cond_signal(&not_empty);
	return true;
}

static void start(const struct subject_setup *setup)
{
	threads = allocate(setup->workers, sizeof(*threads));
	for (; thread_count < setup->workers; thread_count++)
		if (pthread_create(&threads[thread_count], NULL, work, NULL))
			fail("cannot start a thread");
}

static void stop(void)
{
	pthread_mutex_lock(&lock);
	stopping = true;
	pthread_mutex_unlock(&lock);
	pthread_cond_broadcast(&not_empty);
	for (unsigned i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
}

static const char *version(void)
{
	return "mutex and condition variable";
}

const struct subject subject = {.version = version, .start = start, .stop = stop, .submit = submit};
