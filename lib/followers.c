/* Futures that wait for other futures: continuations, echoes, and the waits for sets. */
#include "admit.h"
#include "base/word_lock.h"
#include "completions.h"
#include "future.h"

#include <stdlib.h>

/* Queues a continuation. Returns an error if it has been claimed and called back here instead, and so must end. */
static int start_continuation(struct heddle_future *future)
{
	struct heddle_pool *const pool = future->pool;
	bool needs_tending = false;
	struct job job;

	future_job(&job, future);
	future_set_stamp(future, stamp_task(pool, &future->task));

	int error = heddle__enqueue_accepted(pool, &job, &needs_tending);

	if (needs_tending)
		heddle__tend(pool);
	if (error && future_claim(future, FUTURE_ENDING)) {
		if (heddle__worker)
			heddle__worker_busy(heddle__worker);
		future_call_back(future, &(struct ending){.outcome = HEDDLE_DISCARDED, .status = error});
	} else if (error) {
		heddle__future_let_go(future);
		error = 0;
	}
	heddle__pool_put(pool);
	return error;
}

/* Tells the echoes from `first` to `end` what to repeat. Their priority is otherwise unused, and has room for it. */
static void pass_result(struct link *first, const struct link *end, struct heddle_result result)
{
	for (; first != end; first = first->next)
		if (future_of_link(first)->kind == FUTURE_ECHO)
			memcpy(&future_of_link(first)->task.priority, &result, sizeof(result));
}

/* Returns false if the follower does not end here. */
static bool follower_ends(struct heddle_future *follower, struct heddle_result *result)
{
	if (future_inherited(follower))
		return false;
	if (follower->kind != FUTURE_ECHO) {
		*result = (struct heddle_result){HEDDLE_DISCARDED, start_continuation(follower)};
		return result->status;
	}
	memcpy(result, &follower->task.priority, sizeof(*result));
	if (future_claim(follower, FUTURE_ENDING))
		return true;
	heddle_future_release(follower);
	return false;
}

/* A work list, not recursion, because a chain of followers that all end at once can be as long as the user likes. */
void heddle__followers_go(struct link *followers, struct heddle_result result)
{
	pass_result(followers, NULL, result);
	while (followers) {
		struct heddle_future *const follower = future_of_link(followers);
		struct link *const rest = followers->next;

		followers = follower_ends(follower, &result) ? heddle__future_announce(follower, result, rest) : rest;
		pass_result(followers, rest, result);
	}
}

void heddle__future_follow(struct heddle_future *future, struct heddle_future *follower)
{
	word_lock(&future->interrupt.lock);

	/* Either this sees the end, or the ender sees the flag and then waits for the lock. */
	const bool ended = atomic_fetch_or_explicit(&future->state, FUTURE_FOLLOWED, acq_rel) & FUTURE_ENDED;

	if (!ended)
		list_push(&future->followers, &follower->timer.link);
	word_unlock(&future->interrupt.lock);
	if (ended) {
		follower->timer.link.next = NULL;
		heddle__followers_go(&follower->timer.link,
				     (struct heddle_result){heddle_future_outcome(future), future->status});
	}
}

int heddle_future_then_sized(struct heddle_future *future, struct heddle_pool *pool, const struct heddle_task *task,
			     size_t size, struct heddle_future **next)
{
	struct heddle_task ours;
	const int error = future && task_import(&ours, task, size) ? pool_check(pool) : -EINVAL;

	if (next)
		*next = NULL;
	if (error)
		return error;
	if (future_inherited(future))
		return -ECHILD;
	if (heddle_is_shutdown(pool)) {
		heddle__count_refusal(pool, 0, -ESHUTDOWN, false);
		return -ESHUTDOWN;
	}

	struct heddle_future *const follower = future_for(pool, FUTURE_QUEUED, &ours, next);

	if (!follower)
		return -ENOMEM;
	pool_get(pool);
	heddle__future_follow(future, follower);
	return 0;
}

static bool all_present(struct heddle_future *const *futures, size_t count)
{
	for (size_t index = 0; index < count; index++)
		if (!futures || !futures[index])
			return false;
	return true;
}

int heddle_future_wait_all(struct heddle_future *const *futures, size_t count, int64_t timeout_ns)
{
	const int64_t deadline_ns = deadline_after(timeout_ns);
	int error = all_present(futures, count) ? 0 : -EINVAL;

	for (size_t index = 0; !error && heddle__frame && index < count; index++)
		error = heddle__frame_holds_up(futures[index]) ? -EDEADLK : 0;
	/* Tasks tend to end in order, so waiting for the last first takes one wake-up, not one each. */
	for (size_t index = count; !error && index--;)
		error = heddle__future_await(futures[index], deadline_ns, 0);
	return error;
}

/* Returns 0, or -ETIMEDOUT if none has ended, or the error that makes waiting pointless. */
static int find_ended(struct heddle_future *const *futures, size_t count, size_t *found)
{
	int error = -EDEADLK;

	for (size_t index = 0; index < count; index++) {
		if (future_state(futures[index]) & FUTURE_ENDED) {
			if (found)
				*found = index;
			return 0;
		}
		if (future_inherited(futures[index]))
			error = -ECHILD;
		else if (error == -EDEADLK && !heddle__frame_holds_up(futures[index]))
			error = -ETIMEDOUT;
	}
	return error;
}

/* Takes an echo off a future that has not ended, so that repeated waits leave nothing behind. */
static void withdraw_echo(struct heddle_future *future, struct heddle_future *echo)
{
	word_lock(&future->interrupt.lock);

	const bool ended = future_state(future) & FUTURE_ENDED;

	if (!ended)
		list_unlink(&echo->timer.link);
	word_unlock(&future->interrupt.lock);
	if (!ended)
		heddle__completions_forget(echo);
}

static int await_any(struct heddle_future *const *futures, size_t count, int64_t deadline_ns)
{
	struct heddle_future **const echoes = reallocarray(NULL, count, sizeof(struct heddle_future *));
	struct heddle_completions *const completions = echoes ? heddle__completions_new() : NULL;
	struct heddle_completion completion;
	size_t watched = 0;

	while (completions && watched < count && (echoes[watched] = heddle__completions_echo(completions, NULL))) {
		completions_note_pool(completions, futures[watched]);
		heddle__future_follow(futures[watched], echoes[watched]);
		watched++;
	}

	const int result =
		watched < count ? -ENOMEM : heddle__completions_await(completions, &completion, 1, deadline_ns);

	while (watched--)
		withdraw_echo(futures[watched], echoes[watched]);
	heddle_completions_destroy(completions);
	free(echoes);
	return result;
}

int heddle_future_wait_any(struct heddle_future *const *futures, size_t count, int64_t timeout_ns, size_t *index)
{
	int result = count && all_present(futures, count) ? find_ended(futures, count, index) : -EINVAL;

	if (result != -ETIMEDOUT)
		return result;
	if (timeout_ns <= 0)
		return heddle_interrupted() ? -EINTR : result;
	result = await_any(futures, count, deadline_after(timeout_ns));
	return result < 0 ? result : find_ended(futures, count, index);
}
