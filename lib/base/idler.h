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
	struct pace {
		unsigned countdown, stride; /* jobs until the next look at the queue's depth, and since the last */
		unsigned pauses;
		struct patience patience;
		int64_t looked_ns;
		bool streaming; /* the last look found jobs far ahead */
	} pace;
	/* Written by the thread, read by anyone. */
	_Atomic uint64_t parks, wakes, spin_ns;
};

enum spin_result {
	SPIN_FOUND,  /* there is something to look at */
	SPIN_TIRED,  /* time to sleep */
	SPIN_PAUSED, /* it must not sleep, but may see to other things before it spins again */
};
