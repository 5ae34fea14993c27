/* Pools that grow before they queue: every kind of waiting work is entitled to a worker. */
#include "../support/ledger.h"

SUITE(elastic);

static struct heddle_pool *elastic_pool(enum heddle_queue queue, unsigned max_workers, int64_t keep_alive_ns)
{
	struct heddle_config config = config_of(queue, 0, max_workers);

	config.grow_first = queue != HEDDLE_QUEUE_HANDOFF;
	config.keep_alive_ns = keep_alive_ns;
	return create_pool(config);
}

Test(elastic, TIMER_4_a_timer_runs_beside_a_blocked_task_whichever_came_first)
{
	FOR_EACH_QUEUE (queue) {
		for (int timer_first = 0; timer_first < 2; timer_first++) {
			struct heddle_pool *pool = elastic_pool(queue, 8, HOUR);
			struct job *timer = new_jobs(1);

			if (timer_first)
				CHECK_OK(schedule(pool, timer, MOMENT));
			occupy(pool, 2);
			if (!timer_first)
				CHECK_OK(schedule(pool, timer, MOMENT));
			ENDS(timer, HEDDLE_SUCCEEDED);
			finish(pool);
		}
	}
}

Test(elastic, TIMER_4_timers_that_block_get_a_worker_each_up_to_max)
{
	FOR_EACH_QUEUE (queue) {
		struct heddle_pool *pool = elastic_pool(queue, 4, HOUR);
		struct job *timers = held_jobs(6);

		for (int i = 0; i < 6; i++)
			CHECK_OK(schedule(pool, &timers[i], MILLISECOND));
		EVENTUALLY(stats_of(pool).active_workers == 4);
		CHECK_EQ(stats_of(pool).workers, 4);
		CHECK_OK(heddle_pool_resize(pool, 0, 8));
		EVENTUALLY(stats_of(pool).active_workers == 6);
		finish(pool);
	}
}

static uint64_t parks_of(struct heddle_pool *pool)
{
	struct heddle_metrics metrics;

	heddle_pool_metrics(pool, &metrics);
	return metrics.parks;
}

static bool stays_asleep(struct heddle_pool *pool)
{
	const uint64_t parks = parks_of(pool);

	pause_ns(3 * MOMENT);
	return parks_of(pool) == parks;
}

Test(elastic, TIMER_4_WORKER_2_the_worker_that_waits_for_timers_sleeps_and_goes_with_the_last)
{
	for (int fires = 0; fires < 2; fires++) {
		struct heddle_pool *pool = elastic_pool(HEDDLE_QUEUE_HANDOFF, 8, 0);
		struct job *blocker = occupy(pool, 1), *timer = new_jobs(1);

		CHECK_OK(schedule(pool, timer, HOUR));
		EVENTUALLY(stats_of(pool).workers == 2 && stays_asleep(pool));
		CHECK_OK(fires ? heddle_future_reschedule(timer->future, 0)
			       : heddle_future_cancel(timer->future, false));
		EVENTUALLY(stats_of(pool).workers == 1);
		let_go(blocker, 1);
		EVENTUALLY(stats_of(pool).workers == 0);
		finish(pool);
	}
}

Test(elastic, SIZE_4_raising_max_starts_workers_for_the_queued_tasks)
{
	FOR_EACH_HOLDING_QUEUE (queue) {
		struct heddle_pool *pool = elastic_pool(queue, 1, HOUR);

		submit_all(pool, held_jobs(5), 5);
		CHECK_OK(heddle_pool_resize(pool, 0, 3));
		EVENTUALLY(stats_of(pool).active_workers == 3);
		CHECK_OK(heddle_pool_resize(pool, 0, 100));
		EVENTUALLY(stats_of(pool).active_workers == 5);
		CHECK_EQ(stats_of(pool).workers, 5);
		finish(pool);
	}
}

static void call_again_and_again(void *pool)
{
	for (int i = 0; i < 500; i++) {
		struct heddle_future *future;

		CHECK_OK(heddle_submit(pool, &(struct heddle_task){.run = do_nothing}, &future));
		CHECK_OK(heddle_future_wait(future, PATIENCE));
		heddle_future_release(future);
	}
}

Test(elastic, QUEUE_4_n_callers_are_never_refused_by_n_workers_that_keep_retiring)
{
	struct heddle_pool *pool = elastic_pool(HEDDLE_QUEUE_HANDOFF, 3, 0);

	run_together(3, call_again_and_again, pool);
	finish(pool);
}
