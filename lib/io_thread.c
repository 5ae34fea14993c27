/* The I/O thread: it adopts operations, aborts those that are cancelled or overdue, and ends them. See io.h. */
#include "io.h"

#include <sys/eventfd.h>

/* The kernel can miss a cancel that meets its request between two stages, so aborts are repeated. */
#define ABORT_AGAIN_NS (100 * MILLISECOND)
/* The longest run of endings that a completion queue's takers are left to sleep through. */
#define ENDINGS_PER_SIGNAL 32

THREAD_LOCAL const struct heddle_io *heddle__io_served;

/* Bottoms of the inbox. NULL means that the thread is awake. */
static struct link asleep, closed;

bool heddle__io_post(struct heddle_io *io, struct operation *operation)
{
	struct link *top = atomic_load_explicit(&io->inbox, relaxed);

	do {
		if (unlikely(top == &closed))
			return false;
		operation->link.next = top;
		/* Pairs with the exchange in empty_inbox(). */
	} while (!atomic_compare_exchange_weak_explicit(&io->inbox, &top, &operation->link, release, relaxed));
	if (top == &asleep) {
		PAUSE("io posted");
		eventfd_write(io->wake_fd, 1);
		/* Pairs with the acquire in heddle__io_join(). */
		atomic_fetch_add_explicit(&io->wakes_given, 1, release);
	}
	return true;
}

/* Runs under the future's lock, which the ending needs too, so the operation and the service are still there. */
static void note_cancel(void *target)
{
	struct watch *const watch = target;
	struct heddle_io *const io = watch->operation->io;

	lock_take(&io->lock);
	if (!watch->link.from)
		list_push(&io->cancelled, &watch->link);
	lock_drop(&io->lock);
	/* Pairs with the exchange in abort_cancelled(): either that finds this watch, or this wakes the thread. */
	if (!atomic_exchange_explicit(&io->has_cancelled, true, acq_rel))
		eventfd_write(io->wake_fd, 1);
}

static void stop_watching(struct heddle_io *io, struct watch *watch)
{
	timer_heap_remove(&io->deadlines, &watch->timer);
	heddle__interrupt_remove(&watch->operation->future->interrupt, &watch->blocker);
	/* Cancellers have finished with the link, and only this thread takes it off the list. */
	if (unlikely(interrupt_raised(&watch->operation->future->interrupt))) {
		lock_take(&io->lock);
		if (watch->link.from)
			list_unlink(&watch->link);
		lock_drop(&io->lock);
	}
}

void heddle__io_finish(struct operation *operation, int result)
{
	struct heddle_future *const future = operation->future;
	enum heddle_outcome outcome = result < 0 ? HEDDLE_FAILED : HEDDLE_SUCCEEDED;

	if (unlikely(result == -ECANCELED)) {
		outcome = operation->aborted_as == HEDDLE_EXPIRED ? HEDDLE_EXPIRED : HEDDLE_CANCELLED;
		result = outcome == HEDDLE_EXPIRED ? -ETIMEDOUT : -ECANCELED;
	}
	if (operation->adopted) {
		list_unlink(&operation->live);
		if (++operation->io->endings % ENDINGS_PER_SIGNAL == 0)
			heddle__completions_signal(&operation->io->signal);
	}
	if (operation->watch) {
		stop_watching(operation->io, operation->watch);
		cell_free(operation->watch);
	}
	if (operation->request.status)
		*operation->request.status = result;
	cell_free(operation);
	atomic_fetch_or_explicit(&future->state, FUTURE_ENDING, relaxed);
	heddle__future_end(future, outcome, result);
}

/* Returns an error if the operation is not to be started. */
static int start_watching(struct heddle_io *io, struct watch *watch)
{
	struct interrupt *const interrupt = &watch->operation->future->interrupt;

	watch->blocker = (struct blocker){.kick = note_cancel, .target = watch};
	heddle__interrupt_add(interrupt, &watch->blocker);
	if (interrupt_raised(interrupt))
		return -ECANCELED;
	if (timer_deadline(&watch->timer) == HEDDLE_FOREVER)
		return 0;
	if (timer_heap_fit(&io->deadlines, io->deadlines.count + 1))
		return -ENOMEM;
	timer_heap_add(&io->deadlines, &watch->timer);
	return 0;
}

