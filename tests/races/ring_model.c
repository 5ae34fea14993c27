/* The ring by itself: seeded operations against an array, and the windows in which it changes level or is filtered. */
#include "pause.h"

#include "ring.h"

SUITE(ring_model);

#define FIRST_SLOTS 512
#define MOST (1 << 18)

static struct ring ring;
/* The model: the numbers of the jobs in the queue are at `first` and up to `end`, modulo MOST. */
static uint64_t numbers[MOST], last_number;
static size_t first, end;

/* Long and short jobs alternate unevenly, so that a slot's stale words would show. */
static struct job job_numbered(uint64_t number)
{
	return (struct job){.note = number,
			    .task = {.arg = &numbers[number % MOST], .priority = number % 3 ? 0 : (int64_t)number}};
}

static void check_job(const struct job *job, uint64_t number)
{
	struct job expected = job_numbered(number);

	CHECK_EQ(job->note, number);
	CHECK(job->task.arg == expected.task.arg && job->task.priority == expected.task.priority);
}

/* Returns how many fitted, of at most 64. */
static size_t push_some(size_t wanted, bool forced)
{
	struct job jobs[64] = {0};
	struct ring_claim claim;
	long count = ring_try_claim(&ring, wanted, &claim) ? (long)wanted
							   : heddle__ring_claim(&ring, wanted, forced, &claim);

	CHECK(count >= 0 && (size_t)count <= wanted);
	CHECK_EQ(count == 0, !forced && end - first >= ring.capacity);
	for (long i = 0; i < count; i++)
		jobs[i] = job_numbered(numbers[end++ % MOST] = ++last_number);
	CHECK(forced || !count || end - first <= ring.capacity);
	if (count)
		ring_publish(&ring, &claim, jobs);
	return (size_t)count;
}

static void push(size_t count)
{
	while (count)
		count -= push_some(min_size(count, 64), true);
}

static void pop(size_t count)
{
	for (struct job job; count--;) {
		CHECK(ring_pop(&ring, &job));
		check_job(&job, numbers[first++ % MOST]);
	}
}

static void drain(void)
{
	struct job job;

	CHECK_EQ(ring_size(&ring), end - first);
	pop(end - first);
	CHECK(!ring_pop(&ring, &job));
}

struct sieve {
	uint64_t divisor;
	bool stops;
	size_t seen;
};

static enum job_verdict take_multiples(const struct job *job, void *context)
{
	struct sieve *sieve = context;
	uint64_t *number = &numbers[(first + sieve->seen++) % MOST];

	check_job(job, *number);
	if (*number % sieve->divisor)
		return JOB_KEEP;
	*number = 0;
	return sieve->stops ? JOB_TAKE_AND_STOP : JOB_TAKE;
}

static int filtering(void *arg)
{
	struct sieve *sieve = arg;
	bool stopped = heddle__ring_filter(&ring, take_multiples, sieve);
	size_t kept = first + sieve->seen;

	for (size_t index = kept; index-- > first;)
		if (numbers[index % MOST])
			numbers[--kept % MOST] = numbers[index % MOST];
	first = kept;
	return stopped;
}

static int trimming(void *unused)
{
	(void)unused;
	heddle__ring_trim(&ring, INT64_MAX);
	return 0;
}

static void operate(uint64_t push_percent)
{
	uint64_t choice = random_below(100);
	size_t count = 1 + (size_t)random_span(6), size = end - first;
	struct sieve sieve = {.divisor = 1 + (uint64_t)random_span(12), .stops = random_below(2)};

	if (choice < 2)
		CHECK(filtering(&sieve) || sieve.seen == size);
	else if (choice < 8)
		trimming(NULL);
	else if (random_below(100) < push_percent)
		push_some(count, !random_below(20));
	else
		pop(min_size(count, size));
	CHECK_EQ(ring_size(&ring), end - first);
}

Test(ring_model, jobs_keep_their_order_across_levels_filters_and_trims)
{
	static const size_t capacities[] = {1, 5, 511, 512, 513, 1500, SIZE_MAX};

	for (size_t i = 0; i < LENGTH(capacities); i++) {
		seed_random(i + 1);
		CHECK_OK(heddle__ring_init(&ring, capacities[i]));
		for (unsigned phase = 0; phase < 60; phase++)
			for (uint64_t percent = phase % 2 ? 15 : 85, left = random_below(1500); left; left--)
				operate(percent);
		drain();
		heddle__ring_destroy(&ring);
	}
}

