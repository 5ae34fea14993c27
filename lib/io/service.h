/*
 * An I/O service is a few threads, each with a poller and, on the io_uring back end, a ring; and a pool of workers.
 * Those three are the carriers, one of which carries each operation out (carriers.c).
 *
 * Submitters push operations on a thread's inbox, a lock-free stack, and the thread takes all of them at once. The
 * bottom of the stack says whether the thread sleeps, so only the first push after it has gone to sleep pays for a
 * wake. From then on an operation is that thread's alone: a cancel or a timeout only makes it ask the carrier to abort,
 * and the operation ends when the carrier gives it back. So there is one ending, and a result that beats the abort is
 * kept.
 */
#pragma once

#include "base/thresholds.h"
#include "io/poller.h"
#include "io/uring.h"
#include "os/thread.h"
#include "queue/timer_store.h"
#include "task/completions.h"

#define IO_NAME "heddle-io"

/* What an operation needs in order to be cancelled or to time out. */
struct abort_state {
	struct operation *operation;
	struct timer_node timer;
	struct interrupt_listener listener;
	struct link link; /* under the thread's lock: in `cancelled`, while link.from is set */
};

_Static_assert(sizeof(struct operation) <= OBJECT_BYTES && sizeof(struct abort_state) <= OBJECT_BYTES,
	       "each fits the object cache");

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

	CACHE_ALIGNED struct stack inbox;
	atomic_uint load; /* operations that are posted and have not been tried yet; a hint */

	CACHE_ALIGNED struct lock lock;
	struct link *cancelled; /* under the lock */
	atomic_bool has_cancelled;
	struct stack returned; /* its operations that the workers are done with */
	atomic_uint phase;
	atomic_uint wakes_given; /* by submitters, each as its last touch */

	/* The thread's own. */
	CACHE_ALIGNED struct link *arrived; /* taken from the inbox and not yet adopted, oldest first */
	struct link *started;
	struct link *aborted;
	int64_t abort_again_ns;
	struct heap deadlines;
	struct poller poller;
	struct owed_signal signal;
	unsigned endings;
	unsigned wakes_due;
	unsigned untried;	/* its part of the load: what it has taken from the inbox */
	unsigned rounds_behind; /* since it last slept */
	bool closed, wants_help;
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

/* Pairs with the release in heddle__io_add_thread(). */
static inline unsigned io_thread_count(const struct heddle_io *io)
{
	return atomic_load_explicit(&io->thread_count, acquire);
}

/* The first thread that is not behind, so that a light load stays on one thread and the others sleep. */
struct io_thread *heddle__io_choose_thread(const struct heddle_io *io);

/* Decides again whether the thread may spin. It may read files, so submitters never call it. */
void heddle__io_review_spinning(struct io_thread *thread);
