/* Recording durations, and adding a pool's figures up. */
#include "base/sized.h"
#include "probes.h"
#include "worker.h"

#include <stdlib.h>

/* Durations of 0 to 3 ns have a bucket each. From there on, each power of two has four. */
static unsigned bucket_of(uint64_t ns)
{
	if (ns < 4)
		return (unsigned)ns;

	const unsigned shift = 61 - (unsigned)__builtin_clzll(ns);

	return (unsigned)min_size(4 * shift + (size_t)(ns >> shift), HEDDLE_BUCKETS - 1);
}

uint64_t heddle_bucket_limit_ns(unsigned bucket)
{
	if (bucket >= HEDDLE_BUCKETS - 1)
		return UINT64_MAX;
	return bucket < 4 ? bucket : ((uint64_t)(5 + bucket % 4) << (bucket / 4 - 1)) - 1;
}

uint64_t heddle_percentile_ns(const struct heddle_histogram *histogram, double percent)
{
	const double wanted = (double)histogram->count * percent / 100;
	uint64_t seen = 0;

	for (unsigned bucket = 0; bucket < HEDDLE_BUCKETS; bucket++) {
		seen += histogram->buckets[bucket];
		if (seen && (double)seen >= wanted && heddle_bucket_limit_ns(bucket) < histogram->max_ns)
			return heddle_bucket_limit_ns(bucket);
		if (seen && (double)seen >= wanted)
			break;
	}
	return histogram->max_ns;
}

/* The acquires pair with the release, and make the zeros visible. */
static struct histogram *own_histograms(struct pool_stats *stats)
{
	_Atomic(struct histogram *) *const shared = &own_stripe(stats)->histograms;
	struct histogram *histograms = atomic_load_explicit(shared, acquire);

	if (likely(histograms))
		return histograms;

	struct histogram *const made = calloc(DURATIONS, sizeof(*made));

	if (atomic_compare_exchange_strong_explicit(shared, &histograms, made, acq_rel, acquire))
		return made;
	free(made);
	return histograms;
}

void heddle__record(struct pool_stats *stats, enum duration duration, int64_t ns, uint64_t weight)
{
	struct histogram *const histograms = own_histograms(stats);
	const uint64_t value = (uint64_t)max_i64(ns, 0);

	if (!histograms)
		return;

	struct histogram *const histogram = &histograms[duration];
	uint64_t max_ns = atomic_load_explicit(&histogram->max_ns, relaxed);

	while (value > max_ns &&
	       !atomic_compare_exchange_weak_explicit(&histogram->max_ns, &max_ns, value, relaxed, relaxed))
		;
	atomic_fetch_add_explicit(&histogram->sum_ns, value * weight, relaxed);
	atomic_fetch_add_explicit(&histogram->buckets[bucket_of(value)], weight, relaxed);
}

void heddle__count_refusal(struct heddle_pool *pool, uint64_t id, int error, bool full)
{
	const enum refusal other = error == -ESHUTDOWN ? REFUSED_SHUTDOWN : REFUSED_RESOURCE;

	count_shared(&own_stripe(&pool->stats)->refusals[full ? REFUSED_FULL : other]);
	PROBE(reject, pool, id, error);
}

void heddle__stats_destroy(struct pool_stats *stats)
{
	for (unsigned stripe = 0; stripe < STAT_STRIPES; stripe++)
		free(atomic_load_explicit(&stats->stripes[stripe].histograms, relaxed));
}

static uint64_t peek(const _Atomic uint64_t *counter)
{
	return atomic_load_explicit(counter, relaxed);
}

void heddle__merge_workers(struct member *into, const struct member *from)
{
	struct worker *const sum = container_of(into, struct worker, member);
	const struct worker *const worker = (const struct worker *)from;

	count_own(&sum->completed, peek(&worker->completed));
	count_own(&sum->succeeded, peek(&worker->succeeded));
	count_own(&sum->idler.parks, peek(&worker->idler.parks));
	count_own(&sum->idler.wakes, peek(&worker->idler.wakes));
	count_own(&sum->idler.spin_ns, peek(&worker->idler.spin_ns));
}

