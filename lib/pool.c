/* Making and freeing pools, and changing their settings. */
#include "base/sized.h"
#include "future.h"
#include "jobs.h"
#include "room.h"
#include "worker.h"

#include <stdlib.h>

#define DEFAULT_MAX_TIMERS ((size_t)1 << 24)

static atomic_size_t live_pools;

/* The CPU list and the name follow the struct, in the same block. */
static struct heddle_pool *allocate(const struct heddle_config *config)
{
	const char *const name = config->name ? config->name : "heddle";
	const size_t name_bytes = strlen(name) + 1;
	const size_t cpu_bytes = config->cpus ? config->cpu_count * sizeof(*config->cpus) : 0;
	void *block;

	if (posix_memalign(&block, alignof(struct heddle_pool), sizeof(struct heddle_pool) + cpu_bytes + name_bytes))
		return NULL;

	struct heddle_pool *const pool = memset(block, 0, sizeof(*pool));

	pool->config = *config;
	if (config->cpus)
		pool->config.cpus = memcpy(pool + 1, config->cpus, cpu_bytes);
	pool->config.name = memcpy((char *)(pool + 1) + cpu_bytes, name, name_bytes);
	if (!config->max_timers)
		pool->config.max_timers = DEFAULT_MAX_TIMERS;
	return pool;
}

static int init_queue(struct heddle_pool *pool)
{
	const struct heddle_config *const config = &pool->config;
	const struct queue_shape shape = {.capacity =
						  config->queue == HEDDLE_QUEUE_BOUNDED ? config->capacity : SIZE_MAX,
					  .sorted = config->queue == HEDDLE_QUEUE_PRIORITY,
					  .compare = config->compare ? heddle__job_compare : NULL,
					  .context = pool};

	pool->elastic = config->queue == HEDDLE_QUEUE_HANDOFF || config->grow_first;
	pool->compares = config->compare;
	return heddle__queue_init(&pool->queue, &shape);
}

/* Nothing here can fail. */
static void init_the_rest(struct heddle_pool *pool)
{
	const struct heddle_config *const config = &pool->config;
	const unsigned affinity = heddle__thread_settings_cpus(&pool->thread_settings);

	pool->generation = current_generation();
	pool->sample_chance = sampling_chance(config->sampling);
	atomic_init(&pool->sizes, sizes_of(config->core_workers, config->max_workers));
	atomic_init(&pool->keep_alive_ns, config->keep_alive_ns);
	atomic_init(&pool->core_timeout, config->core_timeout);
	atomic_init(&pool->reject, config->reject);
	atomic_init(&pool->on_reject, config->on_reject);
	atomic_init(&pool->references, 1);
	lock_init(&pool->lock);
	lock_init(&pool->room_lock);
	lock_init(&pool->staff_lock);
	heddle__roster_init(&pool->roster, sizeof(struct worker), heddle__merge_workers);
	heddle__timers_init(&pool->timers, config->max_timers, affinity);
	heddle__idle_init(&pool->idle, config->spin, affinity, &pool->timers.due_ns);
	atomic_fetch_add_explicit(&live_pools, 1, relaxed);
}

int heddle_pool_create_sized(const struct heddle_config *config, size_t size, struct heddle_pool **pool)
{
	struct heddle_config ours;

	if (!pool || heddle__config_import(&ours, config, size))
		return -EINVAL;

	struct heddle_pool *const made = heddle__watch_forks() ? NULL : allocate(&ours);
	int error = made ? heddle__thread_settings_init(&made->thread_settings, &made->config) : -ENOMEM;

	if (error)
		goto free_pool;
	error = heddle_future_create(NULL, &made->termination);
	if (error)
		goto free_settings;
	error = init_queue(made);
	if (error)
		goto free_termination;
	init_the_rest(made);
	*pool = made;
	return 0;

free_termination:
	heddle_future_release(made->termination);
free_settings:
	heddle__thread_settings_destroy(&made->thread_settings);
free_pool:
	free(made);
	return error;
}

void heddle__pool_put(struct heddle_pool *pool)
{
	/* Every user's accesses come before the last one's frees. */
	if (atomic_fetch_sub_explicit(&pool->references, 1, acq_rel) != 1)
		return;
	heddle__queue_destroy(&pool->queue);
	heddle__timers_destroy(&pool->timers);
	heddle__roster_destroy(&pool->roster);
	heddle__stats_destroy(&pool->stats);
	heddle__thread_settings_destroy(&pool->thread_settings);
	heddle_future_release(pool->termination);
	free(pool);
	if (atomic_fetch_sub_explicit(&live_pools, 1, relaxed) == 1)
		heddle__cells_trim();
}

