/* An I/O thread: it adopts operations, aborts those that are cancelled or overdue, and ends them. See io.h. */
#include "io.h"

/* The kernel can miss a cancel that meets its request between two stages, so aborts are repeated. */
#define ABORT_AGAIN_NS (100 * MILLISECOND)
/* The longest run of endings that a completion queue's takers are left to sleep through. */
#define ENDINGS_PER_SIGNAL 64
/* Some milliseconds of work, beside which starting a thread costs little. */
#define ROUNDS_BEFORE_HELP 64
/* A long run of operations from the inbox counts as several rounds. */
#define STARTS_PER_ROUND 64

/* Bottoms of the inbox. NULL means that the thread is awake. */
static struct link asleep, closed;

bool heddle__io_post(struct operation *operation)
{
	struct io_thread *const thread = operation->thread;

	/* Threads close one after another. This keeps one from accepting what another has refused. */
	if (unlikely(atomic_load_explicit(&thread->io->must_stop, relaxed)))
		return false;
	trail_leave(&operation->link);
	atomic_fetch_add_explicit(&thread->load, 1, relaxed);

	struct link *top = atomic_load_explicit(&thread->inbox, relaxed);

	do {
		if (unlikely(top == &closed))
			return false;
		operation->link.next = top;
		/* Pairs with the exchange in empty_inbox(). */
	} while (!atomic_compare_exchange_weak_explicit(&thread->inbox, &top, &operation->link, release, relaxed));
	if (top == &asleep) {
		PAUSE("io posted");
		eventfd_signal(thread->wake_fd);
		/* Pairs with the acquire in join_thread(). */
		atomic_fetch_add_explicit(&thread->wakes_given, 1, release);
	}
	return true;
}

/* Runs under the future's lock, which the ending needs too, so the operation and its thread are still there. */
static void note_cancel(void *target)
{
	struct watch *const watch = target;
	struct io_thread *const thread = watch->operation->thread;

	lock_take(&thread->lock);
	if (!watch->link.from)
		list_push(&thread->cancelled, &watch->link);
	lock_drop(&thread->lock);
	/* Pairs with the exchange in abort_cancelled(): either that finds this watch, or this wakes the thread. */
	if (!atomic_exchange_explicit(&thread->has_cancelled, true, acq_rel))
		eventfd_signal(thread->wake_fd);
}

static void stop_watching(struct io_thread *thread, struct watch *watch)
{
	timer_heap_remove(&thread->deadlines, &watch->timer);
	timer_heap_fit(&thread->deadlines, thread->deadlines.count);
	heddle__interrupt_remove(&watch->operation->future->interrupt, &watch->blocker);
	/* Cancellers have finished with the link, and only this thread takes it off the list. */
	if (unlikely(interrupt_raised(&watch->operation->future->interrupt))) {
		lock_take(&thread->lock);
		if (watch->link.from)
			list_unlink(&watch->link);
		lock_drop(&thread->lock);
	}
}

void heddle__io_finish(struct operation *operation, int result)
{
	struct heddle_future *const future = operation->future;
	enum heddle_outcome outcome = result < 0 ? HEDDLE_FAILED : HEDDLE_SUCCEEDED;

	/* A call can also fail with -ECANCELED by itself, as a timerfd's read does. */
	if (unlikely(result == -ECANCELED) && operation->aborted_as) {
		outcome = (enum heddle_outcome)operation->aborted_as;
		result = outcome == HEDDLE_EXPIRED ? -ETIMEDOUT : -ECANCELED;
	}
	if (operation->adopted) {
		list_unlink(&operation->live);
		if (++operation->thread->endings % ENDINGS_PER_SIGNAL == 0)
			heddle__completions_signal(&operation->thread->signal);
	}
	if (operation->watch) {
		stop_watching(operation->thread, operation->watch);
		cell_free(operation->watch);
	}
	if (operation->request.status)
		*operation->request.status = result;
	cell_free(operation);
	atomic_fetch_or_explicit(&future->state, FUTURE_ENDING, relaxed);
	heddle__future_end(future, outcome, result);
}

/* Returns an error if the operation is not to be started. */
static int start_watching(struct io_thread *thread, struct watch *watch)
{
	struct interrupt *const interrupt = &watch->operation->future->interrupt;

	watch->blocker = (struct blocker){.kick = note_cancel, .target = watch};
	heddle__interrupt_add(interrupt, &watch->blocker);
	if (interrupt_raised(interrupt))
		return -ECANCELED;
	if (timer_deadline(&watch->timer) == HEDDLE_FOREVER)
		return 0;
	if (timer_heap_fit(&thread->deadlines, thread->deadlines.count + 1))
		return -ENOMEM;
	timer_heap_add(&thread->deadlines, &watch->timer);
	return 0;
}

static void adopt(struct io_thread *thread, struct operation *operation)
{
	int error = operation->watch ? start_watching(thread, operation->watch) : 0;

	if (unlikely(error == -ECANCELED || thread->closed)) {
		operation->aborted_as = HEDDLE_CANCELLED;
		error = -ECANCELED;
	}
	operation->adopted = true;
	thread->untried++;
	list_push(&thread->started, &operation->live);
	if (unlikely(error))
		heddle__io_finish(operation, error);
	else
		heddle__io_start(operation);
}

/* Takes what has been tried off the load. The last thread starts another if it keeps being behind. */
static void review_load(struct io_thread *thread)
{
	struct heddle_io *const io = thread->io;
	const unsigned backlog = thread->uring ? thread->uring->backlog : 0;
	const unsigned tried = thread->untried - (unsigned)min_size(backlog, thread->untried);

	if (!tried)
		return;
	thread->untried -= tried;
	if (atomic_fetch_sub_explicit(&thread->load, tried, relaxed) > IO_BEHIND &&
	    ++thread->rounds_behind == ROUNDS_BEFORE_HELP && !thread->closed &&
	    thread->number + 1 == atomic_load_explicit(&io->thread_count, relaxed) &&
	    thread->number + 1 < io->config.threads)
		heddle__io_add_thread(io);
}

