/*
 * A worker, two cancellers and a waiter meet on one queued future. It ends once, with an outcome that agrees with what
 * each was told; `done` never overlaps the body; the pool outlasts the callbacks; and the waiter wakes.
 *
 * Mirrors: heddle__future_run_held() future_claim() future_conclude() heddle__future_let_go() heddle_future_cancel()
 * Mirrors: announce() heddle__await() event_prepare()
 *
 * Broken 1: the worker's claim is a load and then a store.
 * Broken 2: the worker lets go of a future that is being cancelled without holding the pool for its canceller.
 * Broken 3: the ender reads the waiters' bit before it announces the end.
 * Broken 4: a cancel ends a running future at once.
 */
#define WAITERS 1
#define STARTED 2
#define ENDING 4
#define ENDED 8
#define CANCELLED 16
#define HOLDS_POOL 128

byte state;
bool ended_as_cancelled, running, asleep, waiter_returned;
byte runs, dones, cancels, cancels_in_progress;
byte holds = 1; /* The job, and then the worker that has it. The pool may be freed at 0. */

inline end_future(as_cancelled)
{
	assert(holds > 0 && !running);
	atomic { dones++; ended_as_cancelled = as_cancelled };
	seen = state & WAITERS;
	atomic { seen = (BROKEN == 3 -> state & ~WAITERS | seen : state); state = state | ENDED };
	asleep = asleep && !(seen & WAITERS);
	holds = holds - ((seen & HOLDS_POOL) != 0)
}

active proctype worker()
{
	byte seen;
	bool claimed;

	claimed = !(state & (STARTED | ENDING));
	atomic {
		claimed = claimed && (BROKEN == 1 || !(state & (STARTED | ENDING)));
		state = state | (claimed -> STARTED : 0)
	};
	if
	:: claimed ->
		atomic { running = true; runs++ };
		running = false;
		atomic { claimed = (state & CANCELLED) != 0; state = state | ENDING };
		end_future(claimed)
	:: !claimed && !(state & ENDED) && BROKEN != 2 ->
		holds++;
		atomic { seen = state; state = state | (state & ENDED -> 0 : HOLDS_POOL) };
		holds = holds - ((seen & ENDED) != 0)
	:: else
	fi;
	holds--
}

active [2] proctype canceller()
{
	byte seen;

	atomic {
		seen = (BROKEN == 4 -> state & ~STARTED : state);
		state = state | (seen & ENDING -> 0 : CANCELLED | (seen & STARTED -> 0 : ENDING))
	};
	if
	:: seen & ENDING
	:: (seen & (STARTED | ENDING)) == STARTED -> cancels_in_progress++
	:: else -> cancels++; end_future(true)
	fi
}

active proctype waiter()
{
	byte seen;

	do
	:: atomic { state = state | WAITERS; seen = state };
		if
		:: state & ENDED -> break
		:: else
		fi;
		asleep = state == seen;
		!asleep
	od;
	assert(dones == 1 && !running);
	waiter_returned = true
}

active proctype judge()
{
	timeout -> assert(dones == 1 && runs + cancels == 1 && waiter_returned && holds == 0 &&
			  ended_as_cancelled == (cancels + cancels_in_progress > 0))
}
