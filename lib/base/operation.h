/* An I/O operation, and what a back end does with it. Calls are made on its I/O thread unless they say otherwise. */
#pragma once

#include "base/compiler.h"
#include "base/list.h"

#include <errno.h>
#include <heddle/io.h>
#include <poll.h>

struct operation {
	struct heddle_io_request request;
	struct io_thread *thread;
	struct heddle_future *future;
	struct watch *watch; /* NULL if it has no timeout and nobody can cancel it */
	struct link live;    /* in one of the I/O thread's two lists, once that has adopted it */
	bool adopted;
	bool with_workers;  /* once adopted: in place of the back end */
	uint8_t aborted_as; /* the outcome that an abort gives it; HEDDLE_PENDING if there was none */
	/* The rest is the back end's, or the workers'. */
	uint8_t stage;
	int result;
	struct link link; /* also its link in the inbox */
	union {
		struct heddle_future *work;
		socklen_t peer_length;
	};
};

struct backend {
	const struct backend_methods *methods;
	unsigned backlog; /* operations that wait for their turn to be tried */
};

struct backend_methods {
	void (*start)(struct backend *backend, struct operation *operation);
	/* Asks for an early finish, with -ECANCELED unless there is a result. It may be repeated. */
	void (*abort)(struct backend *backend, struct operation *operation);
	/* Does a bounded amount of work. Returns false if there was none, and the thread may sleep. */
	bool (*advance)(struct backend *backend);
	/* Tells, with no system call, whether advance() has work. NULL if the back end cannot tell. */
	bool (*has_work)(struct backend *backend);
	/* Sleeps until there is work or the wake descriptor is written. May return for no reason. */
	void (*sleep)(struct backend *backend, int64_t until_ns);
	/* On any thread, once the I/O thread has gone. */
	void (*close)(struct backend *backend);
};

/* Gives an operation back, with a system call's result or a negative errno. It is the back end's last touch. */
typedef void finish_fn(struct operation *operation, int result);

/* The native build's back end. `wake_fd` is a non-blocking eventfd. */
int heddle__uring_open(int wake_fd, finish_fn *finish, struct backend **backend);

static inline struct operation *operation_of_link(struct link *link)
{
	return container_of(link, struct operation, link);
}

/* The poll(2) events that let an operation go on. */
static inline int operation_events(const struct operation *operation)
{
	switch (operation->request.kind) {
	case HEDDLE_IO_POLL:
		return operation->request.flags;
	case HEDDLE_IO_WRITE:
	case HEDDLE_IO_SEND:
	case HEDDLE_IO_CONNECT:
		return POLLOUT;
	default:
		return POLLIN;
	}
}

/* Tells whether a result only means that those events have yet to come. No event follows a connect's -EAGAIN. */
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
