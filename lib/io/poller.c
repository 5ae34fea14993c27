/*
 * Streams (sockets, pipes, terminals) on both back ends. A call is made without waiting, on the I/O thread, and made
 * again when epoll reports the descriptor ready. So a waiting stream holds no thread.
 *
 * io_uring is not trusted with them. It writes to a ready terminal with a call that can block, and it keeps retrying a
 * socket that reports a hang-up or an error but is not ready for the call.
 *
 * A descriptor is armed in epoll only while an operation waits on it, since it may be closed as soon as the last one
 * ends. It is first armed for one event, which nearly always ends the wait and disarms it at no cost. If a wait goes
 * on, it is armed edge-triggered, so that a condition that lasts, such as a queued error, is not reported over and
 * over.
 *
 * Epoll holds a reference to a file while it checks it. If the program closes the file just then, the kernel finishes
 * the close only when this thread returns from epoll, and until then the peer does not see it. So a descriptor is
 * disarmed before its last operation ends, and after any event the thread polls once more before it sleeps.
 */
#include "io/poller.h"

#include "io/calls.h"
#include "os/clock.h"
#include "os/descriptor.h"

#include <limits.h>
#include <linux/time_types.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#define MAX_EVENTS 256
/* The number in the events of the wake descriptor and the ring, which only end a sleep. */
#define NO_DESCRIPTOR (-1)

/* The line of its descriptor that an operation waits in. */
enum stage {
	READERS,
	WRITERS,
	POLLERS,
	LINES,
};

struct descriptor {
	struct fifo lines[LINES];
	int fd;
	unsigned armed; /* its events in epoll, with EPOLLONESHOT or EPOLLET; 0 if it is disarmed */
};

static struct descriptor *find_descriptor(const struct poller *poller, int fd)
{
	return (size_t)fd < poller->capacity ? poller->descriptors[fd] : NULL;
}

/* Returns NULL when out of memory. */
static struct descriptor *add_descriptor(struct poller *poller, int fd)
{
	if ((size_t)fd >= poller->capacity) {
		const size_t capacity = 2 * (size_t)fd + 64;
		struct descriptor **const grown =
			reallocarray(poller->descriptors, capacity, sizeof(struct descriptor *));

		if (!grown)
			return NULL;
		while (poller->capacity < capacity)
			grown[poller->capacity++] = NULL;
		poller->descriptors = grown;
	}

	struct descriptor *const descriptor = malloc(sizeof(*descriptor));

	if (descriptor) {
		*descriptor = (struct descriptor){.fd = fd};
		poller->descriptors[fd] = descriptor;
		poller->active++;
	}
	return descriptor;
}

static bool is_idle(const struct descriptor *descriptor)
{
	return !descriptor->lines[READERS].first && !descriptor->lines[WRITERS].first &&
	       !descriptor->lines[POLLERS].first;
}

static void free_if_idle(struct poller *poller, struct descriptor *descriptor)
{
	if (!is_idle(descriptor))
		return;
	poller->descriptors[descriptor->fd] = NULL;
	poller->active--;
	free(descriptor);
}

static int control(const struct poller *poller, int action, int fd, struct epoll_event event)
{
	return epoll_ctl(poller->epoll_fd, action, fd, &event) ? -errno : 0;
}

static int arm(const struct poller *poller, struct descriptor *descriptor, unsigned events)
{
	const struct epoll_event event = {events, {.fd = descriptor->fd}};
	int error = control(poller, EPOLL_CTL_MOD, descriptor->fd, event);

	if (error == -ENOENT)
		error = control(poller, EPOLL_CTL_ADD, descriptor->fd, event);
	if (!error)
		descriptor->armed = events;
	return error;
}

static int unregister(const struct poller *poller, int fd)
{
	return control(poller, EPOLL_CTL_DEL, fd, (struct epoll_event){0});
}

bool heddle__poller_supports(const struct poller *poller, int fd)
{
	const struct descriptor *const descriptor = find_descriptor(poller, fd);

	return (descriptor && descriptor->armed) || unregister(poller, fd) != -EPERM;
}

static void end_wait(const struct poller *poller, struct descriptor *descriptor, struct operation *operation,
		     int result)
{
	fifo_remove(&descriptor->lines[operation->stage], &operation->link);
	if (descriptor->armed && is_idle(descriptor))
		unregister(poller, descriptor->fd);
	poller->finish(operation, result);
}

static enum stage stage_of(const struct operation *operation)
{
	switch (operation->request.kind) {
	case HEDDLE_IO_POLL:
		return POLLERS;
	case HEDDLE_IO_WRITE:
	case HEDDLE_IO_SEND:
	case HEDDLE_IO_CONNECT:
		return WRITERS;
	default:
		return READERS;
	}
}

/* The events that may let a waiting operation go on. */
static unsigned events_of(const struct operation *operation)
{
	if (operation->stage == POLLERS)
		return EPOLLERR | EPOLLHUP | (unsigned)operation->request.flags;
	return EPOLLERR | EPOLLHUP | (operation->stage == WRITERS ? EPOLLOUT : EPOLLIN | EPOLLRDHUP);
}

static void await_readiness(struct poller *poller, struct descriptor *descriptor, struct operation *operation)
{
	operation->stage = (uint8_t)stage_of(operation);
	fifo_append(&descriptor->lines[operation->stage], &operation->link);

	const int error =
		arm(poller, descriptor, (descriptor->armed ? descriptor->armed : EPOLLONESHOT) | events_of(operation));

	/* Epoll refuses a file whose events never change. poll(2) waits on one until its timeout. */
	if (error && (error != -EPERM || operation->stage != POLLERS)) {
		end_wait(poller, descriptor, operation, error);
		free_if_idle(poller, descriptor);
	}
}