static void adopt(struct heddle_io *io, struct operation *operation)
{
	const int error = operation->watch ? start_watching(io, operation->watch) : 0;

	operation->adopted = true;
	list_push(&io->started, &operation->live);
	if (unlikely(error || io->closed))
		heddle__io_finish(operation, error ? error : -ECANCELED);
	else
		io->backend->methods->start(io->backend, operation);
}

static void empty_inbox(struct heddle_io *io, struct link *bottom)
{
	struct link *link = atomic_exchange_explicit(&io->inbox, bottom, acquire);
	struct link *oldest = NULL;

	while (link && link != &asleep) {
		struct link *const next = link->next;

		/* These lines are in the submitter's cache. */
		prefetch_for_write(operation_of_link(link));
		prefetch_for_write(&operation_of_link(link)->io);
		link->next = oldest;
		oldest = link;
		link = next;
	}
	io->wakes_due += oldest && link == &asleep;
	for (struct link *next; oldest; oldest = next) {
		next = oldest->next;
		prefetch_for_write(operation_of_link(oldest)->future);
		prefetch_for_write(&operation_of_link(oldest)->future->completions);
		adopt(io, operation_of_link(oldest));
	}
}

/* The first reason stands. The operation may have ended when this returns. */
static void abort_operation(struct heddle_io *io, struct operation *operation, enum heddle_outcome outcome)
{
	if (operation->aborted_as)
		return;
	if (!io->aborted)
		io->abort_again_ns = deadline_after(ABORT_AGAIN_NS);
	operation->aborted_as = (uint8_t)outcome;
	list_unlink(&operation->live);
	list_push(&io->aborted, &operation->live);
	io->backend->methods->abort(io->backend, operation);
}

static struct watch *next_cancelled(struct heddle_io *io)
{
	lock_take(&io->lock);

	struct link *const link = io->cancelled;

	if (link) {
		list_unlink(link);
		link->from = NULL;
	}
	lock_drop(&io->lock);
	return link ? container_of(link, struct watch, link) : NULL;
}

static bool abort_cancelled(struct heddle_io *io)
{
	if (likely(!atomic_load_explicit(&io->has_cancelled, relaxed)))
		return false;
	atomic_exchange_explicit(&io->has_cancelled, false, acq_rel);
	for (const struct watch *watch; (watch = next_cancelled(io));)
		abort_operation(io, watch->operation, HEDDLE_CANCELLED);
	return true;
}

static int64_t next_deadline(const struct heddle_io *io)
{
	return min_i64(timer_heap_first(&io->deadlines), io->aborted ? io->abort_again_ns : HEDDLE_FOREVER);
}

static bool abort_overdue(struct heddle_io *io)
{
	if (!deadline_passed(next_deadline(io)))
		return false;

	const int64_t now_ns = clock_now();

	while (timer_heap_first(&io->deadlines) <= now_ns)
		abort_operation(io, container_of(timer_heap_pop(&io->deadlines), struct watch, timer)->operation,
				HEDDLE_EXPIRED);
	if (io->abort_again_ns > now_ns)
		return true;
	for (struct link *next, *link = io->aborted; link; link = next) {
		next = link->next;
		io->backend->methods->abort(io->backend, container_of(link, struct operation, live));
	}
	io->abort_again_ns = deadline_after(ABORT_AGAIN_NS);
	return true;
}

static bool close_if_asked(struct heddle_io *io)
{
	if (likely(!atomic_load_explicit(&io->must_stop, relaxed)) || io->closed)
		return false;
	io->closed = true;
	empty_inbox(io, &closed);
	while (io->started)
		abort_operation(io, container_of(io->started, struct operation, live), HEDDLE_CANCELLED);
	heddle__completions_signal(&io->signal);
	if (io->backend->methods->drain)
		io->backend->methods->drain(io->backend);
	return true;
}

