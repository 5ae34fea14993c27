/* Each changes one setting, so that they can be combined. */
#include "scenarios/settings.h"

void use_unbounded_queue(struct heddle_config *config)
{
	config->queue = HEDDLE_QUEUE_UNBOUNDED;
}

void use_priorities(struct heddle_config *config)
{
	config->queue = HEDDLE_QUEUE_PRIORITY;
}

void sample_nothing(struct heddle_config *config)
{
	config->sampling = HEDDLE_SAMPLING_OFF;
}

void sample_everything(struct heddle_config *config)
{
	config->sampling = HEDDLE_SAMPLING_EXACT;
}
