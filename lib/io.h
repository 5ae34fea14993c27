/*
 * An I/O service is one thread and a back end.
 *
 * Submitters push operations on the inbox, a lock-free stack, and the thread takes all of them at once. The bottom of
 * the stack says whether the thread sleeps, so only the first push after it lies down pays for a wake. From then on an
 * operation is the thread's alone: a cancel or a timeout only makes it ask the back end to abort, and the operation
 * ends when the back end gives it back. So there is one ending, and a result that beats the abort is kept.
 */
#pragma once

#include "base/operation.h"
#include "completions.h"

#define IO_NAME "heddle-io"

/* What an operation needs in order to be cancelled or to time out. */
struct watch {
	struct operation *operation;
	struct timer timer;
	struct blocker blocker;
	struct link link; /* under the service's lock: in `cancelled`, while link.from is set */
};

_Static_assert(sizeof(struct operation) <= CELL_BYTES && sizeof(struct watch) <= CELL_BYTES, "each fits a cell");

enum io_phase {
	IO_STARTING,
	IO_RUNNING,
	IO_ENDED, /* every operation has ended, or the back end could not be opened */
};

struct heddle_io {
	/* Constant once the thread has left IO_STARTING. */
	struct heddle_io_config config; /* with its defaults and choices filled in */
	struct backend *backend;
	struct thread_settings thread_settings;
	pthread_t thread;
	int open_error;
	int wake_fd;
	uint16_t generation;

	CACHE_ALIGNED _Atomic(struct link *) inbox;

	CACHE_ALIGNED struct lock lock;
	struct link *cancelled; /* under the lock */
	atomic_bool has_cancelled;
	atomic_bool must_stop;
	atomic_uint phase;
	atomic_uint wakes_given; /* by submitters, each as its last touch */

	/* The thread's own. */
	CACHE_ALIGNED struct link *started;
	struct link *aborted;
	int64_t abort_again_ns;
	struct heap deadlines;
	struct owed_signal signal;
	unsigned endings;
	unsigned wakes_due;
	bool closed;
};

/* The service that the calling thread belongs to, as its I/O thread or a worker; usually NULL. */
extern THREAD_LOCAL const struct heddle_io *heddle__io_served;

/* Starts the thread, and waits until it has opened the back end. After an error there is no thread. */
int heddle__io_start(struct heddle_io *io);
/* Waits until every operation has ended. */
void heddle__io_stop(struct heddle_io *io);
/* After that, waits until neither the thread nor a submitter will touch the service again. */
void heddle__io_join(struct heddle_io *io);

/* Gives an operation to the thread. Returns false if the service has stopped. */
bool heddle__io_post(struct heddle_io *io, struct operation *operation);

/* A finish_fn. Any thread may call it for an operation that is not adopted. */
void heddle__io_finish(struct operation *operation, int result);

int heddle__blocking_open(struct heddle_io *io, struct backend **backend);
