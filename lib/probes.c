/* The probes' semaphores. */
#include "probes.h"

#define DEFINE_SEMAPHORE(name) volatile unsigned short heddle_##name##_semaphore;
FOR_EACH_PROBE(DEFINE_SEMAPHORE)
