/* The probes' semaphores. */
#include "base/probes.h"

#define DEFINE_SEMAPHORE(name) volatile unsigned short heddle_##name##_semaphore;
FOR_EACH_PROBE(DEFINE_SEMAPHORE)