static void empty_inbox(struct io_thread *thread, struct link *bottom)
{
	struct link *link = atomic_exchange_explicit(&thread->inbox, bottom, acquire);
	struct link *oldest = NULL;

	while (link && link != &asleep) {
		struct link *const next = link->next;

		if (trail_ahead(link))
			cell_prefetch(operation_of_link(trail_ahead(link)));
		cell_prefetch(operation_of_link(link)->future);
		link->next = oldest;
		oldest = link;
		link = next;
	}
	thread->wakes_due += oldest && link == &asleep;
	for (struct link *next; oldest; oldest = next) {
		next = oldest->next;
		adopt(thread, operation_of_link(oldest));
		if (thread->untried % STARTS_PER_ROUND == 0)
			review_load(thread);
	}
}

/* The first reason stands. The operation may have ended when this returns. */
static void abort_operation(struct io_thread *thread, struct operation *operation, enum heddle_outcome outcome)
{
	if (operation->aborted_as)
		return;
	if (!thread->aborted)
		thread->abort_again_ns = deadline_after(ABORT_AGAIN_NS);
	operation->aborted_as = (uint8_t)outcome;
	list_unlink(&operation->live);
	list_push(&thread->aborted, &operation->live);
	heddle__io_abort(operation);
}

static struct watch *next_cancelled(struct io_thread *thread)
{
	lock_take(&thread->lock);

	struct link *const link = thread->cancelled;

	if (link) {
		list_unlink(link);
		link->from = NULL;
	}
	lock_drop(&thread->lock);
	return link ? container_of(link, struct watch, link) : NULL;
}

static bool abort_cancelled(struct io_thread *thread)
{
	if (likely(!atomic_load_explicit(&thread->has_cancelled, relaxed)))
		return false;
	atomic_exchange_explicit(&thread->has_cancelled, false, acq_rel);
	for (const struct watch *watch; (watch = next_cancelled(thread));)
		abort_operation(thread, watch->operation, HEDDLE_CANCELLED);
	return true;
}

static int64_t next_deadline(const struct io_thread *thread)
{
	return min_i64(timer_heap_first(&thread->deadlines), thread->aborted ? thread->abort_again_ns : HEDDLE_FOREVER);
}

static bool abort_overdue(struct io_thread *thread)
{
	if (!deadline_passed(next_deadline(thread)))
		return false;

	const int64_t now_ns = clock_now();

	while (timer_heap_first(&thread->deadlines) <= now_ns)
		abort_operation(thread,
				container_of(timer_heap_pop(&thread->deadlines), struct watch, timer)->operation,
				HEDDLE_EXPIRED);
	if (thread->abort_again_ns > now_ns)
		return true;
	for (struct link *next, *link = thread->aborted; link; link = next) {
		next = link->next;
		heddle__io_abort(container_of(link, struct operation, live));
	}
	thread->abort_again_ns = deadline_after(ABORT_AGAIN_NS);
	return true;
}

static bool close_if_asked(struct io_thread *thread)
{
	if (likely(!atomic_load_explicit(&thread->io->must_stop, relaxed)) || thread->closed)
		return false;
	thread->closed = true;
	empty_inbox(thread, &closed);
	while (thread->started)
		abort_operation(thread, container_of(thread->started, struct operation, live), HEDDLE_CANCELLED);
	heddle__io_close_workers(thread->io);
	return true;
}

static bool has_mail(const struct io_thread *thread)
{
	return !thread->closed && atomic_load_explicit(&thread->inbox, relaxed);
}

/* For a thread that has a ring. It serves the streams that have become ready, since looking is half of that work. */
static bool found_work(void *context)
{
	struct io_thread *const thread = context;

	return has_mail(thread) || thread->uring->methods->has_work(thread->uring) ||
	       atomic_load_explicit(&thread->returned, relaxed) ||
	       atomic_load_explicit(&thread->has_cancelled, relaxed) || heddle__poller_advance(&thread->poller);
}

static void rest(struct io_thread *thread)
{
	const int64_t until_ns = next_deadline(thread);
	struct link *awake = NULL;

	/* Without a ring the workers need the spare CPU. */
	if (thread->uring && atomic_load_explicit(&thread->spins, relaxed) &&
	    heddle__spin_until(found_work, thread, until_ns))
		return;
	thread->rounds_behind = 0;
	if (thread->closed ||
	    atomic_compare_exchange_strong_explicit(&thread->inbox, &awake, &asleep, relaxed, relaxed))
		heddle__poller_sleep(&thread->poller, until_ns);
}

void heddle__io_thread_serve(struct io_thread *thread)
{
	while (!thread->closed || thread->aborted) {
		if (has_mail(thread))
			empty_inbox(thread, NULL);

		bool busy = thread->uring && thread->uring->methods->advance(thread->uring);

		/* This consumes the wakes, so their reasons are looked for after it. */
		busy |= heddle__poller_advance(&thread->poller);
		busy |= heddle__io_take_returned(thread);
		busy |= abort_cancelled(thread);
		busy |= abort_overdue(thread);
		busy |= close_if_asked(thread);
		heddle__completions_signal(&thread->signal);
		review_load(thread);
		heddle__io_review_spinning(thread);
		if (!busy) {
			rest(thread);
			heddle__completions_signal(&thread->signal);
		}
	}
	/* Operations that went straight to the workers end there. This comes last, so that no other ending waits. */
	heddle_await_termination(thread->io->workers, HEDDLE_FOREVER);
}
