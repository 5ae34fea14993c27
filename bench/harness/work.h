/* The bodies of tasks that compute or sleep for a given time. */
#pragma once

#include "harness/scenario.h"

#include <heddle.h>

/* The steps of computation in a microsecond. The driver measures it once, so that all subjects do equal work. */
extern double steps_per_us;
double measure_steps_per_us(void);
/* Computes for that long, or longer if it loses its CPU. */
void compute_for(int64_t duration_ns);
/* Returns the body that the scenario's shape and task_ns describe. */
heddle_fn *choose_task(const struct scenario *scenario);
