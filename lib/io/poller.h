/* An I/O thread's epoll instance, where its streams wait and where it sleeps. See poller.c. */
#pragma once

#include "io/operation.h"

struct poller {
	finish_fn *finish;
	int epoll_fd;
	bool precise;			 /* sleeps are timed in nanoseconds, not milliseconds */
	bool had_events;		 /* in the latest wait */
	unsigned active;		 /* how many descriptors have an operation waiting */
	struct descriptor **descriptors; /* by number; NULL where nothing waits */
	size_t capacity;
};

/* Each write to `wake_fd`, an eventfd, ends a sleep. Returns 0 or a negative errno; close it in both cases. */
int heddle__poller_open(struct poller *poller, int wake_fd, finish_fn *finish);
/* On any thread, once no operation waits. */
void heddle__poller_close(const struct poller *poller);
/* Lets no sleep last while the ring has completions. Returns 0 or a negative errno. */
int heddle__poller_add_ring(struct poller *poller, int ring_fd);

/* Tells whether a descriptor can report readiness. Most files and some devices cannot. */
bool heddle__poller_supports(const struct poller *poller, int fd);
/* Makes the operation's call, now and again whenever its descriptor is ready, until there is a result. */
void heddle__poller_start(struct poller *poller, struct operation *operation);
/* Ends a waiting operation with -ECANCELED. */
void heddle__poller_abort(struct poller *poller, struct operation *operation);

/* Serves the descriptors that are ready, and may consume a wake. Returns false if nothing had happened. */
bool heddle__poller_advance(struct poller *poller);
/* Likewise, but first waits for that or for the deadline. Call it only after an advance that returned false. */
void heddle__poller_sleep(struct poller *poller, int64_t until_ns);
