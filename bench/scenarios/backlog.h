/* Building a backlog of numbered tasks in Heddle's pool, and accounting for each of them afterwards. */
#pragma once

#include "harness/ledger.h"

#include <heddle.h>
#include <stdint.h>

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

/* A `done` callback that enters a task in the ledger if it ended without running. */
void enter_if_unrun(void *id, enum heddle_outcome outcome, int status);
