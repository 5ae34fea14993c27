/* See completions.h. */
#include "completions.h"

#include "base/descriptor.h"

#include <stdlib.h>

enum bottom {
	ARMED,	      /* the next push signals the event */
	ARMED_POLLED, /* and the descriptor */
	AWAKE,	      /* a signal is outstanding */
	CLOSED,	      /* the queue is destroyed */
	BOTTOMS,
};

static struct link bottoms[BOTTOMS];

THREAD_LOCAL struct owed_signal *heddle__held_signal;

static bool is_bottom(const struct link *link)
{
	return (uintptr_t)link - (uintptr_t)bottoms < sizeof(bottoms);
}

static bool is_armed(const struct link *top)
{
	return top == &bottoms[ARMED] || top == &bottoms[ARMED_POLLED];
}

struct heddle_completions *heddle__completions_new(void)
{
	struct heddle_completions *const completions =
		aligned_alloc(alignof(struct heddle_completions), sizeof(*completions));

	if (completions) {
		*completions = (struct heddle_completions){
			.top = &bottoms[ARMED], .references = 1, .generation = current_generation(), .fd = -1};
		lock_init(&completions->lock);
	}
	return completions;
}

int heddle_completions_create(struct heddle_completions **completions)
{
	if (!completions)
		return -EINVAL;

	struct heddle_completions *const made = heddle__watch_forks() ? NULL : heddle__completions_new();

	if (!made)
		return -ENOMEM;
	made->fd = eventfd_open(EFD_SEMAPHORE);
	if (made->fd < 0) {
		const int error = made->fd;

		free(made);
		return error;
	}
	*completions = made;
	return 0;
}

void heddle__completions_put(struct heddle_completions *completions, size_t references)
{
	/* Every user's accesses come before the last one's free. */
	if (atomic_fetch_sub_explicit(&completions->references, references, acq_rel) != references)
		return;
	descriptor_close(completions->fd);
	free(completions);
}

void heddle__completions_signal(struct owed_signal *owed)
{
	struct heddle_completions *const completions = owed->completions;

	if (!completions)
		return;
	owed->completions = NULL;
	event_signal(&completions->event);
	if (owed->polled)
		eventfd_signal(completions->fd);
	heddle__completions_put(completions, 1);
}

static void owe_signal(struct owed_signal owed)
{
	if (heddle__held_signal && !heddle__held_signal->completions)
		*heddle__held_signal = owed;
	else
		heddle__completions_signal(&owed);
}

void heddle__completions_push(struct heddle_completions *completions, struct heddle_future *future)
{
	struct link *top = atomic_load_explicit(&completions->top, relaxed);
	bool referenced = false;

	trail_leave(&future->timer.link);
	do {
		if (top == &bottoms[CLOSED] || generation_inherited(completions->generation)) {
			heddle_future_release(future);
			heddle__completions_put(completions, 1 + referenced);
			return;
		}
		/* Once the future is on the stack it can be taken, and the queue destroyed, before the signal is given.
		 */
		if (is_armed(top) && !referenced) {
			atomic_fetch_add_explicit(&completions->references, 1, relaxed);
			referenced = true;
		}
		future->timer.link.next = top;
		/* Pairs with the exchange in gather(), and is sequentially consistent for the event. */
	} while (
		!atomic_compare_exchange_weak_explicit(&completions->top, &top, &future->timer.link, seq_cst, relaxed));
	PAUSE("pushed");
	if (is_armed(top))
		owe_signal((struct owed_signal){completions, top == &bottoms[ARMED_POLLED]});
	else if (referenced)
		heddle__completions_put(completions, 1);
}

/* Moves the stack to the waiting list, which is empty, and leaves `bottom`. */
static void gather(struct heddle_completions *completions, enum bottom bottom)
{
	struct link *link = atomic_exchange_explicit(&completions->top, &bottoms[bottom], seq_cst);
	const bool any = !is_bottom(link);

	while (!is_bottom(link))
		future_unstack(&link, &completions->waiting);
	completions->signals += any && link == &bottoms[ARMED_POLLED];
}

/* Returns true if there are completions to take. Otherwise the queue is armed. */
static bool refill(struct heddle_completions *completions)
{
	struct link *top = atomic_load_explicit(&completions->top, seq_cst);

	if (top == &bottoms[AWAKE])
		atomic_compare_exchange_strong_explicit(&completions->top, &top,
							&bottoms[completions->polled ? ARMED_POLLED : ARMED], seq_cst,
							seq_cst);
	if (!is_bottom(top)) {
		gather(completions, AWAKE);
		return true;
	}
	/* A signal that is not written yet makes the descriptor readable later, and the take that follows reads it. */
	while (completions->signals && eventfd_consume(completions->fd))
		completions->signals--;
	return false;
}

