/* Neighbours: other threads of the process, which want a CPU about half of the time. */
#pragma once

#include <stdint.h>

/* Starts two. Each is busy for a millisecond and then sleeps for one. */
void start_neighbours(void);
/* The CPU time that they have taken so far, or 0 if none is running. */
int64_t neighbours_cpu_ns(void);
void stop_neighbours(void);
