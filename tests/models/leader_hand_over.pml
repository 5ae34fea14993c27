/*
 * Two timers, due at 1 and 2, are scheduled in either order. Their tasks never end, so the leader that takes one needs
 * a successor. Time passes at any moment. Whenever nothing else can move, every due timer must have started.
 *
 * Mirrors: heddle__shard_publish() heddle__timers_hurry() bring_forward() heddle__timers_take() refresh_due()
 * Mirrors: heddle__idle_due_sooner() heddle__alarm_set() heddle__idle_sleep() stop_searching() park()
 *
 * Broken 1: a leader that takes a timer wakes no successor.
 * Broken 2: reading the due time and arming for it are not one step, so a stale arm overwrites a newer.
 * Broken 3: a taker that puts the due time back does not read the shard again.
 * Broken 4: the last look ignores timers that have no leader.
 */
#define WORKERS 2
#define FOREVER 3
#include "idle.inc"

byte now;
byte waiting; /* Bit n is the timer that is due at n + 1. */
byte due = FOREVER, armed = FOREVER;
bool taking, arming;

#define FIRST (waiting & 1 -> 1 : (waiting -> 2 : FOREVER))
#define LACKS_LEADER(result) result = due != FOREVER; result = result && leader == NONE

inline alarm_set()
{
	atomic { !arming || BROKEN == 2 -> arming = true };
	time = due;
	atomic { armed = time; time = 0; arming = false }
}

inline bring_forward(result)
{
	atomic { result = time < due; due = (result -> time : due); time = 0 }
}

inline due_sooner_if(condition)
{
	if
	:: atomic { condition && leader != NONE -> condition = false }; alarm_set()
	:: atomic { condition && leader == NONE -> condition = false }; wake_one()
	:: else
	fi
}

inline take()
{
	atomic { !taking -> taking = true; taken = FIRST <= now; waiting = (taken -> waiting & (waiting - 1) : waiting) };
	time = FIRST;
	if
	:: time > due ->
		due = time;
		time = (BROKEN == 3 -> time : FIRST)
	:: else
	fi;
	atomic { bring_forward(flag); taking = false };
	due_sooner_if(flag)
}

active [WORKERS] proctype worker()
{
	bool searching, leading, woken, taken, flag;
	byte time;

	do
	:: taken -> break
	:: !taken && due <= now -> take()
	:: else ->
		atomic { searchers = searchers + !searching; searching = true };
		prepare(due != FOREVER);
		LACKS_LEADER(flag);
		if
		:: atomic { flag && BROKEN != 4 -> flag = false }
		:: atomic { else -> flag = false };
			if
			:: leading ->
				alarm_set();
				atomic { kicked || armed <= now -> kicked = false }
			:: else -> !(seats & OWN_SEAT)
			fi
		fi;
		finish()
	od;
	atomic { searchers = searchers - searching; woken = searching && WANTS_WAKE };
	LACKS_LEADER(flag);
	if
	:: woken && flag && BROKEN != 1 -> wake_one()
	:: else
	fi
}

active proctype scheduler()
{
	bool sooner;
	byte time, left = 3;

	do
	:: left ->
		if
		:: atomic { left & 1 -> left = left & 2; waiting = waiting | 1 }
		:: atomic { left & 2 -> left = left & 1; waiting = waiting | 2 }
		fi;
		if
		:: FIRST < due ->
			time = FIRST;
			bring_forward(sooner);
			due_sooner_if(sooner)
		:: else
		fi
	:: else -> break
	od
}

active proctype clock()
{
	do
	:: atomic { now < 2 -> now++ }
	:: break
	od;
	timeout -> assert(FIRST > now)
}
