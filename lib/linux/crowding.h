/* Whether a worker has a CPU to itself to spin on. A spinner that shares one delays the tasks that it waits for. */
#pragma once

#include "base/compiler.h"

#define CROWDING_CPUS 256

/* Losing the CPU for this long, twice in a short time, bars spinning. */
#define LONG_STALL_NS INT64_C(500000)

/* All hints, shared by a pool's workers without a lock. */
struct crowding {
	atomic_int submitter_cpu;	   /* of the last thread outside the pool that woke a worker; -1 at first */
	_Atomic int64_t barred_ns;	   /* no spinning before then, because a spinner was preempted */
	_Atomic int64_t bar_ns;		   /* the length of that bar */
	_Atomic int64_t gave_up_ns;	   /* when a spin ended in vain, if no task has come since; or 0 */
	atomic_uint suspicion;		   /* that spinning holds tasks up */
	atomic_ushort busy[CROWDING_CPUS]; /* by CPU number, which wraps: the workers that began their tasks there */
};

void heddle__crowding_note_submitter(struct crowding *crowding);

/* Counts the calling worker as busy on its CPU. Returns what crowding_note_free() needs, which is never 0. */
unsigned heddle__crowding_note_busy(struct crowding *crowding);

static inline void crowding_note_free(struct crowding *crowding, unsigned ticket)
{
	atomic_fetch_sub_explicit(&crowding->busy[ticket - 1], 1, relaxed);
}

/* On the calling thread's CPU. */
bool heddle__crowding_has_busy_worker(const struct crowding *crowding);

/* False during a bar, and on the submitter's CPU. */
bool heddle__crowding_allows_spin(const struct crowding *crowding, int64_t now_ns);

static inline void crowding_note_vain_spin(struct crowding *crowding, int64_t now_ns)
{
	atomic_store_explicit(&crowding->gave_up_ns, now_ns, relaxed);
}

/* Call when a search finds a task. */
void heddle__crowding_note_arrival(struct crowding *crowding, int64_t now_ns);

/* A spinner's clock has leapt by `stall_ns`. */
void heddle__crowding_note_stall(struct crowding *crowding, int64_t now_ns, int64_t stall_ns);
