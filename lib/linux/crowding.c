/*
 * Three things crowd a spinner. The kernel often wakes a worker on its submitter's CPU although another is idle, above
 * all in virtual machines, and keeps doing so; the worker then moves away by itself. A worker that was woken on a busy
 * one's CPU has preempted it, and must not keep it waiting. And other threads may want every CPU. Then a spinner is
 * preempted again and again, or sits out a time slice where a sleeper would be woken at once; or it holds up the source
 * of its next task, which shows as tasks that come just after each spin. Either bars spinning for a while, and for
 * longer each time it happens again.
 */
#include "crowding.h"

#include "base/clock.h"
#include "base/cpus.h"
#include "base/testing.h"

#include <sys/resource.h>

#define MOVE_INTERVAL_NS (2 * MILLISECOND)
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

/* Taking a CPU out of its own affinity for a moment is the only way for a thread to leave it. */
static bool leave_cpu(int cpu)
{
	struct cpu_mask allowed, others, found;

	if (sched_getaffinity(0, sizeof(allowed), allowed.sets))
		return false;
	others = allowed;
	CPU_CLR_S((size_t)cpu, sizeof(others), others.sets);
	if (sched_setaffinity(0, sizeof(others), others.sets))
		return false;
	PAUSE("left_cpu");
	/* The move can take a time slice. An affinity that someone else has set meanwhile stands. */
	if (!sched_getaffinity(0, sizeof(found), found.sets) && !CPU_EQUAL_S(sizeof(found), found.sets, others.sets))
		return false;
	return !sched_setaffinity(0, sizeof(allowed), allowed.sets);
}

bool heddle__crowding_allows_spin(struct crowding *crowding, int64_t now_ns)
{
	static THREAD_LOCAL bool has_moved;
	const int cpu = sched_getcpu();
	const bool with_submitter = cpu == atomic_load_explicit(&crowding->submitter_cpu, relaxed);

	if (now_ns < atomic_load_explicit(&crowding->barred_ns, relaxed)) {
		/* The CPU that it moved to was not free after all, and the kernel would go on waking it there. */
		if (has_moved && !with_submitter)
			leave_cpu(cpu);
		has_moved = false;
		return false;
	}
	if (likely(!with_submitter))
		return true;
	if (now_ns < atomic_load_explicit(&crowding->moved_ns, relaxed) + MOVE_INTERVAL_NS)
		return false;
	atomic_store_explicit(&crowding->moved_ns, now_ns, relaxed);
	has_moved = true;
	return leave_cpu(cpu);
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
