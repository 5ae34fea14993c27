/*
 * The io_uring back end. One I/O thread alone uses a ring, and outlives every request in it.
 *
 * An operation that needs an entry, to start or to be cancelled, waits in the backlog until the ring has room, and the
 * kernel keeps the completions that overflow, so neither side of a full ring loses anything. An operation has one
 * request in the kernel at a time and finishes only on that request's completion, after which its buffer is free.
 *
 * A cancel names its target by address. Entries run in order, so it cannot reach a later operation at the same address.
 */
#include "base/clock.h"
#include "base/operation.h"

#include <liburing.h>
#include <stdlib.h>
#include <sys/eventfd.h>

/* Small batches let the submitter work on one batch's endings while the kernel works on the next. */
#define BATCH_ENTRIES 64
#define COMPLETION_ENTRIES 4096

#define NEEDED_FEATURES (IORING_FEAT_NODROP | IORING_FEAT_FAST_POLL | IORING_FEAT_EXT_ARG | IORING_FEAT_NATIVE_WORKERS)

/* From Linux 6.1 the kernel can leave completion work until the thread asks for it, in place of interrupting it. */
#ifdef IORING_SETUP_DEFER_TASKRUN
#define DEFERRING (IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_TASKRUN_FLAG)
#define KERNEL_HAS_WORK (IORING_SQ_CQ_OVERFLOW | IORING_SQ_TASKRUN)
#else
#define DEFERRING 0
#define KERNEL_HAS_WORK IORING_SQ_CQ_OVERFLOW
#endif

enum stage_flags {
	IN_BACKLOG = 1,
	IN_KERNEL = 2,
	POLLING = 4, /* its request only waits for readiness: some kernels do not wait on a non-blocking descriptor */
};

/* An entry's data is its operation; or NULL for a cancel; or this struct for the poll of the wake descriptor. */
struct uring {
	struct backend backend;
	struct io_uring ring;
	struct line backlog;
	finish_fn *finish;
	int wake_fd;
	bool wake_armed;
};

static struct uring *uring_of(struct backend *backend)
{
	return container_of(backend, struct uring, backend);
}

static void prepare_call(struct io_uring_sqe *entry, struct operation *operation)
{
	const struct heddle_io_request *const request = &operation->request;
	const unsigned length = (unsigned)request->length;

	switch (request->kind) {
	case HEDDLE_IO_READ:
		io_uring_prep_read(entry, request->fd, request->buffer, length, (uint64_t)request->offset);
		break;
	case HEDDLE_IO_WRITE:
		io_uring_prep_write(entry, request->fd, request->buffer, length, (uint64_t)request->offset);
		break;
	case HEDDLE_IO_FSYNC:
		io_uring_prep_fsync(entry, request->fd, request->flags ? IORING_FSYNC_DATASYNC : 0);
		break;
	case HEDDLE_IO_ACCEPT:
		operation->peer_length = length;
		io_uring_prep_accept(entry, request->fd, request->buffer,
				     request->buffer ? &operation->peer_length : NULL, request->flags);
		break;
	case HEDDLE_IO_CONNECT:
		io_uring_prep_connect(entry, request->fd, request->buffer, length);
		break;
	case HEDDLE_IO_RECV:
		io_uring_prep_recv(entry, request->fd, request->buffer, length, request->flags);
		break;
	case HEDDLE_IO_SEND:
		io_uring_prep_send(entry, request->fd, request->buffer, length, request->flags);
		break;
	case HEDDLE_IO_POLL:
		io_uring_prep_poll_add(entry, request->fd, (unsigned)request->flags);
		break;
	}
}

static void prepare(struct io_uring_sqe *entry, struct operation *operation)
{
	if (unlikely(operation->stage & IN_KERNEL)) {
		/* io_uring_prep_cancel() has changed its argument's type between releases. */
		io_uring_prep_rw(IORING_OP_ASYNC_CANCEL, entry, -1, operation, 0, 0);
		io_uring_sqe_set_data(entry, NULL);
		return;
	}
	if (unlikely(operation->stage & POLLING))
		io_uring_prep_poll_add(entry, operation->request.fd, (unsigned)operation_events(operation));
	else
		prepare_call(entry, operation);
	io_uring_sqe_set_data(entry, operation);
	operation->stage |= IN_KERNEL;
}

static void join_backlog(struct uring *uring, struct operation *operation)
{
	if (operation->stage & IN_BACKLOG)
		return;
	line_append(&uring->backlog, operation);
	uring->backend.backlog++;
	operation->stage |= IN_BACKLOG;
}

static void leave_backlog(struct uring *uring, struct operation *operation)
{
	if (!(operation->stage & IN_BACKLOG))
		return;
	line_remove(&uring->backlog, operation);
	uring->backend.backlog--;
	operation->stage &= ~IN_BACKLOG;
}

static void start(struct backend *backend, struct operation *operation)
{
	join_backlog(uring_of(backend), operation);
}