static bool has_mail(const struct heddle_io *io)
{
	return !io->closed && atomic_load_explicit(&io->inbox, relaxed);
}

static bool has_work(void *context)
{
	const struct heddle_io *const io = context;

	return has_mail(io) || io->backend->methods->has_work(io->backend);
}

static void rest(struct heddle_io *io)
{
	const int64_t until_ns = next_deadline(io);
	struct link *awake = NULL;

	if (!io->config.never_spin && io->backend->methods->has_work && heddle__spin_until(has_work, io, until_ns))
		return;
	if (io->closed || atomic_compare_exchange_strong_explicit(&io->inbox, &awake, &asleep, relaxed, relaxed))
		io->backend->methods->sleep(io->backend, until_ns);
}

static void serve(struct heddle_io *io)
{
	while (!io->closed || io->aborted) {
		if (has_mail(io))
			empty_inbox(io, NULL);

		/* This consumes the wakes, so their reasons are looked for after it. */
		bool busy = io->backend->methods->advance(io->backend);

		busy |= abort_cancelled(io);
		busy |= abort_overdue(io);
		busy |= close_if_asked(io);
		heddle__completions_signal(&io->signal);
		if (!busy)
			rest(io);
	}
}

static int open_backend(struct heddle_io *io)
{
	if (io->config.backend != HEDDLE_IO_BLOCKING) {
		const int error = heddle__uring_open(io->wake_fd, heddle__io_finish, &io->backend);

		if (!error || io->config.backend == HEDDLE_IO_URING) {
			io->config.backend = HEDDLE_IO_URING;
			return error;
		}
	}
	io->config.backend = HEDDLE_IO_BLOCKING;
	return heddle__blocking_open(io, &io->backend);
}

static void enter_phase(struct heddle_io *io, enum io_phase phase)
{
	/* Pairs with the acquire in await_phase(). */
	atomic_store_explicit(&io->phase, phase, release);
	heddle__word_wake(&io->phase, INT_MAX);
}

static void await_phase(struct heddle_io *io, enum io_phase phase)
{
	for (unsigned seen; (seen = atomic_load_explicit(&io->phase, acquire)) < phase;)
		heddle__word_wait(&io->phase, seen, HEDDLE_FOREVER);
}

/* Like a worker it blocks SIGPIPE, which a write to a broken pipe sends to the thread that made it. */
static void *run_thread(void *argument)
{
	struct heddle_io *const io = argument;

	heddle__thread_enter(&io->thread_settings, IO_NAME, 0);
	heddle__io_served = io;
	heddle__held_signal = &io->signal;
	io->thread = pthread_self();
	io->open_error = open_backend(io);
	if (!io->open_error) {
		enter_phase(io, IO_RUNNING);
		serve(io);
	}
	heddle__held_signal = NULL;
	enter_phase(io, IO_ENDED);
	return NULL;
}

int heddle__io_start(struct heddle_io *io)
{
	const int error = heddle__thread_start(&io->thread_settings, 0, run_thread, io);

	if (error)
		return error;
	await_phase(io, IO_RUNNING);
	if (io->open_error)
		heddle__io_join(io);
	return io->open_error;
}

void heddle__io_stop(struct heddle_io *io)
{
	atomic_store_explicit(&io->must_stop, true, seq_cst);
	eventfd_write(io->wake_fd, 1);
	await_phase(io, IO_ENDED);
}

void heddle__io_join(struct heddle_io *io)
{
	pthread_join(io->thread, NULL);
	/* An operation can end, and be seen to, before its submitter has given the wake that it owes. */
	for (unsigned round = 0; atomic_load_explicit(&io->wakes_given, acquire) != io->wakes_due; round++)
		stall(round);
}
