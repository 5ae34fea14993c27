/* One thread's side of idling, the same under both builds. */
#pragma once

#include "base/compiler.h"
#include "base/patience.h"

struct idler {
	unsigned seat;	  /* below HEDDLE_MAX_WORKERS + 1024; the lowest sleeper is woken first */
	unsigned ticket;  /* the idle primitive's */
	bool leading;	  /* between idle_prepare() and idle_finish(): it sleeps until the alarm too */
	int64_t since_ns; /* when it last ran out of work */
	int64_t now_ns;	  /* its latest reading of the clock */
	struct post {
		uint64_t place;
		bool held;	       /* it looks for work, and is not counted as a searcher */
		bool served;	       /* its last search ended at a post, with a job */
		unsigned char in_step; /* posts in a row that a few jobs followed */
		struct patience patience;
	} post;
	struct pace {
		int countdown, stride; /* jobs until the next look at the queue's depth, and since the last */
		unsigned pauses;
		struct patience patience;
		int64_t looked_ns;
		bool streaming; /* the last look found jobs far ahead */
	} pace;
	/* Written by the thread, read by anyone. */
	_Atomic uint64_t parks, wakes, spin_ns;
};

/* How a spinner looks at the pool that it knows nothing of. */
struct lookout {
	bool (*ready)(struct idler *idler);
	/* Gives the place of the next job to leave the queue. Returns false if the worker may not take a post. */
	bool (*next_place)(struct idler *idler, uint64_t *place);
	/* Tells whether anything but the job at `place` needs a worker. */
	bool (*has_more)(struct idler *idler, uint64_t place);
};

enum spin_result {
	SPIN_FOUND,  /* there is something to look at */
	SPIN_TIRED,  /* time to sleep */
	SPIN_PAUSED, /* it must not sleep, but may see to other things before it spins again */
};
