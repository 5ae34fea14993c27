/*
 * Seeded schedules. All fibers share one clock, which ticks at each step and jumps ahead when none is ready.
 *
 * Random switches alone keep threads roughly in step, while most races need one to stand still between two instructions
 * as others go far. So threads are also stalled, in one of two ways. Either there are many stalls, at random and at a
 * few code addresses that the seed picks, which finds races that need several threads held at once. Or there are a few
 * freezes, each long enough for the others to do all that they can. Both favour code that seldom runs over loops.
 */
#include "check/check.h"

#define MAX_STEPS 4000000
/* Scenes wait for milliseconds at most, so a thread that only a later timeout would wake has been forgotten. */
#define MAX_WAIT_NS 5e9
#define SPURIOUS_ODDS 32
#define MAX_FREEZE_NS 2000000

/* Time matters here only so that spins and timeouts end. */
const struct costs costs = {.pause_ns = 25, .clock_ns = 100};
const bool model_recycles = false;

bool weak_memory;

/* The odds are 0, for never, while constructors run. */
static struct {
	double tick_ns;
	unsigned switch_odds, stall_odds, site_odds, freeze_odds, longest_stall;
	uint64_t site_key;
} plan;

static bool one_in(unsigned odds)
{
	return odds && !machine_random(odds);
}

void schedule_start(void)
{
	weak_memory = machine_random(4);
	plan.tick_ns = 20 << machine_random(6);
	plan.switch_odds = 1U << machine_random(7);
	if (one_in(3)) {
		plan.freeze_odds = 64U << machine_random(4);
		return;
	}
	plan.stall_odds = 16U << machine_random(8);
	plan.site_odds = machine_random(4) ? 8U << machine_random(4) : 0;
	plan.longest_stall = 4 + machine_random(7);
	plan.site_key = (uint64_t)machine_random(UINT32_MAX) << 32 | machine_random(UINT32_MAX) | 1;
}

void schedule_count(void)
{
	static unsigned steps;

	if (++steps > MAX_STEPS)
		report_failure("livelock", "the scene has not ended after %d steps", MAX_STEPS);
}

static bool at_chosen_site(void)
{
	return plan.site_odds && !(((uintptr_t)self->site * plan.site_key >> 40) % plan.site_odds);
}

static bool freezes(void)
{
	static uint16_t visits[4093];
	uint16_t *const count = &visits[(uintptr_t)self->site % LENGTH(visits)];

	*count += *count < UINT16_MAX;
	return one_in(plan.freeze_odds * *count);
}

static void stall(double ns)
{
	fiber_set_ready(self, now_ns + ns);
	model_schedule();
}

void model_step(void)
{
	schedule_count();
	now_ns += plan.tick_ns;
	if (plan.freeze_odds && freezes())
		stall(machine_random(MAX_FREEZE_NS));
	else if (one_in(at_chosen_site() ? 2 : plan.stall_odds))
		stall(plan.tick_ns * (1 + machine_random(8U << machine_random(plan.longest_stall))));
	else if (one_in(plan.switch_odds))
		model_schedule();
}

void model_schedule(void)
{
	const double first_ns = fiber_earliest()->ready_ns;
	static struct fiber *ready[MAX_FIBERS];
	unsigned count = 0;

	if (first_ns > now_ns + MAX_WAIT_NS)
		report_failure("deadlock", "every thread sleeps, and none has a timeout within %.0f s",
			       MAX_WAIT_NS / 1e9);
	now_ns = fmax(now_ns, first_ns);
	for (struct fiber *fiber = fibers; fiber < fibers + fiber_count; fiber++)
		if (fiber->ready_ns <= now_ns)
			ready[count++] = fiber;
	fiber_switch(ready[machine_random(count)]);
}

bool model_spurious(void)
{
	return weak_memory && one_in(SPURIOUS_ODDS);
}
