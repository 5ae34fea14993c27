/*
 * The workers of an I/O service, which make blocking calls on files. Without io_uring that is every call on a file.
 * With it, it is those at the file's own position: io_uring does not lock that, so requests would share one place.
 *
 * Without io_uring, an operation with an offset and no watch goes from its submitter to a worker and ends there. Any
 * other goes by way of its I/O thread in both directions.
 */
#include "io.h"
#include "io_calls.h"

#include <sys/eventfd.h>

#define KEEP_ALIVE_NS (60 * SECOND)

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
	config.on_worker_start = enter_worker;
	config.context = io;
	return heddle_pool_create(&config, &io->workers);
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
	struct io_thread *const thread = operation->thread;

	(void)outcome;
	(void)status;
	if (!operation->adopted) {
		if (!turn_into_stream(operation) || !heddle__io_post(operation))
			heddle__io_finish(operation, operation->result);
		return;
	}

	struct link *top = atomic_load_explicit(&thread->returned, relaxed);

	/* Pairs with the exchange in heddle__io_take_returned(). */
	do
		operation->link.next = top;
	while (!atomic_compare_exchange_weak_explicit(&thread->returned, &top, &operation->link, release, relaxed));
	if (!top)
		eventfd_write(thread->wake_fd, 1);
}

static int give_to_workers(struct operation *operation)
{
	const struct heddle_task task = {.run = run_call, .arg = operation, .done = after_call};

	operation->result = -ECANCELED;
	return heddle_submit(operation->thread->io->workers, &task, operation->adopted ? &operation->work : NULL);
}

static bool has_uring(const struct heddle_io *io)
{
	return io->config.backend == HEDDLE_IO_URING;
}

/* Asking what a descriptor is could block the submitter, so that is left to the I/O thread, and so are refusals. */
bool heddle__io_start_directly(struct operation *operation)
{
	return !has_uring(operation->thread->io) && !operation->watch &&
	       operation->request.offset != HEDDLE_IO_CURRENT && heddle__call_needs_worker(&operation->request) &&
	       !give_to_workers(operation);
}

void heddle__io_end_direct(struct heddle_io *io)
{
	if (has_uring(io))
		return;
	heddle_shutdown_now(io->workers, NULL, NULL);
	heddle_await_termination(io->workers, HEDDLE_FOREVER);
}

void heddle__io_start(struct operation *operation)
{
	struct backend *const backend = operation->thread->backend;

	operation->with_workers =
		(!has_uring(operation->thread->io) || operation->request.offset == HEDDLE_IO_CURRENT) &&
		heddle__call_needs_worker(&operation->request);
	if (!operation->with_workers) {
		backend->methods->start(backend, operation);
		return;
	}

	const int error = give_to_workers(operation);

	if (error)
		heddle__io_finish(operation, error);
}

void heddle__io_abort(struct operation *operation)
{
	struct backend *const backend = operation->thread->backend;

	if (operation->with_workers)
		heddle_future_cancel(operation->work, false);
	else
		backend->methods->abort(backend, operation);
}

bool heddle__io_take_returned(struct io_thread *thread)
{
	struct link *const newest = atomic_exchange_explicit(&thread->returned, NULL, acquire);

	for (struct link *next, *link = list_reverse(newest, NULL, NULL); link; link = next) {
		struct operation *const operation = operation_of_link(link);

		next = link->next;
		heddle_future_release(operation->work);
		if (turn_into_stream(operation) && !operation->aborted_as)
			heddle__io_start(operation);
		else
			heddle__io_finish(operation, operation->result);
	}
	return newest;
}
