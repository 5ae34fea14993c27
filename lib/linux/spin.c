/*
 * How long a searcher spins.
 *
 * Waking a worker costs tens of microseconds, so spinning pays when the next task comes about that soon. The pool keeps
 * a moving average of how long searches take, slept through or not. While it is short, one searcher spins for several
 * times the average, which covers nearly all random gaps; once it is long, searchers sleep at once.
 */
#include "idle.h"

#include "base/clock.h"

#define LONG_GAP_NS (500 * MICROSECOND) /* longer gaps count as this, so that a burst is noticed soon */
#define MIN_SPIN_NS (30 * MICROSECOND)
#define GAPS_COVERED 8
#define STALL_NS (8 * MICROSECOND)

bool heddle__idle_end_search(struct idle *idle, struct idler *idler, bool found_task)
{
	if (!found_task)
		idle_leave_post(idle, idler);
	/* A short task's end may be held up by the taking of the next post. */
	prefetch_for_write(&idle->post);

	const bool was_last =
		!idler->post.held &&
		idle_wants_wake(atomic_fetch_sub_explicit(&idle->counts, IDLE_SEARCHER, seq_cst) - IDLE_SEARCHER);

	if (found_task && idle_may_spin(idle)) {
		idler->ticket = heddle__crowding_note_busy(&idle->crowding);
		heddle__crowding_note_arrival(&idle->crowding, idler->now_ns);
	}
	if (idler->since_ns) {
		const int64_t average_ns = atomic_load_explicit(&idle->gap_ns, relaxed);
		const int64_t gap_ns = found_task ? min_i64(idler->now_ns - idler->since_ns, LONG_GAP_NS) : LONG_GAP_NS;

		atomic_store_explicit(&idle->gap_ns, average_ns + (gap_ns - average_ns) / 16, relaxed);
	}
	idler->post.served = idler->post.held;
	idler->post.held = false;
	return was_last;
}

bool heddle__idle_woke_early(struct idle *idle, const struct idler *idler)
{
	const int64_t due_ns = atomic_load_explicit(idle->due_ns, relaxed);

	return idler->leading && due_ns > idler->now_ns && heddle__alarm_is_near(&idle->alarm, due_ns - idler->now_ns);
}

/* Until when this search may spin in the hope of a task. */
static int64_t hope_until(struct idle *idle, const struct idler *idler)
{
	const int64_t gap_ns = atomic_load_explicit(&idle->gap_ns, relaxed);

	if (idle->spin == HEDDLE_SPIN_ALWAYS)
		return idler->now_ns + MILLISECOND;
	if (gap_ns > SHORT_GAP_NS)
		return 0;
	return idler->since_ns + MIN_SPIN_NS + GAPS_COVERED * gap_ns;
}

static bool take_turn(struct idle *idle, int64_t now_ns)
{
	const unsigned max_spinners = atomic_load_explicit(&idle->max_spinners, relaxed);
	unsigned spinners = atomic_load_explicit(&idle->spinners, relaxed);

	if (spinners >= max_spinners ||
	    (idle->spin == HEDDLE_SPIN_ADAPTIVE && !heddle__crowding_allows_spin(&idle->crowding, now_ns)) ||
	    heddle__crowding_has_busy_worker(&idle->crowding))
		return false;
	while (spinners < max_spinners)
		if (atomic_compare_exchange_weak_explicit(&idle->spinners, &spinners, spinners + 1, relaxed, relaxed))
			return true;
	return false;
}

static bool poll_until(struct idle *idle, struct idler *idler, int64_t end_ns, const struct lookout *lookout)
{
	/* Another searcher may be about to wake on this CPU, and that is no sign of a crowd. */
	const bool alone = (uint32_t)atomic_load_explicit(&idle->counts, relaxed) == !idler->post.held;

	/* A test may have stopped the clock, so the rounds are bounded too. */
	for (int64_t rounds = end_ns - idler->now_ns; rounds > 0 && idler->now_ns < end_ns; rounds -= 4) {
		const int64_t before_ns = idler->now_ns;

		if (lookout->ready(idler))
			return true;
		cpu_relax(1);
		idler->now_ns = clock_now();
		if (idler->now_ns - before_ns > (alone ? STALL_NS : LONG_STALL_NS))
			heddle__crowding_note_stall(&idle->crowding, idler->now_ns, idler->now_ns - before_ns);
		if (idler->now_ns >= atomic_load_explicit(idle->due_ns, relaxed))
			return true;
	}
	return false;
}

/* Only a worker that has just run out of work reads it, never one that has been woken for a task or a timer. */
static bool should_read_quota(struct idle *idle, const struct idler *idler)
{
	return idler->now_ns >= atomic_load_explicit(&idle->quota_due_ns, relaxed) &&
	       idler->since_ns == idler->now_ns && !heddle__idle_woke_early(idle, idler);
}

/* Meanwhile the worker does not count as a searcher, so a new task wakes another. It must look for work afterwards. */
static void read_quota(struct idle *idle, struct idler *idler, const struct lookout *lookout)
{
	idle_leave_post(idle, idler);
	atomic_fetch_sub_explicit(&idle->counts, IDLE_SEARCHER, seq_cst);
	if (!lookout->ready(idler))
		heddle__idle_follow_quota(idle);
	atomic_fetch_add_explicit(&idle->counts, IDLE_SEARCHER, seq_cst);
}

enum spin_result heddle__idle_spin(struct idle *idle, struct idler *idler, const struct lookout *lookout)
{
	if (unlikely(should_read_quota(idle, idler))) {
		read_quota(idle, idler, lookout);
		return SPIN_FOUND;
	}
	if (!idle_may_spin(idle))
		return SPIN_TIRED;

	const int64_t start_ns = idler->now_ns;
	const int64_t due_ns = atomic_load_explicit(idle->due_ns, relaxed);
	const int64_t hope_ns = hope_until(idle, idler);
	const bool hopes = hope_ns > start_ns && take_turn(idle, start_ns);
	const bool awaits_timer = !idle_has_leader(idle) && heddle__alarm_is_near(&idle->alarm, due_ns - start_ns);

	if (!hopes && !awaits_timer)
		return SPIN_TIRED;
	if (hopes)
		heddle__idle_try_post(idle, idler, lookout);
	else
		idle_leave_post(idle, idler);

	const bool found = poll_until(idle, idler, max_i64(hopes ? hope_ns : 0, awaits_timer ? due_ns : 0), lookout);

	count_own(&idler->spin_ns, (uint64_t)(idler->now_ns - start_ns));
	if (hopes)
		atomic_fetch_sub_explicit(&idle->spinners, 1, relaxed);
	else
		heddle__alarm_charge(&idle->alarm, idler->now_ns - start_ns);
	if (found)
		return SPIN_FOUND;
	if (hopes && idle->spin == HEDDLE_SPIN_ADAPTIVE)
		crowding_note_vain_spin(&idle->crowding, idler->now_ns);
	return hopes && idle->spin == HEDDLE_SPIN_ALWAYS ? SPIN_PAUSED : SPIN_TIRED;
}
