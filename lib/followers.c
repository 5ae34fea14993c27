/*
 * Futures that wait for other futures: continuations, echoes, and the waits for sets.
 *
 * A follower has no reference to its parent. Instead the parent's ender clears `follows`, under the follower's lock,
 * before it lets the parent go. So whoever has that lock and finds `follows` set can safely take the parent's too.
 */
#include "admit.h"
#include "base/word_lock.h"
#include "completions.h"
#include "future.h"

static void start_continuation(struct heddle_future *future)
{
	struct heddle_pool *const pool = future->pool;
	struct job job;

	future_job(&job, future, JOB_CONTINUATION);
	future_set_stamp(future, stamp_task(pool, &future->task));

	const int error = heddle__enqueue_accepted(pool, &job);

	if (error)
		heddle__future_drop_held(future, &(struct ending){.outcome = HEDDLE_DISCARDED, .status = error});
	heddle__pool_put(pool);
}

static void start_follower(struct heddle_future *follower)
{
	if (future_inherited(follower))
		return;
	if (follower->kind == FUTURE_CONTINUATION)
		start_continuation(follower);
	else if (future_claim(follower, FUTURE_ENDING))
		heddle__future_end(follower, follower->echo.result.outcome, follower->echo.result.status);
	else
		heddle_future_release(follower);
}

/*
 * Starting a follower can end it at once, and a chain of those can be as long as the user likes. So a call from inside
 * another only adds to that one's work list. User code has a frame of its own, and so never waits behind the list.
 */
void heddle__followers_go(struct link *followers)
{
	if (heddle__frame && heddle__frame->followers) {
		*heddle__frame->followers =
			list_reverse(list_reverse(followers, NULL, NULL), NULL, *heddle__frame->followers);
		return;
	}

	struct frame frame ON_EXIT(frame_leave) = {.followers = &followers};

	frame_enter(&frame);
	while (followers) {
		struct heddle_future *const follower = future_of_link(followers);

		followers = followers->next;
		start_follower(follower);
	}
}

/* Under the follower's lock. */
static void stop_following(struct heddle_future *follower)
{
	if (follower->follows)
		follower->place = PLACE_NONE;
	follower->follows = false;
}

static void pass_result(struct heddle_future *follower, struct heddle_result result)
{
	if (follower->kind != FUTURE_CONTINUATION)
		follower->echo.result = result;
}

struct link *heddle__followers_detach(struct heddle_future *future, struct heddle_result result)
{
	word_lock(&future->interrupt.lock);

	struct link *const followers = list_reverse(future->followers, NULL, NULL);

	word_unlock(&future->interrupt.lock);
	for (struct link *link = followers; link; link = link->next) {
		struct heddle_future *const follower = future_of_link(link);

		pass_result(follower, result);
		word_lock(&follower->interrupt.lock);
		stop_following(follower);
		word_unlock(&follower->interrupt.lock);
	}
	return followers;
}

bool heddle__follower_withdraw(struct heddle_future *follower)
{
	bool withdrawn = false;

	word_lock(&follower->interrupt.lock);
	if (follower->follows) {
		struct heddle_future *const parent = follower->parent;

		PAUSE("withdraw");
		word_lock(&parent->interrupt.lock);
		withdrawn = !(future_state(parent) & FUTURE_ENDED);
		if (withdrawn)
			list_unlink(&follower->timer.link);
		word_unlock(&parent->interrupt.lock);
	}
	stop_following(follower);
	word_unlock(&follower->interrupt.lock);
	return withdrawn;
}

void heddle__future_follow(struct heddle_future *future, struct heddle_future *follower)
{
	word_lock(&future->interrupt.lock);

	/* Either this sees the end, or the ender sees the flag and then waits for the lock. */
	const bool ended = atomic_fetch_or_explicit(&future->state, FUTURE_FOLLOWED, acq_rel) & FUTURE_ENDED;

	if (!ended) {
		follower->follows = true;
		follower->parent = future;
		list_push(&future->followers, &follower->timer.link);
	}
	word_unlock(&future->interrupt.lock);
	if (ended) {
		pass_result(follower, (struct heddle_result){heddle_future_outcome(future), future->status});
		start_follower(follower);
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

	struct heddle_future *const follower = future_for(pool, FUTURE_CONTINUATION, &ours, next);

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
		error = heddle__future_would_deadlock(futures[index], !deadline_ns) ? -EDEADLK : 0;
	/* Tasks tend to end in order, so waiting for the last first takes one wake-up, not one each. */
	for (size_t index = count; !error && index--;)
		error = heddle__future_await(futures[index], deadline_ns, 0);
	return error;
}

/* Returns 0, or -ETIMEDOUT if none has ended, or the error that makes waiting pointless. */
static int find_ended(struct heddle_future *const *futures, size_t count, bool polls, size_t *found)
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
		else if (error == -EDEADLK && !heddle__future_would_deadlock(futures[index], polls))
			error = -ETIMEDOUT;
	}
	return error;
}

static int await_any(struct heddle_future *const *futures, size_t count, int64_t deadline_ns)
{
	struct heddle_completions *const completions = heddle__completions_new();
	struct heddle_completion completion;
	int result = completions ? 0 : -ENOMEM;

	for (size_t index = 0; !result && index < count; index++)
		result = heddle_completions_watch(completions, futures[index], NULL);
	if (!result)
		result = heddle__completions_await(completions, &completion, 1, deadline_ns);
	heddle_completions_destroy(completions);
	return result;
}

int heddle_future_wait_any(struct heddle_future *const *futures, size_t count, int64_t timeout_ns, size_t *index)
{
	int result =
		count && all_present(futures, count) ? find_ended(futures, count, timeout_ns <= 0, index) : -EINVAL;

	if (result != -ETIMEDOUT)
		return result;
	if (timeout_ns <= 0)
		return heddle_interrupted() ? -EINTR : result;
	result = await_any(futures, count, deadline_after(timeout_ns));
	return result < 0 ? result : find_ended(futures, count, true, index);
}