Test(ring_model, large_rings_are_zeroed_as_the_head_leaves_them)
{
	CHECK_OK(heddle__ring_init(&ring, SIZE_MAX));
	for (int round = 0; round < 3; round++) {
		push(MOST / 2 + 1);
		drain();
		CHECK_GE(ring_level(ring.head), 8);
		trimming(NULL);
		CHECK_EQ(ring_level(ring.head), 0);
	}
	heddle__ring_destroy(&ring);
}

/* Leaves an empty queue at level 2, with a job's remains in every slot of that ring. */
static void start_grown(void)
{
	CHECK_OK(heddle__ring_init(&ring, SIZE_MAX));
	for (int lap = 0; lap < 3; lap++) {
		push(4 * FIRST_SLOTS);
		drain();
	}
	CHECK_EQ(ring_level(ring.head), 2);
}

/* A stale tag in any ring would pass for a job on one of these laps. */
static void finish_ring(void)
{
	for (size_t depth = 1; depth <= 8 * FIRST_SLOTS; depth += depth / 2 + 1) {
		drain();
		push(depth);
	}
	drain();
	heddle__ring_destroy(&ring);
}

static int claiming(void *claim)
{
	return (int)heddle__ring_claim(&ring, 1, false, claim);
}

Test(ring_model, the_head_waits_at_an_exit_that_is_not_left_yet)
{
	struct sieve sieve = {.divisor = 7};
	struct ring_claim claim;
	struct job job;

	CHECK_OK(heddle__ring_init(&ring, SIZE_MAX));
	push(FIRST_SLOTS);
	struct racer *grower = race_to("exit", claiming, &claim);

	numbers[end++] = ++last_number;
	job = job_numbered(last_number);
	push(3 * FIRST_SLOTS);
	pop(FIRST_SLOTS);
	CHECK(!ring_pop(&ring, &(struct job){0}));
	trimming(NULL);
	struct racer *filter = race(filtering, &sieve);

	CHECK(is_held_up(filter));
	CHECK_EQ(resume(grower), 1);
	ring_publish(&ring, &claim, &job);
	resume(filter);
	CHECK_EQ(sieve.seen, 3 * FIRST_SLOTS + 1);
	finish_ring();
}

Test(ring_model, jobs_arrive_at_each_step_of_a_shrink)
{
	static const char *const points[] = {"shrink", "exit", "zero"};

	for (size_t i = 0; i < 2 * LENGTH(points); i++) {
		name_case(points[i / 2]);
		start_grown();
		struct racer *trimmer = race_to(points[i / 2], trimming, NULL);

		/* The many would grow into the ring that is about to be zeroed. */
		push(i % 2 ? 3 * FIRST_SLOTS : 1);
		trimming(NULL);
		resume(trimmer);
		finish_ring();
	}
}

Test(ring_model, a_filter_freezes_the_head_during_a_shrink)
{
	struct sieve sieve = {.divisor = 2};

	start_grown();
	struct racer *trimmer = race_to("shrink", trimming, NULL), *filter = race_to("filter", filtering, &sieve);

	let_run(trimmer);
	EVENTUALLY(ring_level(ring.tail) == 0);
	CHECK(is_held_up(trimmer));
	push(10);
	resume(filter);
	resume(trimmer);
	finish_ring();
}

Test(ring_model, producers_go_on_and_consumers_wait_during_a_filter)
{
	struct sieve sieve = {.divisor = 3};

	CHECK_OK(heddle__ring_init(&ring, SIZE_MAX));
	push(FIRST_SLOTS);
	struct racer *filter = race_to("filter", filtering, &sieve);

	CHECK(!ring_pop(&ring, &(struct job){0}));
	push(2 * FIRST_SLOTS);
	resume(filter);
	CHECK_EQ(sieve.seen, FIRST_SLOTS);
	finish_ring();
}

static int popping(void *job)
{
	return ring_pop(&ring, job);
}

Test(ring_model, race_19_a_ring_is_given_back_under_a_paused_reader)
{
	struct job job;

	start_grown();
	push(1);
	struct racer *reader = race_to("pop", popping, &job);

	drain();
	trimming(NULL);
	CHECK_EQ(ring_level(ring.head), 0);
	push(1);
	CHECK(resume(reader));
	check_job(&job, numbers[first++ % MOST]);
	finish_ring();
}
