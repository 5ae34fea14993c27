/* Metrics in the Prometheus text format. It wants each family in one piece, so every pool is read before any is
 * written. */
#include "base/text.h"
#include "observe/names.h"
#include "os/clock.h"
#include "pool/pool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A series for each power of two from a microsecond to a minute: every fourth bucket of these. */
#define FIRST_BUCKET 35
#define LAST_BUCKET 139

struct reading {
	char name[QUOTED_BYTES(HEDDLE_MAX_NAME)];
	size_t namesakes; /* earlier pools with the same label */
	uint64_t in_state[HEDDLE_TERMINATED + 1];
	uint64_t core, max, workers, largest, active, queued, timers, completed;
	struct heddle_metrics metrics;
};

enum kind {
	GAUGE,
	COUNTER,
	COUNTER_OF_NS,
	HISTOGRAM,
};

#define AT(field) offsetof(struct reading, field)

static const char *const outcomes[] = {"succeeded", "failed", "cancelled", "discarded", "expired", NULL};
static const char *const reasons[] = {"full", "shutdown", "resource", NULL};

static const struct family {
	const char *name, *help;
	enum kind kind;
	size_t offset;		   /* in a reading */
	const char *label;	   /* if it has several series for each pool */
	const char *const *values; /* the label's, one for each consecutive field */
} families[] = {
	{"state", "1 for the state that the pool is in.", GAUGE, AT(in_state), "state", heddle__state_names},
	{"workers", "Live workers.", GAUGE, AT(workers), NULL, NULL},
	{"active_workers", "Workers inside a task or its hooks.", GAUGE, AT(active), NULL, NULL},
	{"largest_workers", "The peak of live workers.", GAUGE, AT(largest), NULL, NULL},
	{"core_workers", "The core size in force.", GAUGE, AT(core), NULL, NULL},
	{"max_workers", "The maximum size in force.", GAUGE, AT(max), NULL, NULL},
	{"queued_tasks", "Entries in the queue.", GAUGE, AT(queued), NULL, NULL},
	{"timers", "Live timers.", GAUGE, AT(timers), NULL, NULL},
	{"runs_total", "Runs made by workers.", COUNTER, AT(completed), NULL, NULL},
	{"tasks_total", "Tasks that have ended.", COUNTER, AT(metrics.succeeded), "outcome", outcomes},
	{"rejections_total", "Refused submissions.", COUNTER, AT(metrics.rejected_full), "reason", reasons},
	{"worker_starts_total", "Workers started.", COUNTER, AT(metrics.worker_starts), NULL, NULL},
	{"worker_exits_total", "Workers that have exited.", COUNTER, AT(metrics.worker_exits), NULL, NULL},
	{"worker_start_failures_total", "Threads that could not be started.", COUNTER,
	 AT(metrics.worker_start_failures), NULL, NULL},
	{"parks_total", "Times that a worker went to sleep.", COUNTER, AT(metrics.parks), NULL, NULL},
	{"wakes_total", "Times that another thread woke a worker.", COUNTER, AT(metrics.wakes), NULL, NULL},
	{"spin_seconds_total", "Time that idle workers spent spinning.", COUNTER_OF_NS, AT(metrics.spin_ns), NULL,
	 NULL},
	{"queue_wait_seconds", "From submission to start, estimated from samples.", HISTOGRAM, AT(metrics.queue_wait),
	 NULL, NULL},
	{"run_seconds", "Run time of tasks, estimated from samples.", HISTOGRAM, AT(metrics.run_time), NULL, NULL},
	{"timer_lateness_seconds", "From a timer's deadline to its start.", HISTOGRAM, AT(metrics.timer_lateness), NULL,
	 NULL},
};

static void read_pool(struct reading *reading, struct heddle_pool *pool)
{
	const struct sizes sizes = pool_sizes(pool);
	struct text name = {.buffer = reading->name, .size = sizeof(reading->name)};
	struct heddle_stats stats;

	heddle__text_quote(&name, pool_config(pool)->name, QUOTE_FOR_PROMETHEUS);
	heddle_pool_stats(pool, &stats);
	heddle_pool_metrics(pool, &reading->metrics);
	reading->in_state[heddle_pool_state(pool)] = 1;
	reading->core = sizes.core;
	reading->max = sizes.max;
	reading->workers = stats.workers;
	reading->largest = stats.largest_workers;
	reading->active = stats.active_workers;
	reading->queued = stats.queued;
	reading->timers = stats.timers;
	reading->completed = stats.completed;
}

