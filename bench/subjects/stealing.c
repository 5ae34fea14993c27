/* The subject `stealing`: Heddle's adapter, with the stealing queue in place of the one that all threads share. */
#include "harness/report.h"
#include "subjects/heddle.h"

void vary_settings(struct heddle_config *config)
{
	if (config->queue == HEDDLE_QUEUE_UNBOUNDED)
		config->capacity = 0;
	else if (config->queue != HEDDLE_QUEUE_BOUNDED)
		not_applicable();
	config->queue = HEDDLE_QUEUE_STEALING;
}
