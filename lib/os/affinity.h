/* The CPUs that a pool's new threads get. */
#pragma once

#include "os/cpus.h"

#include <heddle/config.h>
#include <pthread.h>

struct affinity {
	pthread_mutex_t lock;
	struct cpu_mask cpus;	 /* under the lock: the pool's */
	struct cpu_mask process; /* under the lock: what the process was last seen to have */
	bool configured, pin;	 /* constant */
};

/* Takes the configured CPUs, or else the calling thread's. `affinity` is zeroed. Returns 0 or a negative errno. */
int heddle__affinity_init(struct affinity *affinity, const struct heddle_config *config);

/* Gives the CPUs for the thread with this index. Returns false if they are the default, and the caller's too. */
bool heddle__affinity_choose(struct affinity *affinity, unsigned index, struct cpu_mask *cpus);