int heddle_pool_destroy(struct heddle_pool *pool)
{
	if (!pool)
		return 0;
	if (pool_inherited(pool))
		return -ECHILD;
	if (heddle__frame_holds_up(pool))
		return -EDEADLK;
	atomic_store_explicit(&pool->destroying, true, seq_cst);
	heddle_shutdown(pool);
	heddle__future_await(pool->termination, HEDDLE_FOREVER, AWAIT_UNINTERRUPTIBLY);
	heddle__join_exited(pool);
	idle_destroy(&pool->idle);
	heddle__pool_put(pool);
	return 0;
}

void heddle_pool_config_sized(struct heddle_pool *pool, struct heddle_config *config, size_t size)
{
	struct heddle_config ours = pool->config;
	const struct sizes sizes = pool_sizes(pool);

	ours.core_workers = sizes.core;
	ours.max_workers = sizes.max;
	ours.keep_alive_ns = atomic_load_explicit(&pool->keep_alive_ns, relaxed);
	ours.core_timeout = atomic_load_explicit(&pool->core_timeout, relaxed);
	ours.reject = atomic_load_explicit(&pool->reject, relaxed);
	ours.on_reject = atomic_load_explicit(&pool->on_reject, relaxed);
	sized_export(config, size, &ours, sizeof(ours));
}

void heddle__pool_changed(struct heddle_pool *pool)
{
	/* Pairs with the last look in park(), and publishes the settings to whoever reads the new count. */
	atomic_fetch_add_explicit(&pool->changes, 1, seq_cst);
	heddle__idle_wake_all(&pool->idle);
}

int heddle_pool_resize(struct heddle_pool *pool, unsigned core_workers, unsigned max_workers)
{
	const int error = pool_check(pool);

	if (error)
		return error;
	if (pool->config.fixed_size || heddle__check_sizes(core_workers, max_workers))
		return -EINVAL;

	const struct sizes sizes = sizes_of(core_workers, max_workers);
	const struct sizes old = atomic_exchange_explicit(&pool_hold(pool)->sizes, sizes, seq_cst);

	if (sizes.core < old.core || sizes.max < old.max)
		heddle__pool_changed(pool);
	if (sizes.core > old.core)
		heddle__staff(pool, min_size((size_t)sizes.core - old.core, queue_size(&pool->queue)));
	if (sizes.max > old.max && pool->elastic)
		heddle__staff(pool, (size_t)sizes.max - old.max);
	room_made(pool);
	heddle__pool_unhold(pool);
	return 0;
}

int heddle_pool_set_keep_alive(struct heddle_pool *pool, int64_t keep_alive_ns, bool core_timeout)
{
	const int error = pool_check(pool);

	if (error)
		return error;
	if (heddle__check_keep_alive(keep_alive_ns, core_timeout))
		return -EINVAL;
	lock_take(&pool_hold(pool)->lock);
	atomic_store_explicit(&pool->keep_alive_ns, keep_alive_ns, relaxed);
	atomic_store_explicit(&pool->core_timeout, core_timeout, relaxed);
	lock_drop(&pool->lock);
	heddle__pool_changed(pool);
	heddle__pool_unhold(pool);
	return 0;
}

int heddle_pool_set_reject(struct heddle_pool *pool, enum heddle_reject reject, heddle_reject_fn *on_reject)
{
	const int error = pool_check(pool);

	if (error)
		return error;
	if (heddle__check_reject(reject))
		return -EINVAL;
	/*
	 * heddle__refuse() reads the function first and the built-in policy second. So a built-in policy is stored only
	 * if it comes into force, and before the function goes.
	 */
	lock_take(&pool->lock);
	if (!on_reject)
		atomic_store_explicit(&pool->reject, reject, seq_cst);
	atomic_store_explicit(&pool->on_reject, on_reject, seq_cst);
	lock_drop(&pool->lock);
	return 0;
}

static int prestart(struct heddle_pool *pool, int limit)
{
	int result = pool_check(pool);
	int started = 0;

	if (result)
		return result;
	pool_hold(pool);
	while (started < limit && !heddle_is_shutdown(pool) &&
	       (result = heddle__start_worker(pool, NULL, pool_sizes(pool).core, HEDDLE_RUNNING)) > 0)
		started++;
	/* Filling the pool fails only if it leaves no worker at all. */
	if (limit > 1 && ctl_workers(pool_ctl(pool)))
		result = 0;
	heddle__pool_unhold(pool);
	return started || result >= 0 ? started : result;
}

int heddle_pool_prestart_one(struct heddle_pool *pool)
{
	return prestart(pool, 1);
}

int heddle_pool_prestart_all(struct heddle_pool *pool)
{
	return prestart(pool, HEDDLE_MAX_WORKERS);
}
