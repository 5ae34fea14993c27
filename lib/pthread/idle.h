/*
 * Idling in the reference build: workers wait on one condition variable, the leader with a timeout, and each submission
 * signals it while a sleeper is unclaimed. Nobody spins. The calls mean what they do in the native build.
 */
#pragma once

#include "base/idler.h"
#include "word.h"

#include <heddle/config.h>

struct idle {
	CACHE_ALIGNED pthread_mutex_t mutex; /* covers everything; the atomics may also be read without it */
	pthread_cond_t followers, leader;
	atomic_uint unclaimed; /* parked workers that no wake is on its way to, the leader included */
	unsigned wakes;	       /* wakes that no follower has taken yet */
	unsigned round;	       /* counts the wakes of all */
	atomic_bool has_leader;
	bool leader_woken;
	const _Atomic int64_t *due_ns;
};

void heddle__idle_init(struct idle *idle, enum heddle_spin spin, unsigned cpus, const _Atomic int64_t *due_ns);
void heddle__idle_wake_one(struct idle *idle);
void heddle__idle_wake_all(struct idle *idle);
void heddle__idle_due_sooner(struct idle *idle);
void heddle__idle_prepare(struct idle *idle, struct idler *idler);
void heddle__idle_sleep(struct idle *idle, struct idler *idler, int64_t deadline_ns);
void heddle__idle_finish(struct idle *idle, struct idler *idler);

static inline int idle_open_alarm(struct idle *idle)
{
	(void)idle;
	return 0;
}

static inline void idle_destroy(struct idle *idle)
{
	pthread_cond_destroy(&idle->followers);
	pthread_cond_destroy(&idle->leader);
}

static inline bool idle_may_spin(const struct idle *idle)
{
	(void)idle;
	return false;
}

static inline void heddle__idle_wake_soon(struct idle *idle, uint64_t place, bool from_outside)
{
	(void)place;
	(void)from_outside;
	heddle__idle_wake_one(idle);
}

static inline void idle_warm(const struct idle *idle)
{
	(void)idle;
}

static inline bool idle_needs_wake(struct idle *idle, uint64_t place)
{
	(void)place;
	return atomic_load_explicit(&idle->unclaimed, seq_cst);
}

static inline bool idle_has_leader(struct idle *idle)
{
	return atomic_load_explicit(&idle->has_leader, seq_cst);
}

static inline void heddle__idle_begin_search(struct idle *idle, struct idler *idler, uint64_t place)
{
	(void)place;
	(void)idle;
	(void)idler;
}

static inline bool heddle__idle_end_search(struct idle *idle, struct idler *idler, bool found_task)
{
	(void)idler;
	(void)found_task;
	return idle_needs_wake(idle, 0);
}

static inline enum spin_result heddle__idle_spin(struct idle *idle, struct idler *idler, const struct lookout *lookout)
{
	(void)idle;
	(void)idler;
	(void)lookout;
	return SPIN_TIRED;
}

static inline void heddle__idle_pace(struct idle *idle, struct pace *pace, size_t (*measure)(void *context),
				     void *context)
{
	(void)idle;
	(void)measure;
	(void)context;
	pace->countdown = INT32_MAX;
}

static inline bool heddle__idle_woke_early(struct idle *idle, const struct idler *idler)
{
	(void)idle;
	(void)idler;
	return false;
}
