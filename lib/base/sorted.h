/* The jobs of a priority queue, least first and ties in arrival order. The caller locks. */
#pragma once

#include "base/heap.h"
#include "base/job.h"

struct sorted {
	struct heap heap;
	struct job *nodes;    /* heap.capacity of them; node 0 means none */
	uint32_t *successors; /* for each node, the next of its run; with a comparator, its index in the heap */
	uint32_t used, free_list;
	uint32_t first_job, end_of_jobs; /* no node outside these bounds has a job */
	uint32_t arrivals;
	size_t count;	   /* of jobs */
	size_t tombstones; /* nodes that are still in a run, though their jobs were removed */
	job_compare_fn *compare;
	void *context;
	struct sorted_run *open_runs; /* by priority: the newest run, unless another has taken its place */
	size_t run_mask;
};

void heddle__sorted_init(struct sorted *sorted, const struct queue_shape *shape);

/* Frees the memory of an empty store, which stays usable. */
void heddle__sorted_shrink(struct sorted *sorted);

/* Makes room for `more` pushes. Returns 0 or -ENOMEM. */
int heddle__sorted_reserve(struct sorted *sorted, size_t more);

void heddle__sorted_push(struct sorted *sorted, const struct job *job);
bool heddle__sorted_pop(struct sorted *sorted, struct job *job);

/* These do what the queue's calls of the same names do. */
void heddle__sorted_filter(struct sorted *sorted, job_filter_fn *filter, void *context);
bool heddle__sorted_remove(struct sorted *sorted, job_filter_fn *filter, void *context, struct job *job);

/* From now on the job that has this place, pushed or not, goes first and is never shown to the comparator. */
void heddle__sorted_withdraw(struct sorted *sorted, size_t *place);
