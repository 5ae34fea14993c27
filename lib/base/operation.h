/* An I/O operation, and the interface of a ring. Calls are made on its I/O thread unless they say otherwise. */
#pragma once

#include "base/compiler.h"
#include "base/list.h"

#include <errno.h>
#include <heddle/io.h>
#include <poll.h>

/* What carries an operation out. */
enum carrier {
	CARRIER_POLLER,
	CARRIER_URING,
	CARRIER_WORKERS,
};

struct operation {
	struct heddle_io_request request;
	struct io_thread *thread;
	struct heddle_future *future;
	struct watch *watch; /* NULL if it has no timeout and nobody can cancel it */
	struct link live;    /* in one of the I/O thread's two lists, once that has adopted it */
	bool adopted;
	uint8_t carrier;    /* once adopted */
	uint8_t aborted_as; /* the outcome that an abort gives it; HEDDLE_PENDING if there was none */
	/* The rest is the carrier's. */
	uint8_t stage;
	int result;
	struct link link; /* also its link in the inbox */
	union {
		struct heddle_future *work;
		socklen_t peer_length;
	};
};

/* An io_uring instance. Only the native build can open one, so it is used through methods. */
struct uring {
	const struct uring_methods *methods;
	int fd;		  /* readable while completions wait */
	unsigned backlog; /* operations that wait for their turn to be tried */
};

struct uring_methods {
	/* Takes a read, a write, an fsync, an accept or a connect. */
	void (*start)(struct uring *uring, struct operation *operation);
	/* Asks for an early finish, with -ECANCELED unless there is a result. It may be repeated. */
	void (*abort)(struct uring *uring, struct operation *operation);
	/* Does a bounded amount of work. Returns false if there was none, and the thread may sleep. */
	bool (*advance)(struct uring *uring);
	/* Tells, with no system call, whether advance() has work. */
	bool (*has_work)(struct uring *uring);
	/* On any thread, once the I/O thread has gone. */
	void (*close)(struct uring *uring);
};

/* Gives an operation back, with a system call's result or a negative errno. It is the ring's last touch. */
typedef void finish_fn(struct operation *operation, int result);

int heddle__uring_open(finish_fn *finish, struct uring **opened);

static inline struct operation *operation_of_link(struct link *link)
{
	return container_of(link, struct operation, link);
}

/* Tells whether a result only means that the descriptor is not ready yet. No event follows a connect's -EAGAIN. */
static inline bool operation_must_wait(const struct operation *operation, int result)
{
	if (operation->request.kind == HEDDLE_IO_CONNECT)
		return result == -EINPROGRESS || result == -EALREADY;
	return result == -EAGAIN;
}

/* Operations in arrival order, any of which can leave. Zero is an empty line. It cannot be moved. */
struct line {
	struct link *first;
	struct link **end; /* valid while `first` is set */
};

static inline void line_append(struct line *line, struct operation *operation)
{
	list_push(line->first ? line->end : &line->first, &operation->link);
	line->end = &operation->link.next;
}

static inline void line_remove(struct line *line, const struct operation *operation)
{
	if (!operation->link.next)
		line->end = operation->link.from;
	list_unlink(&operation->link);
}
