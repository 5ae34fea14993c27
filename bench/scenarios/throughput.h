/* The throughput workloads that other files of scenarios use too. */
#pragma once

#include "harness/scenario.h"

extern const struct workload flood_workload; /* Producers submit as fast as they can. */
extern const struct workload audited_flood_workload;
