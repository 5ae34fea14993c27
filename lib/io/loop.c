/* See loop.h. */
#include "io/loop.h"

#include "io/carriers.h"
#include "io/ending.h"
#include "os/descriptor.h"
#include "sync/spin_wait.h"

#include <heddle.h>

/* The kernel can miss a cancel that meets its request between two stages, so aborts are repeated. */
#define ABORT_AGAIN_NS (100 * MILLISECOND)

bool heddle__io_post(struct operation *operation)
{
	struct io_thread *const thread = operation->thread;

	/* Threads close one after another. This keeps one from accepting what another has refused. */
	if (unlikely(atomic_load_explicit(&thread->io->must_stop, relaxed)))
		return false;
	atomic_fetch_add_explicit(&thread->load, 1, relaxed);

	const struct link *const top = stack_push(&thread->inbox, &operation->link);

	if (top == stack_bottom(STACK_SLEEPING)) {
		PAUSE("io posted");
		eventfd_signal(thread->wake_fd);
		/* Pairs with the acquire in join_thread(). */
		atomic_fetch_add_explicit(&thread->wakes_given, 1, release);
	}
	return top != stack_bottom(STACK_CLOSED);
}

static void adopt(struct io_thread *thread, struct operation *operation)
{
	int error = operation->abort ? heddle__io_enable_abort(thread, operation->abort) : 0;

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

/* Takes what has been tried off the load. The last thread asks for another if it keeps being behind. */
static void review_load(struct io_thread *thread)
{
	const struct heddle_io *const io = thread->io;
	const unsigned backlog = thread->uring ? thread->uring->backlog : 0;
	const unsigned tried = thread->untried - (unsigned)min_size(backlog, thread->untried);

	if (!tried)
		return;
	thread->untried -= tried;
	if (atomic_fetch_sub_explicit(&thread->load, tried, relaxed) > IO_BEHIND &&
	    ++thread->rounds_behind == IO_ROUNDS_BEFORE_HELP && !thread->closed &&
	    thread->number + 1 == atomic_load_explicit(&io->thread_count, relaxed) &&
	    thread->number + 1 < io->config.threads)
		thread->wants_help = true;
}

static void empty_inbox(struct io_thread *thread, enum stack_bottom bottom)
{
	struct link *chain = stack_take_all(&thread->inbox, bottom);

	ASSERT(!thread->arrived);
	thread->arrived = chain_reverse(&chain, OPERATION_LINK_OFFSET, NULL);
	thread->wakes_due += thread->arrived && chain == stack_bottom(STACK_SLEEPING);
}

/* Returns false if it has broken off, because another thread should be started first. */
static bool adopt_arrived(struct io_thread *thread)
{
	while (thread->arrived && !thread->wants_help) {
		struct operation *const operation =
			operation_of_link(chain_pop(&thread->arrived, OPERATION_LINK_OFFSET));

		object_prefetch(operation->future);
		adopt(thread, operation);
		if (thread->untried % IO_STARTS_PER_ROUND == 0)
			review_load(thread);
	}
	return !thread->wants_help;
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

static struct abort_state *next_cancelled(struct io_thread *thread)
{
	lock_take(&thread->lock);

	struct link *const link = thread->cancelled;

	if (link) {
		list_unlink(link);
		link->from = NULL;
	}
	lock_drop(&thread->lock);
	return link ? container_of(link, struct abort_state, link) : NULL;
}

static bool abort_cancelled(struct io_thread *thread)
{
	if (likely(!atomic_load_explicit(&thread->has_cancelled, relaxed)))
		return false;
	atomic_exchange_explicit(&thread->has_cancelled, false, acq_rel);
	for (const struct abort_state *state; (state = next_cancelled(thread));)
		abort_operation(thread, state->operation, HEDDLE_CANCELLED);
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
				container_of(timer_heap_pop(&thread->deadlines), struct abort_state, timer)->operation,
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
	empty_inbox(thread, STACK_CLOSED);
	adopt_arrived(thread);
	while (thread->started)
		abort_operation(thread, container_of(thread->started, struct operation, live), HEDDLE_CANCELLED);
	heddle__io_close_workers(thread->io);
	return true;
}

static bool has_mail(const struct io_thread *thread)
{
	return !thread->closed && stack_top(&thread->inbox);
}

/* For a thread that has a ring. It serves the streams that have become ready, since looking is half of that work. */
static bool found_work(void *context)
{
	struct io_thread *const thread = context;

	return has_mail(thread) || thread->uring->methods->has_work(thread->uring) || stack_top(&thread->returned) ||
	       atomic_load_explicit(&thread->has_cancelled, relaxed) || heddle__poller_advance(&thread->poller);
}

static void rest(struct io_thread *thread)
{
	const int64_t until_ns = next_deadline(thread);

	/* Without a ring the workers need the spare CPU. */
	if (thread->uring && atomic_load_explicit(&thread->spins, relaxed) &&
	    heddle__spin_until(found_work, thread, until_ns))
		return;
	thread->rounds_behind = 0;
	if (thread->closed || stack_change_bottom(&thread->inbox, STACK_EMPTY, STACK_SLEEPING))
		heddle__poller_sleep(&thread->poller, until_ns);
}

bool heddle__io_serve(struct io_thread *thread)
{
	while (!thread->closed || thread->aborted) {
		if (!thread->arrived && has_mail(thread))
			empty_inbox(thread, STACK_EMPTY);
		if (unlikely(!adopt_arrived(thread))) {
			thread->wants_help = false;
			return true;
		}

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
	return false;
}
