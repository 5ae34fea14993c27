/*
 * An I/O service is a few threads, each with a poller and, on the io_uring back end, a ring; and a pool of workers.
 * Those three are the carriers, one of which carries each operation out (io_workers.c).
 *
 * Submitters push operations on a thread's inbox, a lock-free stack, and the thread takes all of them at once. The
 * bottom of the stack says whether the thread sleeps, so only the first push after it lies down pays for a wake. From
 * then on an operation is that thread's alone: a cancel or a timeout only makes it ask the carrier to abort, and the
 * operation ends when the carrier gives it back. So there is one ending, and a result that beats the abort is kept.
 */
#pragma once

#include "base/descriptor.h"
#include "completions.h"
#include "io_poller.h"

#define IO_NAME "heddle-io"

/* A thread with this load is behind: a further operation is better off with another. */
#define IO_BEHIND 40

/* What an operation needs in order to be cancelled or to time out. */
struct watch {
	struct operation *operation;
	struct timer timer;
	struct blocker blocker;
	struct link link; /* under the thread's lock: in `cancelled`, while link.from is set */
};

_Static_assert(sizeof(struct operation) <= CELL_BYTES && sizeof(struct watch) <= CELL_BYTES, "each fits a cell");

enum io_phase {
	IO_STARTING,
	IO_RUNNING,
	IO_ENDED, /* every operation has ended, or the back end could not be opened */
};

struct io_thread {
	/* Constant once the thread has left IO_STARTING. */
	struct heddle_io *io;
	struct uring *uring; /* NULL on the blocking back end */
	pthread_t id;
	unsigned number;
	int open_error;
	int wake_fd;
	atomic_bool spins; /* it and its waiters may spin; a hint, and the one field here that the thread updates */

	CACHE_ALIGNED _Atomic(struct link *) inbox;
	atomic_uint load; /* operations that are posted and have not been tried yet; a hint */

	CACHE_ALIGNED struct lock lock;
	struct link *cancelled; /* under the lock */
	atomic_bool has_cancelled;
	_Atomic(struct link *) returned; /* a stack of its operations that the workers are done with */
	atomic_uint phase;
	atomic_uint wakes_given; /* by submitters, each as its last touch */

	/* The thread's own. */
	CACHE_ALIGNED struct link *started;
	struct link *aborted;
	int64_t abort_again_ns;
	struct heap deadlines;
	struct poller poller;
	struct owed_signal signal;
	unsigned endings;
	unsigned wakes_due;
	unsigned untried;	/* its part of the load: what it has taken from the inbox */
	unsigned rounds_behind; /* since it last slept */
	bool closed;
};

struct heddle_io {
	struct heddle_io_config config; /* constant, with its defaults and choices filled in */
	struct thread_settings thread_settings;
	struct heddle_pool *workers;
	uint16_t generation;
	atomic_bool must_stop;
	atomic_uint thread_count; /* only the last thread adds one */
	struct io_thread *threads[];
};

/* The service that the calling thread belongs to, as its I/O thread or a worker; usually NULL. */
extern THREAD_LOCAL const struct heddle_io *heddle__io_served;

/* Starts one more thread, and waits until it has opened its back end. Returns 0 or a negative errno. */
int heddle__io_add_thread(struct heddle_io *io);
/* Waits until every operation has ended. */
void heddle__io_stop(struct heddle_io *io);
/* After that, frees the workers and the threads once neither they nor a submitter will touch the service again. */
void heddle__io_join(struct heddle_io *io);

struct io_thread *heddle__io_choose_thread(const struct heddle_io *io);

/* Gives an operation to its thread. Returns false if the service has stopped. */
bool heddle__io_post(struct operation *operation);

/* Decides again whether the thread may spin. It may read files, so submitters never call it. */
void heddle__io_review_spinning(struct io_thread *thread);

/* A thread's life, from its back end being open until every operation that it was given has ended. */
void heddle__io_thread_serve(struct io_thread *thread);

int heddle__io_create_workers(struct heddle_io *io);
/* On any thread, may give an operation straight to the workers. Returns true if it did. */
bool heddle__io_start_directly(struct operation *operation);
/* Cancels the calls that no worker has begun, and lets no more be given to the workers. */
void heddle__io_close_workers(const struct heddle_io *io);
/* Gives an adopted operation to the carrier that suits it. */
void heddle__io_start(struct operation *operation);
/* Asks its carrier for an early finish, with -ECANCELED unless there is a result. It may be repeated. */
void heddle__io_abort(struct operation *operation);
/* Goes on with the operations that the workers are done with. Returns false if there were none. */
bool heddle__io_take_returned(struct io_thread *thread);

/* The finish_fn of a ring. */
void heddle__io_after_uring(struct operation *operation, int result);

/* Ends an operation. Any thread may call it for one that is not adopted. */
void heddle__io_finish(struct operation *operation, int result);
