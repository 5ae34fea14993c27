/*
 * What an executor provides in order to be measured.
 *
 * A runner is the scenarios linked with one adapter, which defines `subject`. A process makes one measurement, so an
 * adapter keeps its executor in static variables. A scenario that needs a call left NULL is not run on that subject.
 */
#pragma once

#ifdef __cplusplus
/* As in C, an adapter names only the calls that it has. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
extern "C" {
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct heddle_config;

typedef int task_fn(void *arg);

struct subject_setup {
	unsigned workers;
	size_t capacity;   /* If not 0, the queue holds exactly this many tasks, and they come by submit_wait(). */
	size_t timers;	   /* The slots that schedule() uses. */
	bool equal_delays; /* All timers have the same delay. */
	void (*configure)(struct heddle_config *config);
};

struct subject {
	const char *(*version)(void);
	void (*start)(const struct subject_setup *setup);
	/* Called when no task is left and no timer waits. */
	void (*stop)(void);
	/* Returns false when the queue is full. */
	bool (*submit)(task_fn *run, void *arg);
	/* Only the thread that called start() may submit. */
	bool single_producer;
	/* Submits a task and waits for it, where the executor has a way of its own. */
	void (*call)(task_fn *run, void *arg);
	/* Arms the timer of an empty slot. A slot is used by one thread at a time. */
	void (*schedule)(size_t slot, task_fn *run, void *arg, int64_t delay_ns);
	/* Empties a slot, whether or not its timer has fired. */
	void (*cancel)(size_t slot);
	/* From an event loop on this thread, runs tasks 0 to count - 1, `depth` at a time, and collects each. */
	void (*offload)(task_fn *run, uint64_t count, unsigned depth);
	/* Like submit(), but it sleeps while the queue is full, and so always returns true. */
	bool (*submit_wait)(task_fn *run, void *arg);
};

/* Each adapter in this folder defines it, so this header has no source file of its own. */
extern const struct subject subject;

#ifdef __cplusplus
}
#endif
