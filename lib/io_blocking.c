/*
 * The blocking back end, for wherever io_uring is not to be had.
 *
 * Calls on files run on a pool of workers. All other calls are made without waiting, on the I/O thread, and made again
 * when epoll says so. So waiting sockets hold no worker, and a slow disk holds up no socket.
 *
 * A file operation with no watch goes from its submitter to a worker and ends there. One that may need aborting goes by
 * way of the I/O thread in both directions.
 */
#include "io.h"
#include "io_calls.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define MAX_EVENTS 256
#define WORKER_KEEP_ALIVE_NS (60 * SECOND)

/* Where an operation waits: in one of its descriptor's lines, or with the workers. */
enum stage {
	READERS,
	WRITERS,
	POLLERS,
	WITH_WORKERS,
};

struct descriptor {
	struct line lines[WITH_WORKERS];
	int events; /* at least those that the operations in the lines wait for */
};

struct blocking {
	struct backend backend;
	struct io_thread *thread;
	struct heddle_pool *workers;
	int epoll_fd;
	/* The I/O thread's own. */
	CACHE_ALIGNED struct descriptor **descriptors; /* by number; each is made when it is first needed */
	size_t descriptor_count;
	int event_count; /* fetched, and not yet served */
	struct epoll_event events[MAX_EVENTS];
	_Atomic(struct link *) returned; /* a stack of adopted operations that the workers are done with */
};

static struct blocking *blocking_of(struct backend *backend)
{
	return container_of(backend, struct blocking, backend);
}

static int run_call(void *argument)
{
	struct operation *const operation = argument;

	operation->result = heddle__call_blocking(&operation->request);
	return 0;
}

/* Offset 0 does not show that the descriptor can seek. If it cannot, the operation starts again as a stream's. */
static bool turn_into_stream(struct operation *operation)
{
	if (operation->result != -ESPIPE || operation->request.offset || operation->request.kind == HEDDLE_IO_FSYNC)
		return false;
	operation->request.offset = HEDDLE_IO_CURRENT;
	operation->result = -ECANCELED;
	return true;
}

/* The task's outcome says nothing, since a call that is cancelled while it runs still has a result. */
static void after_call(void *argument, enum heddle_outcome outcome, int status)
{
	struct operation *const operation = argument;
	struct blocking *const blocking = blocking_of(operation->thread->backend);

	(void)outcome;
	(void)status;
	if (!operation->adopted) {
		if (!turn_into_stream(operation) || !heddle__io_post(operation))
			heddle__io_finish(operation, operation->result);
		return;
	}

	struct link *top = atomic_load_explicit(&blocking->returned, relaxed);

	/* Pairs with the exchange in take_returned(). */
	do
		operation->link.next = top;
	while (!atomic_compare_exchange_weak_explicit(&blocking->returned, &top, &operation->link, release, relaxed));
	if (!top)
		eventfd_write(blocking->thread->wake_fd, 1);
}

static int give_to_workers(struct blocking *blocking, struct operation *operation)
{
	const struct heddle_task task = {.run = run_call, .arg = operation, .done = after_call};

	operation->stage = WITH_WORKERS;
	operation->result = -ECANCELED;
	return heddle_submit(blocking->workers, &task, operation->adopted ? &operation->work : NULL);
}

/* Asking what a descriptor is could block the submitter, so that is left to the I/O thread, and so are refusals. */
static bool take_directly(struct backend *backend, struct operation *operation)
{
	return operation->request.offset != HEDDLE_IO_CURRENT && heddle__call_needs_worker(&operation->request) &&
	       !give_to_workers(blocking_of(backend), operation);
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
	const bool needs_worker = heddle__call_needs_worker(&operation->request);
	int result = needs_worker ? 0 : heddle__call_at_once(&operation->request);

	if (needs_worker || operation_must_wait(operation, result)) {
		result = (needs_worker ? give_to_workers : await_readiness)(blocking_of(backend), operation);
		if (!result)
			return;
	}
	heddle__io_finish(operation, result);
}

static void abort_operation(struct backend *backend, struct operation *operation)
{
	if (operation->stage == WITH_WORKERS) {
		heddle_future_cancel(operation->work, false);
		return;
	}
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

static bool take_returned(struct blocking *blocking)
{
	struct link *const newest = atomic_exchange_explicit(&blocking->returned, NULL, acquire);

	for (struct link *next, *link = list_reverse(newest, NULL, NULL); link; link = next) {
		struct operation *const operation = operation_of_link(link);

		next = link->next;
		heddle_future_release(operation->work);
		if (turn_into_stream(operation) && !operation->aborted_as)
			start(&blocking->backend, operation);
		else
			heddle__io_finish(operation, operation->result);
	}
	return newest;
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
	return take_returned(blocking) || count;
}

static void drain(struct backend *backend)
{
	heddle_shutdown_now(blocking_of(backend)->workers, NULL, NULL);
	heddle_await_termination(blocking_of(backend)->workers, HEDDLE_FOREVER);
}

static void close_blocking(struct backend *backend)
{
	struct blocking *const blocking = blocking_of(backend);

	heddle_pool_destroy(blocking->workers);
	if (blocking->epoll_fd >= 0)
		close(blocking->epoll_fd);
	for (size_t fd = 0; fd < blocking->descriptor_count; fd++)
		free(blocking->descriptors[fd]);
	free(blocking->descriptors);
	free(blocking);
}

static void enter_worker(unsigned number, void *io)
{
	(void)number;
	heddle__io_served = io;
}

static int create_workers(struct blocking *blocking, struct heddle_io *io)
{
	struct heddle_config config = heddle_config_fixed(io->config.workers);

	config.name = IO_NAME;
	config.keep_alive_ns = WORKER_KEEP_ALIVE_NS;
	config.core_timeout = true;
	config.spin = io->config.never_spin ? HEDDLE_SPIN_NEVER : HEDDLE_SPIN_ADAPTIVE;
	config.sampling = HEDDLE_SAMPLING_OFF;
	config.on_worker_start = enter_worker;
	config.context = io;
	return heddle_pool_create(&config, &blocking->workers);
}

int heddle__blocking_open(struct io_thread *thread, struct backend **backend)
{
	static const struct backend_methods methods = {.take_directly = take_directly,
						       .start = start,
						       .abort = abort_operation,
						       .advance = advance,
						       .sleep = sleep_in_epoll,
						       .drain = drain,
						       .close = close_blocking};
	/* Each write is an edge, so the wake descriptor need never be read. */
	struct epoll_event wake = {EPOLLIN | EPOLLET, {.fd = -1}};
	struct blocking *const blocking = aligned_alloc(alignof(struct blocking), sizeof(*blocking));

	if (!blocking)
		return -ENOMEM;
	*blocking = (struct blocking){
		.backend.methods = &methods, .thread = thread, .epoll_fd = epoll_create1(EPOLL_CLOEXEC)};

	const int error = blocking->epoll_fd < 0 || epoll_ctl(blocking->epoll_fd, EPOLL_CTL_ADD, thread->wake_fd, &wake)
				  ? -errno
				  : create_workers(blocking, thread->io);

	if (error)
		close_blocking(&blocking->backend);
	else
		*backend = &blocking->backend;
	return error;
}
