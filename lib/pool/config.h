/* The presets, and the rules that a configuration must meet. Each check returns NULL, or a sentence that says why not.
 */
#pragma once

#include <heddle/config.h>

/* Copies a caller's configuration, whose struct has `size` bytes, and checks it. */
const char *heddle__config_import(struct heddle_config *config, const struct heddle_config *theirs, size_t size);

/* The parts of that check for the settings that can change later. */
const char *heddle__check_sizes(unsigned core_workers, unsigned max_workers);
const char *heddle__check_keep_alive(int64_t keep_alive_ns, bool core_timeout);
const char *heddle__check_reject(enum heddle_reject reject);
