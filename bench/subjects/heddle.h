/* For the scenarios that call Heddle directly. */
#pragma once

#include "harness/harness.h"

#include <errno.h>

/* The pool that start_subject() made. */
extern struct heddle_pool *pool;

/* Tells whether a submitting call took its task, and fails on any error but a full pool. */
static inline bool taken(int result)
{
	return result != -EAGAIN && must(result, "submitting") == 0;
}

/* Task `id` with the empty body. */
static inline struct heddle_task numbered_task(uint64_t id)
{
	return (struct heddle_task){.run = empty_task, .arg = (void *)(uintptr_t)id};
}

/* Holds every core worker of `pool` inside a task, so that submissions stay queued until release_workers(). */
void hold_workers(void);
void release_workers(void);
/* Submits the empty tasks 0 to count - 1, for which the queue must have room. */
void enqueue(uint64_t count);
/* Releases the workers, waits for `count` tasks, and settles the ledger. */
void drain(uint64_t count);

/* Settings that several files of scenarios use. */
void use_priorities(struct heddle_config *config);
void sample_nothing(struct heddle_config *config);
void sample_everything(struct heddle_config *config);

/* A `done` callback that enters a task in the ledger if it ended without running. */
void enter_if_unrun(void *id, enum heddle_outcome outcome, int status);
