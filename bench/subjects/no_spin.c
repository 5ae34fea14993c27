/* The subject `no-spin`: Heddle's adapter, with workers that sleep as soon as they are idle. */
#include "harness/report.h"
#include "subjects/heddle.h"

void vary_settings(struct heddle_config *config)
{
	if (config->spin != heddle_config_default().spin)
		not_applicable();
	config->spin = HEDDLE_SPIN_NEVER;
}