/* Prometheus refuses two series with the same labels, so namesakes after the first are numbered. */
static void open_series(struct text *text, const struct family *family, const char *suffix,
			const struct reading *reading)
{
	heddle__text_print(text, "heddle_%s%s{pool=%s", family->name, suffix, reading->name);
	if (reading->namesakes)
		heddle__text_print(text, ",ordinal=\"%zu\"", reading->namesakes + 1);
}

static void print_seconds(struct text *text, uint64_t ns)
{
	heddle__text_print(text, "%" PRIu64 ".%09" PRIu64, ns / SECOND, ns % SECOND);
}

static void close_series(struct text *text, uint64_t value, bool is_ns)
{
	heddle__text_print(text, "} ");
	if (is_ns)
		print_seconds(text, value);
	else
		heddle__text_print(text, "%" PRIu64, value);
	heddle__text_print(text, "\n");
}

static void print_histogram(struct text *text, const struct family *family, const struct reading *reading,
			    const struct heddle_histogram *histogram)
{
	uint64_t seen = 0;

	for (unsigned bucket = 0; bucket <= LAST_BUCKET; bucket++) {
		seen += histogram->buckets[bucket];
		if (bucket < FIRST_BUCKET || (bucket - FIRST_BUCKET) % 4)
			continue;
		open_series(text, family, "_bucket", reading);
		heddle__text_print(text, ",le=\"");
		print_seconds(text, heddle_bucket_limit_ns(bucket));
		heddle__text_print(text, "\"");
		close_series(text, seen, false);
	}
	open_series(text, family, "_bucket", reading);
	heddle__text_print(text, ",le=\"+Inf\"");
	close_series(text, histogram->count, false);
	open_series(text, family, "_sum", reading);
	close_series(text, histogram->sum_ns, true);
	open_series(text, family, "_count", reading);
	close_series(text, histogram->count, false);
}

static void print_values(struct text *text, const struct family *family, const struct reading *reading,
			 const uint64_t *fields)
{
	size_t index = 0;

	do {
		open_series(text, family, "", reading);
		if (family->label)
			heddle__text_print(text, ",%s=\"%s\"", family->label, family->values[index]);
		close_series(text, fields[index], family->kind == COUNTER_OF_NS);
	} while (family->label && family->values[++index]);
}

static void print_family(struct text *text, const struct family *family, const struct reading *readings, size_t count)
{
	static const char *const types[] = {
		[GAUGE] = "gauge", [COUNTER] = "counter", [COUNTER_OF_NS] = "counter", [HISTOGRAM] = "histogram"};

	heddle__text_print(text, "# HELP heddle_%s %s\n# TYPE heddle_%s %s\n", family->name, family->help, family->name,
			   types[family->kind]);
	for (const struct reading *reading = readings; reading < readings + count; reading++) {
		const void *const field = (const char *)reading + family->offset;

		if (family->kind == HISTOGRAM)
			print_histogram(text, family, reading, field);
		else
			print_values(text, family, reading, field);
	}
}

int heddle_prometheus(struct heddle_pool *const *pools, size_t count, char *text, size_t size)
{
	struct text page;
	int error = heddle__text_begin(&page, text, size);

	for (size_t index = 0; index < count && !error; index++)
		error = pools ? pool_check(pools[index]) : -EINVAL;
	if (error || !count)
		return error;

	struct reading *const readings = calloc(count, sizeof(*readings));

	if (!readings)
		return -ENOMEM;
	for (size_t index = 0; index < count; index++) {
		read_pool(&readings[index], pools[index]);
		for (size_t earlier = 0; earlier < index; earlier++)
			readings[index].namesakes += !strcmp(readings[earlier].name, readings[index].name);
	}
	for (size_t index = 0; index < sizeof(families) / sizeof(*families); index++)
		print_family(&page, &families[index], readings, count);
	free(readings);
	return heddle__text_end(&page);
}
