/* The jobs of a priority queue, least first and ties in arrival order. The caller locks. */
#pragma once

#include "base/heap.h"
#include "queue/entry.h"

struct priority_store {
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
	struct priority_run *open_runs; /* by priority: the newest run, unless another has taken its handle */
	size_t run_mask;
};

void heddle__priority_store_init(struct priority_store *store, const struct queue_shape *shape);

/* Frees the memory of an empty store, which stays usable. */
void heddle__priority_store_shrink(struct priority_store *store);

/* Makes room for `more` pushes. Returns 0 or -ENOMEM. */
int heddle__priority_store_reserve(struct priority_store *store, size_t more);

void heddle__priority_store_push(struct priority_store *store, const struct job *job);
bool heddle__priority_store_pop(struct priority_store *store, struct job *job);

/* These do what the queue's calls of the same names do. */
void heddle__priority_store_filter(struct priority_store *store, job_filter_fn *filter, void *context);
bool heddle__priority_store_remove(struct priority_store *store, job_filter_fn *filter, void *context, struct job *job);

/* From now on the job that has this handle, pushed or not, goes first and is never shown to the comparator. */
void heddle__priority_store_withdraw(struct priority_store *store, size_t *handle);
