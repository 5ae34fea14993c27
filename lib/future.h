/*
 * A future's state word, which is also the event that its waiters sleep on.
 *
 *   waiting -> started   a runner claims it
 *   waiting -> ending    a canceller, or whoever drops it, claims it
 *   started -> ending    the body has returned
 *   started -> waiting   a periodic timer is armed again
 *   ending  -> ended     `done` has returned; the outcome and status are set
 *
 * Each claim is one compare-and-swap, so exactly one thread ends a future. Until then, whatever holds it (a job, a
 * timer shard, a strand) keeps its pool from terminating. A canceller does not look for the job, so if the job is let
 * go while the canceller is still at work, the pool is held on the canceller's behalf.
 */
#pragma once

#include "base/cells.h"
#include "base/trail.h"
#include "jobs.h"

enum future_flags {
	FUTURE_STARTED = 2,
	FUTURE_ENDING = 4,
	FUTURE_ENDED = 8,
	FUTURE_CANCELLED = 16,	 /* asked to be */
	FUTURE_FOLLOWED = 32,	 /* it may have followers */
	FUTURE_PINNED = 64,	 /* a thread that holds its lock is moving the timer, and needs the pool */
	FUTURE_HOLDS_POOL = 128, /* its ender has a hold and a reference to drop */
	FUTURE_HAS_RUN = 256,	 /* an earlier run of its series */
	FUTURE_SPINS = 512,	 /* waiters may spin */
};

#define FUTURE_OUTCOME_SHIFT 10
#define FUTURE_OUTCOME_MASK 7U

enum future_kind {
	FUTURE_LOOSE,	     /* it has no pool, and its owner runs or completes it */
	FUTURE_OPERATION,    /* it is born started, and every cancel raises its interrupt */
	FUTURE_QUEUED,	     /* in a job */
	FUTURE_ECHO,	     /* it ends as the future that it follows does; the last kind that can have `completions` */
	FUTURE_TERMINATION,  /* an echo of a pool's termination, for a user to hold */
	FUTURE_CONTINUATION, /* it follows a future, and then gets a job */
	FUTURE_IN_STRAND,
	FUTURE_TIMER, /* plus an enum heddle_repeat */
};

struct heddle_future {
	atomic_uint state;
	atomic_uint references;
	int status; /* published by FUTURE_ENDED */
	uint8_t kind;
	union {
		uint8_t shard; /* of a timer */
		bool follows;  /* under the lock: `parent` is valid, and that future has this one among its followers */
	};
	uint16_t generation;
	union {
		struct heddle_task task;
		struct {
			char task_up_to_done[offsetof(struct heddle_task, name)];
			struct link watch;	     /* in its completion queue's `watches` */
			struct heddle_result result; /* to repeat */
		} echo;
	};
	struct heddle_pool *pool;   /* may dangle once the future has ended */
	struct interrupt interrupt; /* its lock is the future's */
	struct link *followers;	    /* under the lock */
	union {
		struct heddle_completions *completions; /* which has a reference; may be NULL */
		int64_t period_ns;			/* of a timer */
		const struct heddle_strand *strand;	/* only to compare with */
		const struct heddle_pool *terminating;	/* likewise */
	};
	/* Every future uses the stamp, and the link for the one list that it is on: followers, strand or completions.
	 */
	union {
		struct timer timer;
		size_t place; /* see struct job */
		struct heddle_future *parent;
	};
};

_Static_assert(sizeof(struct heddle_future) <= CELL_BYTES, "a future fits a cell");

static inline struct heddle_future *future_of_link(struct link *link)
{
	return container_of(link, struct heddle_future, timer.link);
}

/* Takes the first future off a list or stack with a trail. */
static inline struct heddle_future *future_pop(struct link **list)
{
	struct link *const first = *list;

	if (trail_ahead(first))
		cell_prefetch(future_of_link(trail_ahead(first)));
	*list = first->next;
	return future_of_link(first);
}

/* Moves the top of such a stack to the front of `list`, which gets a trail too. */
static inline void future_unstack(struct link **stack, struct link **list)
{
	struct link *const top = &future_pop(stack)->timer.link;

	trail_leave(top);
	top->next = *list;
	*list = top;
}

/* Returns NULL when out of memory. */
static ALWAYS_INLINE struct heddle_future *future_new(unsigned kind, const struct heddle_task *task,
						      struct heddle_pool *pool, unsigned references)
{
	struct heddle_future *const future = cell_alloc();

	if (unlikely(!future))
		return NULL;
	atomic_init(&future->state, pool && idle_may_spin(&pool->idle) ? FUTURE_SPINS : 0);
	atomic_init(&future->references, references);
	future->kind = (uint8_t)kind;
	future->follows = false;
	future->generation = current_generation();
	task_copy(&future->task, task);
	future->pool = pool;
	future->interrupt = (struct interrupt){0};
	future->followers = NULL;
	future->completions = NULL;
	future->place = PLACE_NONE;
	atomic_init(&future->timer.stamp, 0);
	return future;
}

/*
 * Decorates a valid task and makes its future, for a holder and for `caller` unless that is NULL. Returns NULL, having
 * counted the refusal, when out of memory.
 */
static ALWAYS_INLINE struct heddle_future *future_for(struct heddle_pool *pool, unsigned kind, struct heddle_task *task,
						      struct heddle_future **caller)
{
	task_decorate(pool, task);