struct taking {
	struct heddle_completions *completions;
	struct heddle_completion *taken;
	int max, count;
};

static bool take_some(void *context)
{
	struct taking *const taking = context;
	struct heddle_completions *const completions = taking->completions;

	lock_take(&completions->lock);
	while (taking->count < taking->max && (completions->waiting || refill(completions))) {
		struct heddle_future *const future = future_pop(&completions->waiting);

		taking->taken[taking->count++] =
			(struct heddle_completion){future->task.arg, heddle_future_outcome(future), future->status};
		if (future->kind == FUTURE_ECHO)
			list_unlink(&future->echo.watch);
		heddle_future_release(future);
	}
	lock_drop(&completions->lock);
	if (taking->count)
		heddle__completions_put(completions, (size_t)taking->count);
	return taking->count;
}

/* An armed queue is empty, so a waiter can poll it without the lock. */
static bool take_unless_armed(void *context)
{
	const struct taking *const taking = context;

	return !is_armed(atomic_load_explicit(&taking->completions->top, seq_cst)) && take_some(context);
}

int heddle__completions_await(struct heddle_completions *completions, struct heddle_completion *taken, int max,
			      int64_t deadline_ns)
{
	struct taking taking = {completions, taken, max, 0};
	const int error = heddle__await(&completions->event, take_unless_armed, &taking, deadline_ns,
					atomic_load_explicit(&completions->spins, relaxed) ? AWAIT_SPIN : 0);

	return error ? error : taking.count;
}

int heddle_completions_take(struct heddle_completions *completions, struct heddle_completion *taken, int max,
			    int64_t timeout_ns)
{
	struct taking taking = {completions, taken, max, 0};
	int result = taken && max > 0 ? completions_check(completions) : -EINVAL;

	if (result)
		return result;
	if (take_some(&taking) || timeout_ns <= 0)
		return taking.count;
	result = heddle__completions_await(completions, taken, max, deadline_after(timeout_ns));
	return result == -ETIMEDOUT ? 0 : result;
}

/* Until now nobody has paid for the descriptor. */
static void start_polling(struct heddle_completions *completions)
{
	struct link *armed = &bottoms[ARMED];

	completions->polled = true;
	if (!atomic_compare_exchange_strong_explicit(&completions->top, &armed, &bottoms[ARMED_POLLED], seq_cst,
						     seq_cst)) {
		completions->signals++;
		eventfd_signal(completions->fd);
	}
}

int heddle_completions_fd(struct heddle_completions *completions)
{
	const int error = completions_check(completions);

	if (error)
		return error;
	lock_take(&completions->lock);
	if (!completions->polled)
		start_polling(completions);
	lock_drop(&completions->lock);
	return completions->fd;
}

void heddle_completions_destroy(struct heddle_completions *completions)
{
	size_t references = 1;

	if (completions_check(completions))
		return;
	/* A watched future may never end. The echoes last until the queue is closed, so this comes first. */
	for (struct link *next, *link = completions->watches; link; link = next) {
		struct heddle_future *const echo = container_of(link, struct heddle_future, echo.watch);

		next = link->next;
		if (heddle__follower_withdraw(echo)) {
			cell_free(echo);
			references++;
		}
	}
	gather(completions, CLOSED);
	for (struct link *next, *link = completions->waiting; link; link = next, references++) {
		next = link->next;
		heddle_future_release(future_of_link(link));
	}
	heddle__completions_put(completions, references);
}

struct heddle_future *heddle__completions_echo(struct heddle_completions *completions, void *tag)
{
	struct heddle_future *const echo = future_new(FUTURE_ECHO, &(struct heddle_task){.arg = tag}, NULL, 2);

	if (!echo)
		return NULL;
	completions_tie(completions, echo);
	lock_take(&completions->lock);
	list_push(&completions->watches, &echo->echo.watch);
	lock_drop(&completions->lock);
	return echo;
}

void heddle__completions_forget(struct heddle_future *echo)
{
	lock_take(&echo->completions->lock);
	list_unlink(&echo->echo.watch);
	lock_drop(&echo->completions->lock);
	heddle__completions_put(echo->completions, 1);
	cell_free(echo);
}

int heddle_completions_watch(struct heddle_completions *completions, struct heddle_future *future, void *tag)
{
	const int error = future ? completions_check(completions) : -EINVAL;

	if (error)
		return error;
	if (future_inherited(future))
		return -ECHILD;

	struct heddle_future *const echo = heddle__completions_echo(completions, tag);

	if (!echo)
		return -ENOMEM;
	completions_note_pool(completions, future);
	heddle__future_follow(future, echo);
	return 0;
}
