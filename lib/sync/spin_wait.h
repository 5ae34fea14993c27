/* The spin that comes before a wait for a result. */
#pragma once

#include "base/compiler.h"

/* Polls `ready` for a short while, if that has lately paid for this thread. Returns its last answer. */
bool heddle__spin_until(bool (*ready)(void *context), void *context, int64_t deadline_ns);
