/* Adding a pool's figures up, without holding up any submitter or worker. */
#include "pool/pool.h"

void heddle_pool_stats_sized(struct heddle_pool *pool, struct heddle_stats *stats, size_t size)
{
	struct heddle_stats ours = {0};

	if (!pool_check(pool)) {
		const struct worker_totals totals = heddle__scheduler_totals(pool_scheduler(pool));

		ours.workers = pool_workers(pool);
		ours.largest_workers = (unsigned)read_count(&pool_thread_counts(pool)->largest);
		ours.active_workers = totals.active;
		ours.queued = pool_config(pool)->queue == HEDDLE_QUEUE_HANDOFF ? 0 : queue_size(pool_queue(pool));
		ours.timers = source_count(scheduler_source(pool_scheduler(pool)));
		ours.completed = totals.completed;
	}
	sized_export(stats, size, &ours, sizeof(ours));
}

void heddle_pool_metrics_sized(struct heddle_pool *pool, struct heddle_metrics *metrics, size_t size)
{
	struct heddle_metrics ours = {0};

	if (!pool_check(pool)) {
		const struct worker_totals totals = heddle__scheduler_totals(pool_scheduler(pool));
		const struct thread_counts *const threads = pool_thread_counts(pool);

		ours.succeeded = totals.succeeded;
		ours.parks = totals.parks;
		ours.wakes = totals.wakes;
		ours.spin_ns = totals.spin_ns;
		ours.worker_starts = read_count(&threads->starts);
		ours.worker_exits = read_count(&threads->exits);
		ours.worker_start_failures = read_count(&threads->start_failures);
		heddle__counters_add_to(&pool_executor(pool)->counters, &ours);
	}
	sized_export(metrics, size, &ours, sizeof(ours));
}
