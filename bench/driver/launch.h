/* Starting runners. */
#pragma once

#include "driver/results.h"

/* Finds out whether the contender's runner was built and starts, and its version. */
void probe_contender(struct contender *contender);
/* Adds one round to the entry, from a fresh process. */
void measure_entry(struct entry *entry, unsigned budget_ms);
