/* Changes to Heddle's default settings that several files of scenarios use as their `configure`. */
#pragma once

#include <heddle.h>

void use_unbounded_queue(struct heddle_config *config);
void use_priorities(struct heddle_config *config);
void sample_nothing(struct heddle_config *config);
void sample_everything(struct heddle_config *config);
