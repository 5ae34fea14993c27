/*
 * Jobs: tasks that record what the library does to them, and the ledger that holds every job to END-1.
 *
 * A test makes jobs, submits them, and ends with finish(). That audits each job: a refused one has seen no callback,
 * and an accepted one has ended exactly once, in a way that agrees with its runs and its future.
 */
#pragma once

#include "support.h"

struct job {
	/* Set by the test before it submits. The body does these in order. */
	struct heddle_task task;      /* Ready to submit; its arg is the job. */
	bool held;		      /* Waits at `gate`, until let_go(). */
	bool awaits_interrupt;	      /* Sleeps until it is interrupted. */
	int64_t busy_ns;	      /* Takes this long. */
	void (*action)(struct job *); /* Calls this, */
	void *context;		      /* which may use this. */
	int returns;		      /* Returns this. */
	bool periodic;		      /* The audit allows any number of runs. */
	bool futureless;	      /* The calls below ask for no future. */
	struct gate gate;

	/* Owned by the submitter. */
	bool accepted;
	struct heddle_future *future; /* The audit releases it. */

	/* Recorded by the callbacks. Turns order all the starts and endings of the process. */
	atomic_uint runs, dones, drops, hand_backs;
	atomic_bool running;
	atomic_bool interrupted_at_start, interrupted_at_end;
	atomic_int thread, done_thread;
	atomic_uint start_turn, done_turn;
	_Atomic int64_t start_ns;
	atomic_int outcome, status;
};

/* Jobs last until the next audit. */
struct job *new_jobs(size_t count);
struct job *held_jobs(size_t count);
/* Jobs that end only when they are interrupted. */
struct job *sleeping_jobs(size_t count);
struct job *action_job(void (*action)(struct job *), void *context);
/* Makes the job's body call pthread_exit(), and returns the job. */
struct job *make_exit(struct job *job);
/* The jobs' tasks as an array, which also lasts until the next audit. */
struct heddle_task *tasks_of(const struct job *jobs, size_t count);

/* Enters the result of a submitting call in the ledger, and returns it. */
int record(struct job *job, int result);
/* The last argument of a submitting call. */
struct heddle_future **future_slot(struct job *job);

/* The library's calls, recorded. */
int submit(struct heddle_pool *pool, struct job *job);
int submit_batch(struct heddle_pool *pool, struct job *jobs, size_t count);
int submit_to_strand(struct heddle_strand *strand, struct job *job);
int schedule(struct heddle_pool *pool, struct job *job, int64_t delay_ns);
int schedule_series(struct heddle_pool *pool, struct job *job, enum heddle_repeat repeat, int64_t first_ns,
		    int64_t period_ns);
int remove_job(struct heddle_pool *pool, struct job *job);
/* Calls heddle_shutdown_now() with take_job_back(). */
size_t stop_pool(struct heddle_pool *pool);

/* Submits jobs that must all be accepted, and returns them. */
struct job *submit_all(struct heddle_pool *pool, struct job *jobs, size_t count);
/* Submits the jobs one by one, each once the one before it has started, and returns them. */
struct job *start_all(struct heddle_pool *pool, struct job *jobs, size_t count);
/* Starts `count` held jobs. */
struct job *occupy(struct heddle_pool *pool, size_t count);
/* Waits until a job has started and its thread is asleep, in whatever wait the job makes. */
void await_asleep(const struct job *job);
/* Whether the threads that ran the jobs sleep through a whole watch, with no wake-up. */
bool threads_stay_asleep(const struct job *jobs, size_t count, int64_t watch_ns);
void let_go(struct job *jobs, size_t count);

/* Hooks for pools that see only jobs. A hand-back takes a `done_turn` too. */
void note_drop(const struct heddle_task *task, enum heddle_outcome outcome, void *context);
void take_job_back(const struct heddle_task *task, void *context);
/* These fail on a job that has ended. To the comparator all jobs are equal. */
void check_not_ended(const struct heddle_task *task, void *context);
int compare_not_ended(const struct heddle_task *a, const struct heddle_task *b, void *context);

/* Wait for jobs to end, and check how. An unrun job's body never started. */
#define ENDS(job, outcome) ALL_END(job, 1, outcome)
#define ALL_END(jobs, count, outcome) check_endings(jobs, count, outcome, false, __FILE__, __LINE__)
#define ALL_END_UNRUN(jobs, count, outcome) check_endings(jobs, count, outcome, true, __FILE__, __LINE__)
#define ENDS_UNRUN(job, outcome) ALL_END_UNRUN(job, 1, outcome)
/* Waits for the jobs to succeed, and checks that they started in the order of the array. */
#define RUN_IN_ORDER(jobs, count) check_order(jobs, count, __FILE__, __LINE__)

void check_endings(const struct job *jobs, size_t count, enum heddle_outcome outcome, bool unrun, const char *file,
		   int line);
void check_order(const struct job *jobs, size_t count, const char *file, int line);

/* Lets every job go, destroys the pool unless it is NULL, and audits and frees the jobs. */
void finish(struct heddle_pool *pool);
