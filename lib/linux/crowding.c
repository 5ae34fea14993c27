/*
 * Three things crowd a spinner. The kernel often wakes a worker on its submitter's CPU although another is idle, above
 * all in virtual machines; that worker does not spin. A worker that was woken on a busy one's CPU has preempted it, and
 * must not keep it waiting. And other threads may want every CPU. Then a spinner is preempted again and again, or sits
 * out a time slice where a sleeper would be woken at once; or it holds up the source of its next task, which shows as
 * tasks that come just after each spin. Either bars spinning for a while, and for longer each time it happens again.
 */
#include "crowding.h"

#include "base/clock.h"

#include <sched.h>
#include <sys/resource.h>

#define FIRST_BAR_NS (2 * MILLISECOND)
#define MAX_BAR_NS (2 * SECOND)
#define RUNNING_NS (300 * MICROSECOND)
#define STALLS_RUNNING 8
#define RELAPSE_NS (50 * MILLISECOND)
#define TOO_LATE_NS (120 * MICROSECOND)
#define LATE_WEIGHT 96

void heddle__crowding_note_submitter(struct crowding *crowding)
{
	atomic_store_explicit(&crowding->submitter_cpu, sched_getcpu(), relaxed);
}

static unsigned own_slot(void)
{
	return (unsigned)sched_getcpu() % CROWDING_CPUS;
}

unsigned heddle__crowding_note_busy(struct crowding *crowding)
{
	const unsigned slot = own_slot();

	atomic_fetch_add_explicit(&crowding->busy[slot], 1, relaxed);
	return slot + 1;
}

bool heddle__crowding_has_busy_worker(const struct crowding *crowding)
{
	return atomic_load_explicit(&crowding->busy[own_slot()], relaxed);
}

bool heddle__crowding_allows_spin(const struct crowding *crowding, int64_t now_ns)
{
	return now_ns >= atomic_load_explicit(&crowding->barred_ns, relaxed) &&
	       sched_getcpu() != atomic_load_explicit(&crowding->submitter_cpu, relaxed);
}

static void bar(struct crowding *crowding, int64_t now_ns, int64_t first_ns)
{
	const int64_t last_ns = atomic_load_explicit(&crowding->bar_ns, relaxed);
	const bool relapse = now_ns < atomic_load_explicit(&crowding->barred_ns, relaxed) + RELAPSE_NS;
	const int64_t bar_ns = relapse ? min_i64(max_i64(8 * last_ns, FIRST_BAR_NS), MAX_BAR_NS) : first_ns;

	atomic_store_explicit(&crowding->bar_ns, bar_ns, relaxed);
	atomic_store_explicit(&crowding->barred_ns, now_ns + bar_ns, relaxed);
}

/* By chance about one task in a thousand comes too late. It takes several times that to bar spinning. */
void heddle__crowding_note_arrival(struct crowding *crowding, int64_t now_ns)
{
	const bool too_late = now_ns - atomic_load_explicit(&crowding->gave_up_ns, relaxed) < TOO_LATE_NS;
	const unsigned old = atomic_load_explicit(&crowding->suspicion, relaxed);
	const unsigned suspicion = too_late ? old + LATE_WEIGHT : old - !!old;
	const bool convinced = suspicion > 3 * LATE_WEIGHT;

	atomic_store_explicit(&crowding->gave_up_ns, 0, relaxed);
	atomic_store_explicit(&crowding->suspicion, convinced ? 0 : suspicion, relaxed);
	if (convinced)
		bar(crowding, now_ns, FIRST_BAR_NS);
}

void heddle__crowding_note_stall(struct crowding *crowding, int64_t now_ns, int64_t stall_ns)
{
	static THREAD_LOCAL struct {
		long preemptions;
		int64_t time_ns;
		unsigned running;
	} last;
	struct rusage usage;

	/* An interrupt or a hypervisor's pause is no reason to stop: a sleeper would have suffered it too. */
	if (getrusage(RUSAGE_THREAD, &usage) || usage.ru_nivcsw == last.preemptions)
		return;
	last.preemptions = usage.ru_nivcsw;
	last.running = now_ns - last.time_ns < RUNNING_NS ? last.running + 1 : 1;
	last.time_ns = now_ns;
	/* One long stall is often a daemon at its chores, so it only makes the next a relapse. */
	if (stall_ns > LONG_STALL_NS || last.running >= STALLS_RUNNING)
		bar(crowding, now_ns, stall_ns > LONG_STALL_NS ? 0 : FIRST_BAR_NS);
}
