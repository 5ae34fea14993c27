/* The rarer steps in the life of a task. See task.h. */
#include "task.h"

const struct ending heddle__cancelled = {.outcome = HEDDLE_CANCELLED, .status = -ECANCELED};
const struct ending heddle__expired = {.outcome = HEDDLE_EXPIRED, .status = -ETIMEDOUT};

uint64_t heddle__stamp(int64_t now_ns, size_t count)
{
	static _Atomic uint64_t next_free;
	const uint64_t earliest = ((uint64_t)now_ns + SAMPLE_MARK) & ~SAMPLE_MARK;

	if (!PROBE_ATTACHED(submit) && !PROBE_ATTACHED(timer_arm))
		return earliest;

	uint64_t seen = atomic_load_explicit(&next_free, relaxed);
	uint64_t stamp;

	do
		stamp = seen > earliest ? seen : earliest;
	while (!atomic_compare_exchange_weak_explicit(&next_free, &seen, stamp + STAMP_STEP * count, relaxed, relaxed));
	return stamp;
}

uint64_t heddle__stamp_task(const struct heddle_pool *pool, const struct heddle_task *task, bool sampled)
{
	const int64_t now_ns = clock_now();
	const uint64_t stamp = heddle__stamp(now_ns, 1) | (sampled ? heddle__sample(pool->sample_chance, now_ns) : 0);

	PROBE(submit, pool, stamp, task->name, task->run);
	return stamp;
}

bool heddle__tasks_valid(const struct heddle_task *tasks, size_t size, size_t count)
{
	struct heddle_task task;

	if (!tasks)
		return false;
	for (size_t index = 0; index < count; index++)
		if (size == sizeof(task) ? !task_is_valid(&tasks[index])
					 : !task_import(&task, task_at(tasks, size, index), size))
			return false;
	return true;
}

static int missing_body(void *arg)
{
	(void)arg;
	return -EINVAL;
}

void heddle__task_decorate(const struct heddle_pool *pool, struct heddle_task *task)
{
	DEFER_CANCELLATION;

	pool->config.decorate(task, pool->config.context);
	if (!task->run)
		task->run = missing_body;
}

void heddle__task_undecorate(const struct heddle_pool *pool, const struct heddle_task *task)
{
	if (!pool->config.decorate || !pool->config.undecorate)
		return;

	DEFER_CANCELLATION;

	pool->config.undecorate(task, pool->config.context);
}

/* A continuation can end after its pool has, and the hooks' context may have gone with the pool. */
static void call_drop_hook(struct heddle_pool *pool, const struct heddle_task *task, enum heddle_outcome outcome)
{
	struct heddle_pool *held ON_EXIT(pool_unhold) = pool_hold(pool);

	if (ctl_state(pool_ctl(held)) < HEDDLE_TIDYING)
		held->config.on_drop(task, outcome, held->config.context);
}

void heddle__task_call_back(struct run run, struct heddle_future *future, const struct ending *ending)
{
	struct heddle_pool *const pool = run.pool;
	const struct heddle_task *const task = run.task;
	struct frame frame ON_EXIT(frame_leave) = {.pool = pool, .future = future};
	DEFER_CANCELLATION;

	frame_enter(&frame);
	worker_before_callback();
	if (ending->take_back) {
		ending->take_back(task, ending->context);
		return;
	}
	if (pool && pool->config.on_drop && !run.has_run)
		call_drop_hook(pool, task, ending->outcome);
	if (task->done)
		task->done(task->arg, ending->outcome, ending->status);
}

/* Even the coarse clock is too dear for every empty task, so readings thin out while it is seen to stand still. */
void heddle__note_activity(struct activity *activity, const char *name)
{
	const int64_t now_ns = clock_coarse();
	const bool quick = now_ns == atomic_load_explicit(&activity->since_ns, relaxed);
	uint64_t words[ACTIVITY_NAME_WORDS] = {0};
	const size_t length = name ? strnlen(name, sizeof(words)) : 0;

	activity->stride = quick ? (2 * activity->stride + 1) % 32 : 0;
	/* The task after a named one comes here too, to clear the name. */
	activity->countdown = name ? 0 : activity->stride;
	/* The releases keep the count of the last task ahead of these stores, for whoever dumps the worker. */
	atomic_store_explicit(&activity->since_ns, now_ns, release);
	if (name)
		memcpy(words, name, length);
	for (size_t index = 0; index <= length / sizeof(*words) && index < ACTIVITY_NAME_WORDS; index++)
		atomic_store_explicit(&activity->name[index], words[index], release);
}

void heddle__task_failed(const struct heddle_pool *pool, struct heddle_task task, int status)
{
	pool->config.on_failure(&task, status, pool->config.context);
}

void heddle__run_measure(struct heddle_pool *pool, uint64_t stamp, int64_t start_ns, bool was_queued)
{
	const uint64_t weight = sample_weight(stamp & SAMPLE_MARK);

	if (!start_ns)
		return;
	heddle__record(&pool->stats, RUN_TIME, clock_now() - start_ns, weight);
	if (was_queued)
		heddle__record(&pool->stats, QUEUE_WAIT, start_ns - (int64_t)(stamp & ~SAMPLE_MARK), weight);
}
