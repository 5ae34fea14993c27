/*
 * A pool with core 0 and no keep-alive: its worker retires as soon as it finds no work, while two producers submit, and
 * any start of a thread may fail. Once nothing can move, no task is left in the queue.
 *
 * Mirrors: heddle__admit_to_core() publish() heddle__tend() heddle__worker_retire() count_in() add_worker()
 * Mirrors: heddle__start_worker() heddle__staff()
 *
 * Broken 1: a worker does not look at the queue again after giving up its count.
 * Broken 2: a producer does not read the count again after its claim.
 * Broken 3: a producer whose worker fails to start forgets the tasks that others have queued for it.
 */
#define PRODUCERS 2

byte workers = 1; /* In the ctl word. */
byte launched = 1; /* Threads that are about to begin. */
byte claimed, queued;

/* Sets `result` to 1 if it starts a worker, 0 if there is one, and -1 if the thread cannot be had. */
inline add_worker(needed)
{
	if
	:: atomic { workers < needed -> workers++ };
		if
		:: launched++; result = 1
		:: workers--; result = -1
		fi
	:: else -> result = 0
	fi
}

inline staff()
{
	wanted = claimed + queued > 0;
	add_worker(wanted);
	do
	:: result < 0 && !workers ->
		if
		:: atomic { queued -> queued-- }
		:: claimed + queued == 0 -> break
		fi
	:: else -> break
	od;
	skip
}

active [PRODUCERS] proctype producer()
{
	short result;
	bool wanted;

	add_worker(1);
	if
	:: result > 0 -> goto done /* The new worker runs the task first. */
	:: result < 0 && BROKEN != 3 -> staff(); result = -1
	:: else
	fi;
	if
	:: result < 0 && !workers -> goto done /* Refused. */
	:: else
	fi;
	claimed++;
	wanted = BROKEN != 2 && !workers;
	atomic { claimed--; queued++ };
	if
	:: wanted && !workers -> staff()
	:: else
	fi;
done:
	skip
}

/* An old thread can still be leaving when a new one begins. */
active [PRODUCERS + 1] proctype worker()
{
	bool needed;

	do
	:: atomic { launched -> launched-- };
		do
		:: atomic { queued -> queued-- }
		:: !queued && !claimed ->
			workers--;
			needed = BROKEN != 1 && claimed + queued > 0;
			if
			:: atomic { workers < needed -> workers++; needed = false }
			:: else -> needed = false; break
			fi
		od
	od
}

active proctype judge()
{
	timeout -> assert(queued == 0 && claimed == 0 && workers == 0)
}
