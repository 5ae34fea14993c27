/* The latency workload that other files of scenarios use too. */
#pragma once

#include "harness/scenario.h"

/* Tasks arrive at random, and the time to their start is taken. */
extern const struct workload arrivals_workload;

/* Its function, for a workload that shows other figures. */
void run_arrivals(const struct scenario *scenario);
