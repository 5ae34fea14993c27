/*
 * Task bodies of a given size.
 *
 * They do a fixed amount of arithmetic instead of watching the clock, so a task that loses its CPU is not shortened.
 */
#include "harness/work.h"

#include "harness/clock.h"
#include "harness/ledger.h"
#include "harness/random.h"
#include "harness/scenario.h"

double steps_per_us;

static enum shape shape;
static int64_t task_ns;
static uint64_t task_steps;

static void compute(uint64_t steps)
{
	uint64_t value = steps;

	for (uint64_t i = 0; i < steps; i++) {
		value = scramble(value);
		__asm__ volatile("" : "+r"(value));
	}
}

double measure_steps_per_us(void)
{
	const uint64_t steps = 100000;
	int64_t best_ns = INT64_MAX;

	for (int attempt = 0; attempt < 20; attempt++) {
		const int64_t start_ns = now_ns();
		int64_t took_ns;

		compute(steps);
		took_ns = now_ns() - start_ns;
		if (took_ns < best_ns)
			best_ns = took_ns;
	}
	return (double)(steps * MICROSECOND) / (double)best_ns;
}

static uint64_t steps_in(int64_t duration_ns)
{
	return (uint64_t)(steps_per_us * (double)duration_ns / MICROSECOND);
}

void compute_for(int64_t duration_ns)
{
	compute(steps_in(duration_ns));
}

static int sized_task(void *id)
{
	const uint64_t random = scramble((uintptr_t)id);

	switch (shape) {
	case SHAPE_FIXED:
		compute(task_steps);
		break;
	case SHAPE_MIXED:
		compute(random % 10 ? task_steps : task_steps * 100);
		break;
	case SHAPE_HEAVY_TAILED:
		compute(task_steps * 1024 / (1 + random % 1024));
		break;
	case SHAPE_BLOCKING:
		sleep_ns(task_ns);
		break;
	}
	return empty_task(id);
}

heddle_fn *choose_task(const struct scenario *scenario)
{
	shape = scenario->shape;
	task_ns = scenario->task_ns;
	task_steps = steps_in(task_ns);
	return task_ns ? sized_task : empty_task;
}