struct totals {
	struct worker sum;
	unsigned active;
};

static void add_worker(struct member *member, void *context)
{
	struct totals *const totals = context;

	heddle__merge_workers(&totals->sum.member, member);
	totals->active += !!atomic_load_explicit(&container_of(member, struct worker, member)->activity.body, relaxed);
}

void heddle_pool_stats_sized(struct heddle_pool *pool, struct heddle_stats *stats, size_t size)
{
	struct heddle_stats ours = {0};
	struct totals totals = {0};

	if (!pool_check(pool)) {
		heddle__roster_walk(&pool->roster, add_worker, &totals);
		ours.workers = ctl_workers(pool_ctl(pool));
		ours.largest_workers = atomic_load_explicit(&pool->stats.largest_workers, relaxed);
		ours.active_workers = totals.active;
		ours.queued = pool->config.queue == HEDDLE_QUEUE_HANDOFF ? 0 : queue_size(&pool->queue);
		ours.timers = heddle__timers_count(&pool->timers);
		ours.completed = peek(&totals.sum.completed);
	}
	sized_export(stats, size, &ours, sizeof(ours));
}

static void add_histogram(struct heddle_histogram *sum, const struct histogram *histogram)
{
	for (unsigned bucket = 0; bucket < HEDDLE_BUCKETS; bucket++) {
		const uint64_t count = peek(&histogram->buckets[bucket]);

		sum->buckets[bucket] += count;
		sum->count += count;
	}
	sum->sum_ns += peek(&histogram->sum_ns);
	sum->max_ns = (uint64_t)max_i64((int64_t)sum->max_ns, (int64_t)peek(&histogram->max_ns));
}

static void add_stripe(struct heddle_metrics *metrics, const struct stripe *stripe)
{
	const struct histogram *const histograms = atomic_load_explicit(&stripe->histograms, acquire);

	metrics->succeeded += peek(&stripe->endings[HEDDLE_SUCCEEDED]);
	metrics->failed += peek(&stripe->endings[HEDDLE_FAILED]);
	metrics->cancelled += peek(&stripe->endings[HEDDLE_CANCELLED]);
	metrics->discarded += peek(&stripe->endings[HEDDLE_DISCARDED]);
	metrics->expired += peek(&stripe->endings[HEDDLE_EXPIRED]);
	metrics->rejected_full += peek(&stripe->refusals[REFUSED_FULL]);
	metrics->rejected_shutdown += peek(&stripe->refusals[REFUSED_SHUTDOWN]);
	metrics->rejected_resource += peek(&stripe->refusals[REFUSED_RESOURCE]);
	if (histograms) {
		add_histogram(&metrics->queue_wait, &histograms[QUEUE_WAIT]);
		add_histogram(&metrics->run_time, &histograms[RUN_TIME]);
		add_histogram(&metrics->timer_lateness, &histograms[TIMER_LATENESS]);
	}
}

void heddle_pool_metrics_sized(struct heddle_pool *pool, struct heddle_metrics *metrics, size_t size)
{
	struct heddle_metrics ours = {0};
	struct totals totals = {0};

	if (!pool_check(pool)) {
		heddle__roster_walk(&pool->roster, add_worker, &totals);
		ours.succeeded = peek(&totals.sum.succeeded);
		ours.parks = peek(&totals.sum.idler.parks);
		ours.wakes = peek(&totals.sum.idler.wakes);
		ours.spin_ns = peek(&totals.sum.idler.spin_ns);
		ours.worker_starts = peek(&pool->stats.starts);
		ours.worker_exits = peek(&pool->stats.exits);
		ours.worker_start_failures = peek(&pool->stats.start_failures);
		for (unsigned stripe = 0; stripe < STAT_STRIPES; stripe++)
			add_stripe(&ours, &pool->stats.stripes[stripe]);
	}
	sized_export(metrics, size, &ours, sizeof(ours));
}