	struct heddle_future *const future = future_new(kind, task, pool, caller ? 2 : 1);

	if (unlikely(!future)) {
		heddle__task_undecorate(pool, task);
		heddle__count_refusal(pool, 0, -ENOMEM, false);
	}
	/* Before the task can run, because it may need its future, or free the place where that is kept. */
	if (caller)
		*caller = future;
	return future;
}

/* Undoes future_for() for a task that is refused. */
static inline void future_take_back(struct heddle_future *future, struct heddle_future **caller)
{
	if (caller)
		*caller = NULL;
	heddle__task_undecorate(future->pool, &future->task);
	cell_free(future);
}

static inline uint64_t future_stamp(const struct heddle_future *future)
{
	return timer_stamp(&future->timer);
}

/* Atomic because a continuation is stamped when it is queued, and a canceller may be reading it then. */
static inline void future_set_stamp(struct heddle_future *future, uint64_t stamp)
{
	atomic_store_explicit(&future->timer.stamp, stamp, relaxed);
}

static ALWAYS_INLINE void future_job(struct job *job, struct heddle_future *future, enum job_kind kind)
{
	job_init(job, future->pool, kind, future, future->task.priority, &future->place);
}

/* Pairs with the change that announces the end, and with each claim. */
static inline unsigned future_state(const struct heddle_future *future)
{
	return atomic_load_explicit(&future->state, acquire);
}

/* A pool's future from before a fork will never end in the child. */
static inline bool future_inherited(const struct heddle_future *future)
{
	return generation_inherited(future->generation) && future->kind != FUTURE_LOOSE &&
	       !(future_state(future) & FUTURE_ENDED);
}

/* Moves a waiting future to FUTURE_STARTED or FUTURE_ENDING. Returns false if it is not waiting. */
static inline bool future_claim(struct heddle_future *future, unsigned phase)
{
	unsigned state = future_state(future);

	do {
		if (state & (FUTURE_STARTED | FUTURE_ENDING))
			return false;
	} while (!atomic_compare_exchange_weak_explicit(&future->state, &state, state | phase, acq_rel, acquire));
	return true;
}

/* Announces the end of a future whose callbacks are done, sets its followers going, and drops one reference. */
void heddle__future_end(struct heddle_future *future, enum heddle_outcome outcome, int status);

/* Makes the callbacks of a future that was claimed for ending. */
static ALWAYS_INLINE void future_call_back(struct heddle_future *future, const struct ending *ending)
{
	const struct run run = {.pool = future->pool,
				.task = &future->task,
				.stamp = future_stamp(future),
				.has_run = future_state(future) & FUTURE_HAS_RUN};

	task_drop(&run, future, ending);
}

/* future_call_back(), then heddle__future_end(). Unless NULL, `worker` took the task and is free after it. */
void heddle__future_drop_on(struct worker *worker, struct heddle_future *future, const struct ending *ending);

static inline void heddle__future_drop(struct heddle_future *future, const struct ending *ending)
{
	heddle__future_drop_on(NULL, future, ending);
}

/* For the holder of a waiting future, such as a job: run or drop it unless it is cancelled, and let go of it. */
void heddle__future_run_held(struct worker *worker, struct heddle_future *future);
bool heddle__future_drop_held(struct heddle_future *future, const struct ending *ending);

/* Lets go of a future that someone else has claimed. */
void heddle__future_let_go(struct heddle_future *future);

/* One run of a started future. */
struct future_run {
	struct run run;
	struct frame frame;
};

/* The caller has arranged for run_end() and future_conclude() to follow, through ON_EXIT. */
static ALWAYS_INLINE void future_run_body(struct future_run *self, struct worker *worker, struct heddle_future *future,
					  uint64_t missed_runs)
{
	self->run = (struct run){
		.pool = future->pool, .worker = worker, .task = &future->task, .stamp = future_stamp(future)};
	self->frame = (struct frame){.future = future, .interrupt = &future->interrupt, .missed_runs = missed_runs};
	frame_enter(&self->frame);
	run_body(&self->run);
}

/* Closes the future to cancellers, calls `done` and leaves the frame. The caller then ends it with the result. */
static ALWAYS_INLINE struct heddle_result future_conclude(struct future_run *self, bool cancelled)
{
	const unsigned state = atomic_fetch_add_explicit(&self->frame.future->state, FUTURE_ENDING, acq_rel);

	self->frame.interrupt = NULL;

	const struct heddle_result result = run_conclude(&self->run, cancelled || (state & FUTURE_CANCELLED));

	frame_leave(&self->frame);
	return result;
}

/* Tells whether only the calling thread could end a future that has not ended. A wait that polls is told of less. */
bool heddle__future_would_deadlock(const struct heddle_future *future, bool polls);

int heddle__future_await(struct heddle_future *future, int64_t deadline_ns, unsigned flags);

/* Sets `follower` going when `future` ends, or now if it has. The list takes one of the follower's references. */
void heddle__future_follow(struct heddle_future *future, struct heddle_future *follower);

/* Takes a follower off a future that has not ended. If that succeeds, the list's reference is the caller's. */
bool heddle__follower_withdraw(struct heddle_future *follower);

/* For the ender of a future, while it still has its reference. Returns the followers, oldest first. */
struct link *heddle__followers_detach(struct heddle_future *future, struct heddle_result result);

/* Sets detached followers going, and then theirs. */
void heddle__followers_go(struct link *followers);
