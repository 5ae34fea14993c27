/* One worker's side of idling, the same in both builds. See idle.h. */
#pragma once

#include "sync/backoff.h"

struct idle_state {
	unsigned index;	    /* the worker's; the parked worker with the lowest is woken first */
	unsigned token;	    /* its CPU plus 1 while it is busy; in the reference build, the round that it parked in */
	bool leading;	    /* from heddle__idle_prepare() on: it is the leader, and so also wakes at the due time */
	int64_t since_ns;   /* when it last ran out of work */
	int64_t now_ns;	    /* its latest reading of the clock */
	int64_t brevity_ns; /* a moving average of how much sooner than LONG_GAP_NS its searches have ended */
	struct reservation {
		uint64_t sequence;     /* of the job that it has reserved, or reserved last */
		bool held;	       /* it is waiting for that job, and is not counted as a searcher */
		bool served;	       /* its last search ended with a job, while it had a reservation */
		unsigned char in_step; /* reservations in a row after which it ran only a few jobs */
		struct backoff backoff;
	} reservation;
	struct pacing {
		int countdown, stride; /* jobs until the next look at the queue's depth, and since the last */
		unsigned pauses;
		struct backoff backoff;
		int64_t looked_ns;
	} pacing;
	/* Written by the worker, read by anyone. */
	_Atomic uint64_t parks, wakes, spin_ns;
};

/* How a spinning worker looks for work. */
struct work_probe {
	/* A cheap hint that there is something to do, and an exact look at the queue. */
	bool (*ready)(struct idle_state *state);
	bool (*has_job)(struct idle_state *state);
	/* Gives the sequence number of the next job to leave the queue. Returns false if that may not be reserved. */
	bool (*next_sequence)(struct idle_state *state, uint64_t *sequence);
	/* Tells whether anything but the job with that number needs a worker. */
	bool (*has_more)(struct idle_state *state, uint64_t sequence);
};

enum spin_result {
	SPIN_FOUND,  /* there is something to look at */
	SPIN_TIRED,  /* time to sleep */
	SPIN_PAUSED, /* it must not sleep, but may see to other things before it spins again */
};
