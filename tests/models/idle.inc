/*
 * The idle protocol of lib/linux/idle.c, for the models that park workers. Each statement is one atomic operation of
 * the C. The including model defines WORKERS, 2 or 3, and the workers are its first processes.
 *
 * Mirrors: heddle__idle_wake_one() rouse() rouse_leader() heddle__idle_prepare() heddle__idle_finish()
 */
#define NONE 0
#define ASLEEP 1
#define WOKEN 2

byte searchers;
short parked;
byte seats;
byte leader = NONE;
bool kicked;

#define WANTS_WAKE (searchers == 0 && parked != 0)
#define OWN_SEAT (1 << _pid)

inline wake_one()
{
	do
	:: atomic { WANTS_WAKE -> searchers++ };
		if
		:: atomic { seats -> seats = seats & (seats - 1) };
			parked--;
			break
		:: else
		fi;
		if
		:: atomic { leader == ASLEEP -> leader = WOKEN };
			parked--;
			kicked = true;
			break
		:: else
		fi;
		searchers--;
		if
		:: seats
		:: else ->
			if
			:: leader == ASLEEP
			:: else -> break
			fi
		fi
	:: else -> break
	od;
	skip
}

inline prepare(timers_wait)
{
	leading = timers_wait;
	if
	:: atomic { leading && leader == NONE -> leader = ASLEEP }
	:: else -> leading = false;
		seats = seats | OWN_SEAT
	fi;
	atomic { parked++; searchers-- }
}

inline finish()
{
	atomic {
		woken = (leading -> leader == WOKEN : !(seats & OWN_SEAT));
		leader = (leading -> NONE : leader);
		seats = seats & ~OWN_SEAT;
		leading = false
	};
	atomic {
		parked = parked - !woken;
		searchers = searchers + !woken;
		woken = false
	}
}
