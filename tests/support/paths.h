/* The paths by which a task can end, so that a test can hold each of them to one rule. */
#pragma once

#include "ledger.h"

/* One way to end: `lead` takes the job there, on a fresh pool of one worker with room for one task. */
struct path {
	const char *name;
	void (*lead)(struct heddle_pool *pool, struct job *job);
	enum heddle_outcome outcome;
	bool runs;
	bool handed_back;
	bool needs_future;
	/* Needs a queue that holds tasks, or one that refuses them. */
	bool needs_holding, needs_refusal;
};

/* What a test does on one path, given a configuration to adjust and a job to lead. */
typedef void walk_fn(const struct path *path, struct heddle_config config, struct job *job);

/* Walks each path on each queue that allows it, with a future and without. */
void walk_all_paths(walk_fn *walk);
