/* Heddle under the loads, on its stealing queue. */
#define QUEUE HEDDLE_QUEUE_STEALING
#include "loads/heddle.c" /* NOLINT(bugprone-suspicious-include) */
