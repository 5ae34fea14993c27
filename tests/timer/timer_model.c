/* Seeded operations on a pool's timers, with the clock under control, against a plain list of deadlines. */
#include "../races/scene.h"

SUITE(timer_model);

#define TIMERS 600

static struct job *jobs;
static size_t made;
/* Of each waiting timer; 0 for the others. */
static int64_t deadlines_ns[TIMERS];

static int64_t random_delay(void)
{
	static const int64_t odd_ns[] = {INT64_MIN, -1, 0, INT64_MAX - 1, INT64_MAX};
	int64_t other_ns = deadlines_ns[random_below(TIMERS)];

	switch (random_below(8)) {
	case 0:
		return odd_ns[random_below(LENGTH(odd_ns))];
	case 1:
		return random_span(63);
	case 2:
	case 3:
		return other_ns ? other_ns - frozen_ns() : SECOND;
	default:
		return MICROSECOND + random_span(46);
	}
}

static void expect_at(size_t index, int64_t delay_ns)
{
	int64_t room_ns = INT64_MAX - frozen_ns();

	deadlines_ns[index] = frozen_ns() + (delay_ns < 0 ? 0 : delay_ns < room_ns ? delay_ns : room_ns);
	CHECK_EQ(heddle_future_delay_ns(jobs[index].future), deadlines_ns[index] - frozen_ns());
}

/* The waiting timer with the earliest deadline, and of those the first scheduled; or TIMERS. */
static size_t earliest(void)
{
	size_t first = TIMERS;

	for (size_t i = 0; i < made; i++)
		if (deadlines_ns[i] && (first == TIMERS || deadlines_ns[i] < deadlines_ns[first]))
			first = i;
	return first;
}

/* The due timers run in order, and no other has. */
static void check_runs(void)
{
	unsigned turn = 0;

	for (size_t next; (next = earliest()) < TIMERS && deadlines_ns[next] <= frozen_ns();) {
		ENDS(&jobs[next], HEDDLE_SUCCEEDED);
		CHECK_GE(jobs[next].start_turn, turn);
		turn = jobs[next].start_turn;
		deadlines_ns[next] = 0;
	}
	for (size_t i = 0; i < made; i++)
		CHECK(!deadlines_ns[i] || !jobs[i].runs);
}

/* To just before the next deadline, to it exactly, or past many. */
static void pass_time(void)
{
	size_t next = earliest();
	int64_t left_ns = next < TIMERS ? deadlines_ns[next] - frozen_ns() : HOUR;

	advance(left_ns < HOUR && random_below(2) ? left_ns - (int64_t)random_below(2) : random_span(44));
}

static void operate(void)
{
	size_t index = random_below(made + 1);
	int64_t delay_ns = random_delay();
	uint64_t choice = random_below(10);

	if (choice < 5 || index == made) {
		CHECK_OK(schedule(scene, &jobs[made], delay_ns));
		expect_at(made++, delay_ns);
	} else if (choice < 6) {
		CHECK_EQ(cancelling(&jobs[index]), deadlines_ns[index] ? 0 : -EALREADY);
		deadlines_ns[index] = 0;
	} else if (choice < 8) {
		CHECK_EQ(heddle_future_reschedule(jobs[index].future, delay_ns), deadlines_ns[index] ? 0 : -EALREADY);
		if (deadlines_ns[index])
			expect_at(index, delay_ns);
	} else {
		pass_time();
	}
}

Test(timer_model, timers_run_as_a_sorted_list_says)
{
	for (uint64_t seed = 1; seed <= 6; seed++) {
		size_t waiting = 0;

		seed_random(seed);
		freeze_clock();
		stage_parked(HEDDLE_QUEUE_BOUNDED, 1);
		jobs = new_jobs(TIMERS);
		for (made = 0; made < TIMERS; check_runs())
			operate();
		for (size_t i = 0; i < TIMERS; i++) {
			waiting += deadlines_ns[i] != 0;
			deadlines_ns[i] = 0;
		}
		CHECK_EQ(stats_of(scene).timers, waiting);
		CHECK_EQ(stop_pool(scene), waiting);
		finish(scene);
	}
}