static void abort_operation(struct backend *backend, struct operation *operation)
{
	struct uring *const uring = uring_of(backend);

	if (operation->stage & IN_KERNEL) {
		join_backlog(uring, operation);
		return;
	}
	leave_backlog(uring, operation);
	uring->finish(operation, -ECANCELED);
}

static void complete(struct uring *uring, struct operation *operation, int result)
{
	const bool became_ready = (operation->stage & POLLING) && result >= 0;
	const bool must_wait = operation_must_wait(operation, result);

	leave_backlog(uring, operation);
	if (likely(!became_ready && !must_wait && result != -EINTR)) {
		uring->finish(operation, result);
	} else if (operation->aborted_as) {
		uring->finish(operation, -ECANCELED);
	} else {
		operation->stage = must_wait ? POLLING : 0;
		join_backlog(uring, operation);
	}
}

/* Entries that the kernel does not take stay in the ring for the next call. */
static int submit(struct uring *uring)
{
	struct io_uring_sqe *entry;

	if (!uring->wake_armed && (entry = io_uring_get_sqe(&uring->ring))) {
		io_uring_prep_poll_add(entry, uring->wake_fd, POLLIN);
		io_uring_sqe_set_data(entry, uring);
		uring->wake_armed = true;
	}
	while (uring->backlog.first && (entry = io_uring_get_sqe(&uring->ring))) {
		struct operation *const operation = operation_of_link(uring->backlog.first);

		leave_backlog(uring, operation);
		prepare(entry, operation);
	}
	return io_uring_submit(&uring->ring);
}

static unsigned reap(struct uring *uring)
{
	const unsigned ready = io_uring_cq_ready(&uring->ring);
	struct io_uring_cqe *completion;
	eventfd_t wakes;

	for (unsigned left = ready; left && !io_uring_peek_cqe(&uring->ring, &completion); left--) {
		void *const data = io_uring_cqe_get_data(completion);
		const int result = completion->res;

		io_uring_cqe_seen(&uring->ring, completion);
		if (data == uring) {
			eventfd_read(uring->wake_fd, &wakes);
			uring->wake_armed = false;
		} else if (data) {
			complete(uring, data, result);
		}
	}
	return ready;
}

static bool advance(struct backend *backend)
{
	struct uring *const uring = uring_of(backend);
	const int submitted = submit(uring);

	if (reap(uring))
		return true;
	/* The kernel is short of memory, and has no way to say when that is over. */
	if (unlikely(submitted < 0))
		nanosleep(to_timespec(MILLISECOND, &(struct timespec){0}), NULL);
	return uring->backlog.first || !uring->wake_armed || io_uring_sq_ready(&uring->ring);
}

static bool has_work(struct backend *backend)
{
	const struct io_uring *const ring = &uring_of(backend)->ring;

	return io_uring_cq_ready(ring) || (IO_URING_READ_ONCE(*ring->sq.kflags) & KERNEL_HAS_WORK);
}

static void sleep_in_ring(struct backend *backend, int64_t until_ns)
{
	struct io_uring_cqe *completion;
	struct timespec left;

	io_uring_wait_cqe_timeout(
		&uring_of(backend)->ring, &completion,
		kernel_timeout(until_ns, &left) ? &(struct __kernel_timespec){left.tv_sec, left.tv_nsec} : NULL);
}

static void close_ring(struct backend *backend)
{
	io_uring_queue_exit(&uring_of(backend)->ring);
	free(uring_of(backend));
}

static int set_up(struct io_uring *ring, unsigned flags)
{
	struct io_uring_params parameters = {.flags = flags | IORING_SETUP_CQSIZE, .cq_entries = COMPLETION_ENTRIES};

	return io_uring_queue_init_params(BATCH_ENTRIES, ring, &parameters);
}

int heddle__uring_open(int wake_fd, finish_fn *finish, struct backend **backend)
{
	static const struct backend_methods methods = {.start = start,
						       .abort = abort_operation,
						       .advance = advance,
						       .has_work = has_work,
						       .sleep = sleep_in_ring,
						       .close = close_ring};
	struct uring *const uring = malloc(sizeof(*uring));

	if (!uring)
		return -ENOMEM;
	*uring = (struct uring){.backend.methods = &methods, .finish = finish, .wake_fd = wake_fd};

	int result = set_up(&uring->ring, DEFERRING);

	if (result == -EINVAL)
		result = set_up(&uring->ring, 0);
	if (result) {
		free(uring);
		return result;
	}
	/* A sandbox may allow a ring to be made and not to be entered, which the first submission finds out. */
	result = (uring->ring.features & NEEDED_FEATURES) == NEEDED_FEATURES ? submit(uring) : -ENOSYS;
	if (result < 0) {
		close_ring(&uring->backend);
		return result;
	}
	*backend = &uring->backend;
	return 0;
}
