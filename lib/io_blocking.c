/*
 * The blocking back end, for wherever io_uring is not to be had.
 *
 * Calls on files run on the workers (io_workers.c). The others come here: they are made without waiting, on the I/O
 * thread, and made again when epoll says so. So waiting sockets hold no worker, and a slow disk holds up no socket.
 */
#include "io.h"
#include "io_calls.h"

#include <sys/epoll.h>
#include <unistd.h>

#define MAX_EVENTS 256

/* The line of its descriptor that an operation waits in. */
enum stage {
	READERS,
	WRITERS,
	POLLERS,
	LINES,
};

struct descriptor {
	struct line lines[LINES];
	int events; /* at least those that the operations in the lines wait for */
};

struct blocking {
	struct backend backend;
	int epoll_fd;
	struct descriptor **descriptors; /* by number; each is made when it is first needed */
	size_t descriptor_count;
	int event_count; /* fetched, and not yet served */
	struct epoll_event events[MAX_EVENTS];
};

static struct blocking *blocking_of(struct backend *backend)
{
	return container_of(backend, struct blocking, backend);
}

/* Returns NULL when out of memory. */
static struct descriptor *descriptor_for(struct blocking *blocking, int fd)
{
	if ((size_t)fd >= blocking->descriptor_count) {
		const size_t count = 2 * (size_t)fd + 64;
		struct descriptor **const grown =
			reallocarray(blocking->descriptors, count, sizeof(struct descriptor *));

		if (!grown)
			return NULL;
		while (blocking->descriptor_count < count)
			grown[blocking->descriptor_count++] = NULL;
		blocking->descriptors = grown;
	}
	if (!blocking->descriptors[fd])
		blocking->descriptors[fd] = calloc(1, sizeof(struct descriptor));
	return blocking->descriptors[fd];
}

/* One event at a time, because the number may be closed and reused whenever no operation is pending on it. */
static int arm(const struct blocking *blocking, int fd)
{
	struct epoll_event event = {(unsigned)blocking->descriptors[fd]->events | EPOLLONESHOT, {.fd = fd}};

	if (!epoll_ctl(blocking->epoll_fd, EPOLL_CTL_MOD, fd, &event) ||
	    (errno == ENOENT && !epoll_ctl(blocking->epoll_fd, EPOLL_CTL_ADD, fd, &event)))
		return 0;
	return -errno;
}

static int await_readiness(struct blocking *blocking, struct operation *operation)
{
	struct descriptor *const descriptor = descriptor_for(blocking, operation->request.fd);
	const int events = operation_events(operation);

	if (!descriptor)
		return -ENOMEM;
	descriptor->events |= events;

	const int error = arm(blocking, operation->request.fd);

	if (error)
		return error;
	if (operation->request.kind == HEDDLE_IO_POLL)
		operation->stage = POLLERS;
	else
		operation->stage = events == POLLIN ? READERS : WRITERS;
	line_append(&descriptor->lines[operation->stage], operation);
	return 0;
}

static void start(struct backend *backend, struct operation *operation)
{
	int result = heddle__call_at_once(&operation->request);

	if (operation_must_wait(operation, result)) {
		result = await_readiness(blocking_of(backend), operation);
		if (!result)
			return;
	}
	heddle__io_finish(operation, result);
}

static void abort_operation(struct backend *backend, struct operation *operation)
{
	line_remove(&blocking_of(backend)->descriptors[operation->request.fd]->lines[operation->stage], operation);
	heddle__io_finish(operation, -ECANCELED);
}

/* Tries a line's operations again, or fails them with `error`. Returns the events that the remaining ones wait for. */
static int serve_line(struct line *line, int error)
{
	int events = 0;

	for (struct link *next, *link = line->first; link; link = next) {
		struct operation *const operation = operation_of_link(link);
		const int result = error ? error : heddle__call_at_once(&operation->request);

		next = link->next;
		if (error || !operation_must_wait(operation, result)) {
			line_remove(line, operation);
			heddle__io_finish(operation, result);
			continue;
		}
		events |= operation_events(operation);
		/* The other readers or writers would have to wait too. */
		if (operation->stage != POLLERS)
			break;
	}
	return events;
}

static void serve_descriptor(struct descriptor *descriptor, int error)
{
	descriptor->events = 0;
	for (unsigned stage = READERS; stage <= POLLERS; stage++)
		descriptor->events |= serve_line(&descriptor->lines[stage], error);
}

static void serve_event(struct blocking *blocking, int fd)
{
	struct descriptor *const descriptor = blocking->descriptors[fd];

	serve_descriptor(descriptor, 0);

	const int error = descriptor->events ? arm(blocking, fd) : 0;

	if (error)
		serve_descriptor(descriptor, error);
}

static void sleep_in_epoll(struct backend *backend, int64_t until_ns)
{
	struct blocking *const blocking = blocking_of(backend);
	int timeout_ms = until_ns ? -1 : 0;

	if (until_ns && until_ns != HEDDLE_FOREVER)
		timeout_ms = (int)min_i64(time_after(MILLISECOND - 1, until_ns - clock_now()) / MILLISECOND, INT_MAX);
	blocking->event_count =
		(int)max_i64(epoll_wait(blocking->epoll_fd, blocking->events, MAX_EVENTS, timeout_ms), 0);
}

static bool advance(struct backend *backend)
{
	struct blocking *const blocking = blocking_of(backend);

	if (!blocking->event_count)
		sleep_in_epoll(backend, 0);

	const int count = blocking->event_count;

	blocking->event_count = 0;
	for (int index = 0; index < count; index++)
		if (blocking->events[index].data.fd >= 0)
			serve_event(blocking, blocking->events[index].data.fd);
	return count;
}

static void close_blocking(struct backend *backend)
{
	struct blocking *const blocking = blocking_of(backend);

	if (blocking->epoll_fd >= 0)
		close(blocking->epoll_fd);
	for (size_t fd = 0; fd < blocking->descriptor_count; fd++)
		free(blocking->descriptors[fd]);
	free(blocking->descriptors);
	free(blocking);
}

int heddle__blocking_open(int wake_fd, struct backend **backend)
{
	static const struct backend_methods methods = {.start = start,
						       .abort = abort_operation,
						       .advance = advance,
						       .sleep = sleep_in_epoll,
						       .close = close_blocking};
	/* Each write is an edge, so the wake descriptor need never be read. */
	struct epoll_event wake = {EPOLLIN | EPOLLET, {.fd = -1}};
	struct blocking *const blocking = malloc(sizeof(*blocking));

	if (!blocking)
		return -ENOMEM;
	*blocking = (struct blocking){.backend.methods = &methods, .epoll_fd = epoll_create1(EPOLL_CLOEXEC)};

	const int error =
		blocking->epoll_fd < 0 || epoll_ctl(blocking->epoll_fd, EPOLL_CTL_ADD, wake_fd, &wake) ? -errno : 0;

	if (error)
		close_blocking(&blocking->backend);
	else
		*backend = &blocking->backend;
	return error;
}
