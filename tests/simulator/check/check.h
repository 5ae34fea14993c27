/*
 * The model that looks for bugs. schedule.c chooses the interleaving, ordering.c what each atomic load returns and what
 * happens before what, and races.c judges the accesses by that.
 */
#pragma once

#include "machine/runtime.h"

/* schedule.c */

/* Whether loads may be stale in this run. */
extern bool weak_memory;

/* Draws this run's kind of schedule. */
void schedule_start(void);
/* Counts a step of any kind, and reports a livelock after too many. */
void schedule_count(void);

/* ordering.c */

/* Whether each atomic operation is printed. */
extern bool tracing;

/* An event's thread, and its epoch: one more than the number of releases that the thread had made. */
struct event {
	uint32_t thread, epoch;
};

struct event event_now(void);
/* Whether it happens before what the running thread does next. */
bool event_is_past(struct event event);

/* races.c */

void races_note_atomic(struct atom atom, bool writes);
/* Where the atom's stores are kept. A plain write empties the slot. */
struct history **races_history_slot(struct atom atom);
