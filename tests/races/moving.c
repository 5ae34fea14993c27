/* A spinner that shares its CPU: with its submitter, which it leaves, or with a busy worker. */
#include "pause.h"

#include "../ledger.h"
#include "crowding.h"

#include <sched.h>

SUITE(moving);

static atomic_int mover, crowded_cpu;

static cpu_set_t own_cpus(void)
{
	cpu_set_t cpus;

	CHECK_OK(sched_getaffinity(0, sizeof(cpus), &cpus));
	return cpus;
}

static cpu_set_t pin(pid_t thread, int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET((size_t)cpu, &cpus);
	CHECK_OK(sched_setaffinity(thread, sizeof(cpus), &cpus));
	return cpus;
}

/* Asks to spin on the submitter's CPU, stores the affinity that this leaves, and returns the answer. */
static int moving(void *cpus)
{
	struct crowding crowding = {0};
	bool allowed;

	mover = gettid();
	/* The kernel may move the thread between the two calls. */
	do {
		heddle__crowding_note_submitter(&crowding);
		crowded_cpu = crowding.submitter_cpu;
		allowed = heddle__crowding_allows_spin(&crowding, SECOND);
	} while (!crowding.moved_ns);
	*(cpu_set_t *)cpus = own_cpus();
	return allowed;
}

Test(moving, the_affinity_is_restored_and_a_pinned_thread_stays)
{
	cpu_set_t before = own_cpus(), after;

	CHECK_EQ(moving(&after), CPU_COUNT(&before) > 1);
	CHECK(CPU_EQUAL(&before, &after));
	before = pin(0, sched_getcpu());
	CHECK(!moving(&after));
	CHECK(CPU_EQUAL(&before, &after));
}

Test(moving, an_affinity_that_is_set_during_the_move_stands)
{
	cpu_set_t wanted = own_cpus(), after;

	if (CPU_COUNT(&wanted) < 2)
		cr_skip_test("a move needs two CPUs");
	struct racer *racer = race_to("left_cpu", moving, &after);

	wanted = pin(mover, crowded_cpu);
	CHECK(!resume(racer));
	CHECK(CPU_EQUAL(&wanted, &after));
}

static struct heddle_metrics metrics_of(struct heddle_pool *pool)
{
	struct heddle_metrics metrics;

	heddle_pool_metrics(pool, &metrics);
	return metrics;
}

static bool spins_for_a_moment(struct heddle_pool *pool)
{
	const uint64_t before_ns = metrics_of(pool).spin_ns;

	pause_ns(MOMENT);
	return metrics_of(pool).spin_ns > before_ns;
}

Test(moving, no_worker_spins_on_the_cpu_of_a_busy_one)
{
	struct heddle_config config = heddle_config_fixed(2);
	const unsigned cpu = (unsigned)sched_getcpu();

	config.spin = HEDDLE_SPIN_ALWAYS;
	config.cpus = &cpu;
	config.cpu_count = 1;
	struct heddle_pool *pool = create_pool(config);
	struct job *first = occupy(pool, 2);

	let_go(first, 2);
	ALL_END(first, 2, HEDDLE_SUCCEEDED);
	EVENTUALLY(metrics_of(pool).parks && spins_for_a_moment(pool));
	struct job *busy = occupy(pool, 1);

	ENDS(submit_all(pool, new_jobs(1), 1), HEDDLE_SUCCEEDED);
	EVENTUALLY(!spins_for_a_moment(pool));
	let_go(busy, 1);
	EVENTUALLY(spins_for_a_moment(pool));
	finish(pool);
}