void heddle__poller_start(struct poller *poller, struct operation *operation)
{
	const int result = heddle__call_at_once(&operation->request);

	if (!operation_must_wait(operation, result)) {
		poller->finish(operation, result);
		return;
	}

	struct descriptor *descriptor = find_descriptor(poller, operation->request.fd);

	if (descriptor || (descriptor = add_descriptor(poller, operation->request.fd)))
		await_readiness(poller, descriptor, operation);
	else
		poller->finish(operation, -ENOMEM);
}

void heddle__poller_abort(struct poller *poller, struct operation *operation)
{
	struct descriptor *const descriptor = poller->descriptors[operation->request.fd];

	end_wait(poller, descriptor, operation, -ECANCELED);
	free_if_idle(poller, descriptor);
}

static int retry(const struct operation *operation, unsigned occurred)
{
	const unsigned events = occurred & events_of(operation);

	/* A poll takes epoll's answer, because some files, such as /proc/self/mounts, report each event only once. */
	if (operation->stage == POLLERS)
		return events ? (int)events : -EAGAIN;

	const int result = heddle__call_at_once(&operation->request);

	/* A datagram socket or a Unix listener that is shut down tells only a blocking call so. This is that answer. */
	if (result == -EAGAIN && (events & EPOLLRDHUP))
		return operation->request.kind == HEDDLE_IO_ACCEPT ? -EINVAL : 0;
	return result;
}

/* Ends the operations of a line that can go on. Returns the events that the others wait for. */
static unsigned serve_line(const struct poller *poller, struct descriptor *descriptor, enum stage stage,
			   unsigned occurred)
{
	unsigned awaited = 0;

	for (struct link *next, *link = descriptor->lines[stage].first; link; link = next) {
		struct operation *const operation = operation_of_link(link);
		const bool may_go_on = occurred & events_of(operation);
		const int result = may_go_on ? retry(operation, occurred) : 0;

		next = link->next;
		if (may_go_on && !operation_must_wait(operation, result)) {
			end_wait(poller, descriptor, operation, result);
			continue;
		}
		awaited |= events_of(operation);
		/* The other readers or writers would have to wait too. */
		if (stage != POLLERS)
			break;
	}
	return awaited;
}

static void serve_descriptor(struct poller *poller, struct descriptor *descriptor, unsigned occurred)
{
	unsigned awaited = 0;

	if (descriptor->armed & EPOLLONESHOT)
		descriptor->armed = 0;
	for (enum stage stage = READERS; stage < LINES; stage++)
		awaited |= serve_line(poller, descriptor, stage, occurred);

	const int error =
		awaited && descriptor->armed != (awaited | EPOLLET) ? arm(poller, descriptor, awaited | EPOLLET) : 0;

	for (enum stage stage = READERS; error && stage < LINES; stage++)
		while (descriptor->lines[stage].first)
			end_wait(poller, descriptor, operation_of_link(descriptor->lines[stage].first), error);
	free_if_idle(poller, descriptor);
}

/* Returns how many events it fetched, or -1. */
static int fetch_events(struct poller *poller, struct epoll_event *events, int64_t until_ns)
{
	if (!until_ns || until_ns == HEDDLE_FOREVER)
		return epoll_wait(poller->epoll_fd, events, MAX_EVENTS, until_ns ? -1 : 0);

	const int64_t left_ns = max_i64(until_ns - clock_now(), 0);

#ifdef SYS_epoll_pwait2
	if (poller->precise) {
		const struct __kernel_timespec left = {left_ns / SECOND, left_ns % SECOND};
		const int count = (int)syscall(SYS_epoll_pwait2, poller->epoll_fd, events, MAX_EVENTS, &left, NULL, 0);

		/* A sandbox may deny the call. */
		poller->precise = count >= 0 || errno == EINTR;
		return count;
	}
#endif
	return epoll_wait(poller->epoll_fd, events, MAX_EVENTS,
			  (int)min_i64(time_after(MILLISECOND - 1, left_ns) / MILLISECOND, INT_MAX));
}

void heddle__poller_sleep(struct poller *poller, int64_t until_ns)
{
	struct epoll_event events[MAX_EVENTS];
	const int count = fetch_events(poller, events, until_ns);

	poller->had_events = count > 0;
	for (int index = 0; index < count; index++) {
		struct descriptor *const descriptor = find_descriptor(poller, events[index].data.fd);

		if (descriptor)
			serve_descriptor(poller, descriptor, events[index].events);
	}
}

bool heddle__poller_advance(struct poller *poller)
{
	if (poller->active || poller->had_events)
		heddle__poller_sleep(poller, 0);
	return poller->had_events;
}

int heddle__poller_add_ring(struct poller *poller, int ring_fd)
{
	/* A kernel that has the ring has epoll_pwait2(). */
	poller->precise = true;
	return control(poller, EPOLL_CTL_ADD, ring_fd, (struct epoll_event){EPOLLIN, {.fd = NO_DESCRIPTOR}});
}

int heddle__poller_open(struct poller *poller, int wake_fd, finish_fn *finish)
{
	*poller = (struct poller){.finish = finish, .epoll_fd = epoll_create1(EPOLL_CLOEXEC)};
	if (poller->epoll_fd < 0)
		return -errno;
	/* Each write is an edge, so the wake descriptor need never be read. */
	return control(poller, EPOLL_CTL_ADD, wake_fd, (struct epoll_event){EPOLLIN | EPOLLET, {.fd = NO_DESCRIPTOR}});
}

void heddle__poller_close(const struct poller *poller)
{
	descriptor_close(poller->epoll_fd);
	free(poller->descriptors);
}
