/* The names that text output gives to values. */
#pragma once

/* By enum heddle_state, and then NULL. */
extern const char *const heddle__state_names[];
