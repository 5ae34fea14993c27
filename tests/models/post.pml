/*
 * park_and_wake.pml with posts. The first worker may take one straight from being busy or in place of searching, and may
 * leave it to park or to run a timer that never ends. Once nothing can move, every task must have started.
 *
 * Mirrors: heddle__idle_begin_search() heddle__idle_try_post() idle_leave_post() heddle__idle_end_search()
 * Mirrors: idle_lacks_searcher() heddle__idle_wake_soon()
 *
 * Broken 1: a searcher that takes a post does not look for later jobs.
 * Broken 2: a worker that leaves its post does not take it down.
 * Broken 3: a post is taken to cover every job.
 * Broken 4: a worker goes from its post to a timer without searching again.
 */
#define WORKERS 3
#define TASKS 2
#include "idle.inc"

byte head, tail, published, post;
bool begun; /* the third worker has parked */

#define READY (published & (1 << head))
#define COVERS(place) (post > (BROKEN == 3 -> 0 : place))

inline take_post()
{
	place = head;
	atomic { post = place + 1; held = true }
}

inline leave_post()
{
	if
	:: atomic { held -> held = false; searchers++ };
		post = (BROKEN == 2 -> post : 0)
	:: else
	fi
}

active [WORKERS] proctype worker()
{
	bool held, leading, woken;
	byte place;

	if
	:: _pid == 0 && begun -> take_post()
	:: _pid < 2 && begun -> searchers++
	:: atomic { _pid == 2 -> seats = seats | OWN_SEAT; parked++; begun = true };
		goto asleep
	fi;
	do
	:: atomic { READY -> head++ };
		break
	:: _pid == 0 -> /* a timer */
		if
		:: BROKEN == 4 && held
		:: else -> leave_post()
		fi;
		break
	:: atomic { held && place != head -> place = 0 };
		take_post()
	:: !held && _pid == 0 ->
		take_post();
		searchers--;
		if
		:: BROKEN != 1 && tail > place + 1 -> leave_post()
		:: else
		fi
	:: leave_post();
		place = 0;
		prepare(false);
		if
		:: tail != head ->
			finish();
			READY || tail == head
		:: else ->
asleep:
			!(seats & OWN_SEAT);
			finish()
		fi
	od;
	place = 0;
	if
	:: !held ->
		atomic { searchers--; woken = WANTS_WAKE };
		if
		:: woken && tail != head -> wake_one()
		:: else
		fi
	:: else
	fi
}

inline lacks_searcher()
{
	lacks = WANTS_WAKE;
	lacks = lacks && !COVERS(position)
}

active [TASKS] proctype producer()
{
	byte position;
	bool lacks;

	atomic { begun -> position = tail; tail++ };
	lacks_searcher();
	published = published | 1 << position;
	if
	:: lacks ->
		position = tail - 1;
		lacks_searcher()
	:: else
	fi;
	position = 0;
	if
	:: lacks -> wake_one()
	:: else
	fi
}

active proctype judge()
{
	timeout -> assert(head == TASKS)
}
