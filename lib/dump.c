/* A pool described for people: its one-line summary, and what each worker is running. */
#include "text.h"
#include "worker.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

/* A worker that ends a task during each of this many looks is not stuck in one. */
#define LOOKS 8

/* Three digits, rounded down, so that a time is never overstated. */
static void print_duration(struct text *text, uint64_t ns)
{
	static const char *const units[] = {"ns", "us", "ms", "s"};
	uint64_t scale = 1;
	unsigned unit = 0;

	for (; unit < 3 && ns / scale >= 1000; unit++)
		scale *= 1000;
	heddle__text_print(text, "%" PRIu64, ns / scale);
	if (unit && ns / scale < 10)
		heddle__text_print(text, ".%02" PRIu64, ns % scale * 100 / scale);
	else if (unit && ns / scale < 100)
		heddle__text_print(text, ".%" PRIu64, ns % scale * 10 / scale);
	heddle__text_print(text, " %s", units[unit]);
}

static void print_percentiles(struct text *text, const char *label, const struct heddle_histogram *histogram)
{
	if (!histogram->count)
		return;
	heddle__text_print(text, "; %s p50 ", label);
	print_duration(text, heddle_percentile_ns(histogram, 50));
	heddle__text_print(text, ", p99 ");
	print_duration(text, heddle_percentile_ns(histogram, 99));
}

static void print_summary(struct text *text, struct heddle_pool *pool)
{
	struct heddle_metrics metrics;
	struct heddle_stats stats;

	heddle_pool_stats(pool, &stats);
	heddle_pool_metrics(pool, &metrics);
	heddle__text_quote(text, pool->config.name, QUOTE_FOR_PEOPLE);
	heddle__text_print(text, " %s: workers %u, active %u, queued %" PRIu64 ", timers %" PRIu64,
			   heddle__state_names[heddle_pool_state(pool)], stats.workers, stats.active_workers,
			   stats.queued, stats.timers);
	heddle__text_print(text,
			   "; succeeded %" PRIu64 ", failed %" PRIu64 ", cancelled %" PRIu64 ", discarded %" PRIu64
			   ", expired %" PRIu64 ", rejected %" PRIu64,
			   metrics.succeeded, metrics.failed, metrics.cancelled, metrics.discarded, metrics.expired,
			   metrics.rejected_full + metrics.rejected_shutdown + metrics.rejected_resource);
	print_percentiles(text, "wait", &metrics.queue_wait);
	print_percentiles(text, "run", &metrics.run_time);
	print_percentiles(text, "late", &metrics.timer_lateness);
}

static int begin(struct text *text, const struct heddle_pool *pool, char *buffer, size_t size)
{
	const int error = heddle__text_begin(text, buffer, size);

	return error ? error : pool_check(pool);
}

int heddle_pool_summary(struct heddle_pool *pool, char *text, size_t size)
{
	struct text summary;
	const int error = begin(&summary, pool, text, size);

	if (error)
		return error;
	print_summary(&summary, pool);
	return heddle__text_end(&summary);
}

/* A copy of one worker's activity. */
struct sighting {
	unsigned number;
	bool whole;
	heddle_fn *body;
	int64_t since_ns;
	uint64_t name[ACTIVITY_NAME_WORDS + 1]; /* the last word stays zero */
};

struct sightings {
	struct sighting *list;
	size_t capacity;
	size_t count; /* may exceed the capacity */
};

/* The acquires pair with the releases in begin_activity() and heddle__note_activity(). */
static bool look_at(const struct worker *worker, struct sighting *sighting)
{
	const struct activity *const activity = &worker->activity;
	const uint64_t completed = atomic_load_explicit(&worker->completed, acquire);

	sighting->body = atomic_load_explicit(&activity->body, acquire);
	if (!sighting->body)
		return true;
	sighting->since_ns = atomic_load_explicit(&activity->since_ns, acquire);
	for (size_t index = 0; index < ACTIVITY_NAME_WORDS; index++)
		sighting->name[index] = atomic_load_explicit(&activity->name[index], acquire);
	return atomic_load_explicit(&activity->body, acquire) == sighting->body &&
	       atomic_load_explicit(&worker->completed, relaxed) == completed;
}

