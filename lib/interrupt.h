/*
 * What a thread is in the middle of, and how to interrupt that.
 *
 * Each thread has a stack of frames: its worker's, and one for each task or callback that the library has entered. A
 * thread is interrupted if any of its frames is. A flag belongs to what was interrupted, never to the thread, so it
 * cannot reach the next task.
 */
#pragma once

#include "base/clock.h"
#include "base/event.h"
#include "base/list.h"

/* Zero is the initial state. */
struct interrupt {
	atomic_uint lock;
	atomic_bool raised;    /* set under the lock */
	struct link *blockers; /* under the lock */
};

/* A wait that an interrupt must end. `kick` runs under the interrupt's lock. */
struct blocker {
	struct link link;
	void (*kick)(void *target);
	void *target;
};

struct frame {
	struct frame *outer;
	struct heddle_pool *pool;     /* cannot terminate until the frame is left; may be NULL */
	struct heddle_future *future; /* cannot end until the frame is left; may be NULL */
	struct interrupt *interrupt;  /* may be NULL */
	int64_t deadline_ns;	      /* unless 0, the frame is interrupted from then on */
	uint64_t missed_runs;
	bool caller_runs;	 /* a task of `pool`, under that policy */
	struct link **followers; /* may be NULL: the work list of heddle__followers_go() */
};

extern THREAD_LOCAL struct frame *heddle__frame;

static inline void frame_enter(struct frame *frame)
{
	frame->outer = heddle__frame;
	heddle__frame = frame;
}

static inline void frame_leave(struct frame *frame)
{
	heddle__frame = frame->outer;
}

/* Tells whether the calling thread is what `object`, a pool or a future, waits for. */
bool heddle__frame_holds_up(const void *object);

/* Tells whether the calling thread is running a task of the pool under the caller-runs policy. */
bool heddle__frame_runs_task_of(const struct heddle_pool *pool);

/* Pairs with the store in heddle__interrupt_raise(). */
static inline bool interrupt_raised(const struct interrupt *interrupt)
{
	return atomic_load_explicit(&interrupt->raised, seq_cst);
}

void heddle__interrupt_raise(struct interrupt *interrupt);

/* After adding a blocker, check interrupt_raised(). Once it is removed, its kick is not running and never will. */
void heddle__interrupt_add(struct interrupt *interrupt, struct blocker *blocker);
void heddle__interrupt_remove(struct interrupt *interrupt, struct blocker *blocker);

enum await_flags {
	AWAIT_SPIN = 1,
	AWAIT_UNINTERRUPTIBLY = 2,
};

/* Waits on `event` until `ready` says yes. Returns 0, -EINTR or -ETIMEDOUT, preferring them in that order. */
int heddle__await(atomic_uint *event, bool (*ready)(void *context), void *context, int64_t deadline_ns, unsigned flags);
