/* An I/O thread's ring. Calls are made on that thread unless they say otherwise. */
#pragma once

#include "io/operation.h"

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

int heddle__uring_open(finish_fn *finish, struct uring **opened);
