/*
 * Two producers race a shutdown or a stop, or one races both, with one worker. Each task is refused or ends once, the
 * pool terminates once, and nobody that it had accepted work from touches it afterwards.
 *
 * The simulator does not reach broken variants 1 and 3 within its budget, which is why this model is kept. It leaves out
 * the work that is queued after a shutdown, which only a worker or a holder adds.
 *
 * Mirrors: admit_quickly() publish() heddle__notify_workers() close_queue() heddle_shutdown_now() unqueue()
 * Mirrors: heddle__pool_check_drained() heddle__pool_unhold() heddle__worker_run()
 *
 * Broken 1: the pool counts as drained before its queue is closed.
 * Broken 2: a job that is claimed and not yet published does not count as queued.
 * Broken 3: a producer takes its hold after publishing.
 * Broken 4: a holder that leaves does not check whether the pool has drained.
 */
#define RUNNING 0
#define SHUTDOWN 1
#define STOP 2
#define TERMINATED 3

/* The ctl word. A worker's count serves as its hold. */
byte state = RUNNING, holds = 1;
bool drained;

byte head, tail, published;
bool closed;
byte endings, terminations;

#define READY (published & (1 << head))
#define CTL (state | drained << 2 | holds << 3)

inline check_drained()
{
	if
	:: state != RUNNING ->
		if
		:: closed || BROKEN == 1 ->
			if
			:: (BROKEN == 2 -> !READY : head == tail) -> drained = true
			:: else
			fi
		:: else
		fi
	:: else
	fi
}

inline unhold()
{
	do
	:: seen = CTL;
		if
		:: BROKEN != 4 -> check_drained()
		:: else
		fi;
		atomic {
			if
			:: seen == CTL ->
				holds--;
				seen = 0;
				if
				:: drained && !holds && state < TERMINATED -> state = TERMINATED; terminations++
				:: else
				fi;
				break
			:: else -> seen = 0
			fi
		}
	od;
	skip
}

inline end_task()
{
	assert(state != TERMINATED);
	endings++
}

proctype producer()
{
	byte position, seen;
	bool must_notify;

	if
	:: state == RUNNING
	:: else -> goto refused
	fi;
	atomic {
		if
		:: closed -> goto refused
		:: else -> position = tail; tail++
		fi
	};
	if
	:: must_notify = true
	:: skip
	fi;
	holds = holds + (must_notify && BROKEN != 3);
	atomic { published = published | 1 << position; position = 0 };
	if
	:: must_notify ->
		holds = holds + (BROKEN == 3);
		assert(state != TERMINATED);
		unhold()
	:: else
	fi;
refused:
	skip
}

/* It waits for anything that would wake it; the simulator covers how. */
active proctype worker()
{
	byte seen;

	do
	:: drained || state >= STOP -> break
	:: else ->
		if
		:: atomic { READY -> head++ };
			end_task()
		:: else ->
			check_drained();
			READY || drained || state >= STOP
		fi
	od;
	unhold()
}

proctype closer(byte wanted)
{
	byte seen;

	holds++;
	state = (state < wanted -> wanted : state);
	closed = true;
	do
	:: atomic { wanted == STOP && READY -> head++ };
		end_task()
	:: wanted != STOP || head == tail -> break
	od;
	unhold()
}

active proctype judge()
{
	atomic {
		run producer();
		if
		:: run producer(); run closer(SHUTDOWN)
		:: run producer(); run closer(STOP)
		:: run closer(SHUTDOWN); run closer(STOP)
		fi
	};
	timeout -> assert(endings == tail && terminations == 1)
}
