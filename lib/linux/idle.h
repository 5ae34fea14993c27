/*
 * Where workers wait for work.
 *
 * A worker is busy, searching, at a post or parked. A searcher is certain to look for work again, so while there is
 * one, nobody needs waking. In return a searcher that stops, to work or to sleep, first takes itself off the count and
 * then looks once more; and whoever adds work first adds it and then reads the count. All four steps are sequentially
 * consistent, so one side sees the other. A waker counts the worker it wakes as a searcher at once, which merges
 * wake-ups.
 *
 * So a searcher that finds two tasks makes a system call before it starts the first, and one that loses its CPU holds
 * all tasks up. To avoid both, a worker that expects to spin may take a post in place of searching: it names the place
 * in the queue of the next job, and answers for that job alone. Whoever adds a later one finds no searcher, and waits a
 * moment or wakes a worker. A post lapses when its job is taken; to leave it otherwise, the worker searches again.
 * Several workers may hold the same one.
 *
 * One parked worker, the leader, sleeps on the alarm and not on its futex. It is woken for a task only as a last
 * resort.
 */
#pragma once

#include "alarm.h"
#include "base/idler.h"
#include "crowding.h"

#include <heddle/config.h>

#define IDLE_SEARCHER UINT64_C(1)
#define IDLE_PARKED (UINT64_C(1) << 32)
/* While searches take less than this on average, a worker spins. */
#define SHORT_GAP_NS INT64_C(120000)
#define IDLE_WORDS (HEDDLE_MAX_WORKERS / 32 + 32)

enum idle_leader {
	LEADER_NONE,
	LEADER_ASLEEP,
	LEADER_WOKEN,
};

struct idle {
	CACHE_ALIGNED _Atomic uint64_t counts; /* searchers, and above them parked workers */
	_Atomic uint64_t post;		       /* the place of the latest post, plus one; or 0 */
	atomic_bool waking; /* a hint: a submitter has tried to wake one worker, and none has started since */
	/* What the spinners share. Submitters touch this line only to wake a worker. */
	CACHE_ALIGNED atomic_uint spinners;
	struct crowding crowding;
	_Atomic int64_t gap_ns; /* a moving average of how long a search takes to find a task */
	enum heddle_spin spin;
	atomic_uint max_spinners;
	unsigned cpus;		      /* in the workers' affinity */
	_Atomic int64_t quota_due_ns; /* when to fit `max_spinners` to the CPU quota again */
	const _Atomic int64_t *due_ns;
	CACHE_ALIGNED _Atomic enum idle_leader leader;
	struct alarm alarm;
	/* A bit for each parked seat. Each word is also the futex of its 32 seats. */
	atomic_uint words_used;
	atomic_uint parked[IDLE_WORDS];
};

/* `due_ns` is when the leader must be awake. `cpus` is how many the workers may run on. `idle` is zeroed. */
void heddle__idle_init(struct idle *idle, enum heddle_spin spin, unsigned cpus, const _Atomic int64_t *due_ns);

/* Sets how many workers of an adaptive pool may spin, from the CPU quota. It may read files. */
void heddle__idle_follow_quota(struct idle *idle);

/* Must precede the first due time. Returns 0 or a negative errno. */
static inline int idle_open_alarm(struct idle *idle)
{
	return heddle__alarm_open(&idle->alarm);
}

static inline void idle_destroy(struct idle *idle)
{
	heddle__alarm_close(&idle->alarm);
}

/* Tells whether threads that wait for this pool's results should spin first. */
static inline bool idle_may_spin(const struct idle *idle)
{
	return atomic_load_explicit(&idle->max_spinners, relaxed);
}

static inline bool idle_wants_wake(uint64_t counts)
{
	return (uint32_t)counts == 0 && counts != 0;
}

/* Starts fetching what idle_needs_wake() reads. */
static inline void idle_warm(const struct idle *idle)
{
	__builtin_prefetch(&idle->counts);
}

/* The job at `place` is the one that this post is for, or had been taken before. */
static inline bool post_covers(uint64_t post, uint64_t place)
{
	return post && (int64_t)(post - place) > 0;
}

static inline bool idle_lacks_searcher(struct idle *idle, uint64_t place)
{
	return idle_wants_wake(atomic_load_explicit(&idle->counts, seq_cst)) &&
	       !post_covers(atomic_load_explicit(&idle->post, seq_cst), place);
}

/* Ask after claiming places up to `place`. If true, call heddle__idle_wake_soon(). */
static inline bool idle_needs_wake(struct idle *idle, uint64_t place)
{
	return idle_lacks_searcher(idle, place) || atomic_load_explicit(&idle->waking, relaxed);
}

static inline bool idle_has_leader(struct idle *idle)
{
	return atomic_load_explicit(&idle->leader, seq_cst) != LEADER_NONE;
}

/* Makes sure that a worker is searching, unless all are busy. */
void heddle__idle_wake_one(struct idle *idle);

/* Wakes a worker although another is searching. */
void heddle__idle_wake_another(struct idle *idle);

/* heddle__idle_wake_one() for the submitter of jobs up to `place`, which first gives a busy worker a moment to come
 * back. */
void heddle__idle_wake_soon(struct idle *idle, uint64_t place, bool from_outside);

void heddle__idle_wake_all(struct idle *idle);

/* Call after bringing the due time forward. */
void heddle__idle_due_sooner(struct idle *idle);

/* `place` is that of the next job to leave the queue. A worker whose last job came by a post may go straight to
 * another. */
void heddle__idle_begin_search(struct idle *idle, struct idler *idler, uint64_t place);

/* For a worker that is about to spin. If a post is unlikely to pay, it is a searcher afterwards. */
void heddle__idle_try_post(struct idle *idle, struct idler *idler, const struct lookout *lookout);

static inline void idle_leave_post(struct idle *idle, struct idler *idler)
{
	if (!idler->post.held)
		return;
	idler->post.held = false;
	atomic_fetch_add_explicit(&idle->counts, IDLE_SEARCHER, seq_cst);
	atomic_store_explicit(&idle->post, 0, seq_cst);
}

/* Returns true if the caller must now look for more work, and wake a worker for it. */
bool heddle__idle_end_search(struct idle *idle, struct idler *idler, bool found_task);

/* Polls for work and the due time for as long as the spin mode allows. */
enum spin_result heddle__idle_spin(struct idle *idle, struct idler *idler, const struct lookout *lookout);

/* Call when the countdown of jobs runs out. It may pause for microseconds. `measure` gives the queue's depth. */
void heddle__idle_pace(struct idle *idle, struct pace *pace, size_t (*measure)(void *context), void *context);

/*
 * Parking has three steps: a searcher prepares, which may make it the leader; looks for work once more and sleeps only
 * if there is none; and finishes, as a searcher again.
 */
void heddle__idle_prepare(struct idle *idle, struct idler *idler);
void heddle__idle_sleep(struct idle *idle, struct idler *idler, int64_t deadline_ns);
void heddle__idle_finish(struct idle *idle, struct idler *idler);

/* Tells a leader that has just slept whether it woke ahead of a timer, to spin until it is due. */
bool heddle__idle_woke_early(struct idle *idle, const struct idler *idler);
