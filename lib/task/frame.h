/*
 * What a thread is in the middle of.
 *
 * Each thread has a stack of frames: its worker's, and one for each task or callback that the library has entered. A
 * thread is interrupted if any of its frames is. The flag belongs to whatever was interrupted, never to the thread, so
 * it cannot reach the thread's next task.
 */
#pragma once

#include "base/testing.h"
#include "task/interrupt.h"

/* Any pointer may be NULL. */
struct frame {
	struct frame *outer;
	const struct executor *executor;    /* cannot terminate until the frame is left */
	const struct heddle_future *future; /* cannot end until the frame is left */
	struct interrupt *interrupt;
	int64_t deadline_ns;	  /* unless 0, the frame is interrupted from then on */
	uint64_t missed_runs;	  /* for heddle_missed_runs() */
	struct link **dependents; /* the work list of the call that is starting a future's dependents */
	bool caller_runs;	  /* it runs a task of `executor` under that policy */
};

/* The innermost, or NULL. */
extern THREAD_LOCAL struct frame *heddle__frame;

static inline void frame_enter(struct frame *frame)
{
	frame->outer = heddle__frame;
	heddle__frame = frame;
}

static inline void frame_leave(struct frame *frame)
{
	/* A frame may be left twice: early, and again by its cleanup. */
	ASSERT(heddle__frame == frame || heddle__frame == frame->outer);
	heddle__frame = frame->outer;
}

/* Tells whether `object`, an executor or a future, cannot end until the calling thread has returned from a call. */
bool heddle__thread_is_inside(const void *object);

/* Tells whether the calling thread is running a task of the executor under the caller-runs policy. */
bool heddle__thread_runs_rejected_task(const struct executor *executor);
