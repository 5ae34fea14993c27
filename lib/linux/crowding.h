/* Whether a worker has a CPU to itself to spin on. A spinner that shares one delays the tasks that it waits for. */
#pragma once

#include "base/compiler.h"

/* All hints, shared by a pool's workers without a lock. */
struct crowding {
	atomic_int submitter_cpu;  /* of the last thread outside the pool that woke a worker; -1 at first */
	_Atomic int64_t moved_ns;  /* when a worker last left that CPU */
	_Atomic int64_t barred_ns; /* no spinning before then, because a spinner was preempted */
	_Atomic int64_t bar_ns;	   /* the length of that bar */
};

void heddle__crowding_note_submitter(struct crowding *crowding);

/* May move the calling thread to another CPU, to make the answer yes. */
bool heddle__crowding_allows_spin(struct crowding *crowding, int64_t now_ns);

/* A spinner's clock has leapt. */
void heddle__crowding_note_stall(struct crowding *crowding, int64_t now_ns);