static void sight_worker(struct member *member, void *context)
{
	const struct worker *const worker = container_of(member, struct worker, member);
	struct sighting sighting = {.number = atomic_load_explicit(&worker->number, relaxed)};
	struct sightings *const sightings = context;

	if (!sighting.number)
		return;
	for (unsigned look = 0; look < LOOKS && !sighting.whole; look++)
		sighting.whole = look_at(worker, &sighting);
	if (sightings->count < sightings->capacity)
		sightings->list[sightings->count] = sighting;
	sightings->count++;
}

static int by_number(const void *left, const void *right)
{
	const struct sighting *const a = left, *const b = right;

	return (a->number > b->number) - (a->number < b->number);
}

/* The walk may not sleep, so it only copies, into memory that is allocated beforehand. */
static int sight_workers(struct heddle_pool *pool, struct sightings *sightings)
{
	*sightings = (struct sightings){.count = ctl_workers(pool_ctl(pool))};
	do {
		free(sightings->list);
		sightings->capacity = 2 * sightings->count + 8;
		sightings->count = 0;
		sightings->list = calloc(sightings->capacity, sizeof(*sightings->list));
		if (!sightings->list)
			return -ENOMEM;
		heddle__roster_walk(&pool->roster, sight_worker, sightings);
	} while (sightings->count > sightings->capacity);
	qsort(sightings->list, sightings->count, sizeof(*sightings->list), by_number);
	return 0;
}

/* By its symbol if that is exported, or else by the file and address that addr2line(1) takes. */
static void print_body(struct text *text, heddle_fn *body)
{
	void *map = NULL;
	Dl_info found;

	if (!dladdr1((void *)body, &found, &map, RTLD_DL_LINKMAP)) {
		heddle__text_print(text, "function 0x%" PRIxPTR, (uintptr_t)body);
	} else if (found.dli_sname && found.dli_saddr == (void *)body) {
		heddle__text_print(text, "function ");
		heddle__text_quote(text, found.dli_sname, QUOTE_FOR_PEOPLE);
	} else {
		heddle__text_print(text, "function 0x%" PRIxPTR " of ",
				   (uintptr_t)body - (uintptr_t)((const struct link_map *)map)->l_addr);
		heddle__text_quote(text, found.dli_fname, QUOTE_FOR_PEOPLE);
	}
}

static void print_sighting(struct text *text, const struct sighting *sighting, int64_t now_ns)
{
	const char *const name = (const char *)sighting->name;

	heddle__text_print(text, "  worker %u: ", sighting->number);
	if (!sighting->body || !sighting->whole) {
		heddle__text_print(text, "%s\n", sighting->body ? "running short tasks" : "no task");
		return;
	}
	heddle__text_print(text, "running ");
	if (name[0])
		heddle__text_quote(text, name, QUOTE_FOR_PEOPLE);
	else
		print_body(text, sighting->body);
	if (strlen(name) == ACTIVITY_NAME_WORDS * sizeof(*sighting->name))
		heddle__text_print(text, "...");
	heddle__text_print(text, " for ");
	print_duration(text, (uint64_t)max_i64(now_ns - sighting->since_ns, 0));
	heddle__text_print(text, "\n");
}

int heddle_pool_dump(struct heddle_pool *pool, char *text, size_t size)
{
	struct sightings sightings;
	struct text dump;
	int error = begin(&dump, pool, text, size);

	if (!error)
		error = sight_workers(pool, &sightings);
	if (error)
		return error;

	const int64_t now_ns = clock_coarse();

	print_summary(&dump, pool);
	heddle__text_print(&dump, "\n");
	for (size_t index = 0; index < sightings.count; index++)
		print_sighting(&dump, &sightings.list[index], now_ns);
	free(sightings.list);
	return heddle__text_end(&dump);
}
