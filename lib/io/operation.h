/* An I/O operation. */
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
	struct abort_state *abort; /* NULL if it has no timeout and nobody can cancel it */
	struct link live;	   /* in one of the I/O thread's two lists, once that has adopted it */
	bool adopted;
	uint8_t carrier;    /* once adopted */
	uint8_t aborted_as; /* the outcome that an abort gives it; HEDDLE_PENDING if there was none */
	/* The rest is the carrier's. */
	uint8_t stage;
	int result;
	struct link link; /* also its link in the inbox and among the returned */
	union {
		struct heddle_future *work;
		socklen_t peer_length;
	};
};

/* Gives an operation back, with a system call's result or a negative errno. It is the carrier's last touch. */
typedef void finish_fn(struct operation *operation, int result);

#define OPERATION_LINK_OFFSET offsetof(struct operation, link)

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
