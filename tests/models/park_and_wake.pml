/*
 * Producers queue tasks that never end, as if they waited for each other, while workers search and park. Once nothing
 * can move, every task must have started.
 *
 * Mirrors: publish() heddle__tend() run_queued_job() stop_searching() park() wait_out_gap()
 *
 * Broken 1: a worker sleeps without its last look at the queue.
 * Broken 2: a searcher that finds a task does not pass the search on.
 * Broken 3: a producer reads the counts before its claim.
 * Broken 4: the last look counts only published jobs, so a hole passes for an empty queue.
 */
#define WORKERS 3
#define TASKS 2
#include "idle.inc"

byte head, tail, published;

#define READY (published & (1 << head))
#define QUEUED (BROKEN == 4 -> READY : tail != head)

active [WORKERS] proctype worker()
{
	bool searching, leading, woken;

	do
	:: atomic { READY -> head++ };
		break
	:: else ->
		atomic { searchers = searchers + !searching; searching = true };
		if
		:: READY /* The spin has found something. */
		:: prepare(false);
			if
			:: BROKEN != 1 && QUEUED ->
				finish();
				READY || tail == head
			:: else ->
				!(seats & OWN_SEAT);
				finish()
			fi
		fi
	od;
	if
	:: searching ->
		atomic { searchers--; woken = WANTS_WAKE };
		if
		:: BROKEN != 2 && woken && QUEUED -> wake_one()
		:: else
		fi
	:: else
	fi
}

active [TASKS] proctype producer()
{
	byte position;
	bool needs_tending = false;

	needs_tending = BROKEN == 3 && WANTS_WAKE;
	atomic { position = tail; tail++ };
	needs_tending = (BROKEN == 3 -> needs_tending : WANTS_WAKE);
	atomic { published = published | 1 << position; position = 0 };
	if
	:: needs_tending -> wake_one()
	:: else
	fi
}

active proctype judge()
{
	timeout -> assert(head == TASKS)
}
