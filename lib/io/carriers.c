/*
 * Which carrier an operation goes to, and the workers among them.
 *
 * - Streams go to the thread's poller.
 * - The ring, if there is one, takes files at an offset and fsyncs. It also takes accepts and connects, which it can
 *   make without setting O_NONBLOCK.
 * - The workers make blocking calls on files. Without a ring that is every call on a file. With one, it is those at
 *   the file's own position: io_uring does not lock that, so requests would share one place.
 *
 * Without a ring, an operation on a file with an offset and no way to be aborted goes from its submitter to a worker
 * and ends there. Any other goes by way of its I/O thread in both directions.
 */
#include "io/carriers.h"

#include "io/calls.h"
#include "io/ending.h"
#include "os/descriptor.h"

#include <heddle.h>
#include <sys/stat.h>

#define KEEP_ALIVE_NS (60 * SECOND)

/* Whether a worker has made an operation's call. */
enum stage {
	NOT_CALLED,
	CALLED,
};

static void enter_worker(unsigned number, void *io)
{
	(void)number;
	heddle__io_served = io;
}

int heddle__io_create_workers(struct heddle_io *io)
{
	struct heddle_config config = heddle_config_fixed(io->config.workers);

	config.name = "heddle-file";
	config.keep_alive_ns = KEEP_ALIVE_NS;
	config.core_timeout = true;
	config.spin = io->config.never_spin ? HEDDLE_SPIN_NEVER : HEDDLE_SPIN_ADAPTIVE;
	config.sampling = HEDDLE_SAMPLING_OFF;
	config.block_signals = true;
	config.on_worker_start = enter_worker;
	config.context = io;
	return heddle_pool_create(&config, &io->workers);
}

static int run_call(void *argument)
{
	struct operation *const operation = argument;

	operation->stage = CALLED;
	operation->result = heddle__call_blocking(&operation->request);
	return 0;
}

/* A call is left unmade only after an abort, or when a stop has closed the workers. */
static int workers_result(struct operation *operation)
{
	if (operation->stage == CALLED)
		return operation->result;
	if (!operation->aborted_as)
		operation->aborted_as = HEDDLE_CANCELLED;
	return -ECANCELED;
}

/* A call that is cancelled while it runs still has a result. One that no thread could be had for fails. */
static void after_call(void *argument, enum heddle_outcome outcome, int status)
{
	struct operation *const operation = argument;
	struct io_thread *const thread = operation->thread;

	if (unlikely(outcome == HEDDLE_DISCARDED)) {
		operation->stage = CALLED;
		operation->result = status;
	}
	if (!operation->adopted)
		heddle__io_finish(operation, workers_result(operation));
	else if (!stack_push(&thread->returned, &operation->link))
		eventfd_signal(thread->wake_fd);
}

static int give_to_workers(struct operation *operation)
{
	const struct heddle_task task = {.run = run_call, .arg = operation, .done = after_call};
	DEFER_CANCELLATION;

	operation->stage = NOT_CALLED;
	return heddle_submit(operation->thread->io->workers, &task, operation->adopted ? &operation->work : NULL);
}

static bool is_transfer(const struct heddle_io_request *request)
{
	return request->kind == HEDDLE_IO_READ || request->kind == HEDDLE_IO_WRITE;
}

/* Tells whether it is an fsync, or a transfer at an offset. Offset 0 does not show that the descriptor can seek. */
static bool is_positioned(const struct heddle_io_request *request)
{
	if (!is_transfer(request))
		return request->kind == HEDDLE_IO_FSYNC;
	return request->offset > 0 || (!request->offset && heddle__can_seek(request));
}

/* If the workers refuse it, the I/O thread tries again and reports the error. */
bool heddle__io_start_directly(struct operation *operation)
{
	return !operation->thread->uring && !operation->abort && is_positioned(&operation->request) &&
	       !give_to_workers(operation);
}

void heddle__io_close_workers(const struct heddle_io *io)
{
	heddle_shutdown_now(io->workers, NULL, NULL);
}

/* Readiness means nothing for a file, or for a device that cannot report it. Only a worker can wait for those. */
static bool is_stream(const struct poller *poller, int fd)
{
	const unsigned type = heddle__file_type(fd);

	return type == S_IFCHR ? heddle__poller_supports(poller, fd) : type != S_IFREG && type != S_IFBLK;
}

static enum carrier choose_carrier(struct operation *operation)
{
	struct heddle_io_request *const request = &operation->request;
	const struct io_thread *const thread = operation->thread;

	if (is_positioned(request)) {
		/* The ring would ignore a terminal's offset, and block. A worker's call fails as it should. */
		const bool misplaced =
			request->kind == HEDDLE_IO_WRITE && request->offset && !heddle__can_seek(request);

		return thread->uring && !misplaced ? CARRIER_URING : CARRIER_WORKERS;
	}
	if (is_transfer(request)) {
		request->offset = HEDDLE_IO_CURRENT;
		return is_stream(&thread->poller, request->fd) ? CARRIER_POLLER : CARRIER_WORKERS;
	}
	if (thread->uring && (request->kind == HEDDLE_IO_ACCEPT || request->kind == HEDDLE_IO_CONNECT))
		return CARRIER_URING;
	return CARRIER_POLLER;
}

static void start_on(enum carrier carrier, struct operation *operation)
{
	struct io_thread *const thread = operation->thread;

	operation->carrier = (uint8_t)carrier;
	if (carrier == CARRIER_POLLER) {
		heddle__poller_start(&thread->poller, operation);
	} else if (carrier == CARRIER_URING) {
		thread->uring->methods->start(thread->uring, operation);
	} else {
		const int error = give_to_workers(operation);

		/* Another of the service's threads may have seen a stop first. */
		if (error)
			heddle__io_finish(operation, error == -ESHUTDOWN ? workers_result(operation) : error);
	}
}

void heddle__io_start(struct operation *operation)
{
	start_on(choose_carrier(operation), operation);
}

void heddle__io_abort(struct operation *operation)
{
	struct io_thread *const thread = operation->thread;

	if (operation->carrier == CARRIER_POLLER)
		heddle__poller_abort(&thread->poller, operation);
	else if (operation->carrier == CARRIER_URING)
		thread->uring->methods->abort(thread->uring, operation);
	else
		heddle_future_cancel(operation->work, false);
}

void heddle__io_after_uring(struct operation *operation, int result)
{
	const enum heddle_io_kind kind = operation->request.kind;

	if (likely(!operation_must_wait(operation, result)))
		/* The kernel also cancels a request when it cannot start a thread for it. */
		heddle__io_finish(operation, result == -ECANCELED && !operation->aborted_as ? -EAGAIN : result);
	else if (operation->aborted_as)
		heddle__io_finish(operation, -ECANCELED);
	else
		/* Some kernels do not wait on a non-blocking descriptor. */
		start_on(kind == HEDDLE_IO_ACCEPT || kind == HEDDLE_IO_CONNECT ? CARRIER_POLLER : CARRIER_WORKERS,
			 operation);
}

bool heddle__io_take_returned(struct io_thread *thread)
{
	if (!stack_top(&thread->returned))
		return false;

	struct link *newest = stack_take_all(&thread->returned, STACK_EMPTY);

	for (struct link *oldest = chain_reverse(&newest, OPERATION_LINK_OFFSET, NULL); oldest;) {
		struct operation *const operation = operation_of_link(chain_pop(&oldest, OPERATION_LINK_OFFSET));

		heddle_future_release(operation->work);
		heddle__io_finish(operation, workers_result(operation));
	}
	return true;
}
