/* Waits that an interrupt of the calling task ends. */
#pragma once

#include "os/clock.h"
#include "sync/event.h"

enum await_flags {
	AWAIT_SPIN = 1,
	AWAIT_UNINTERRUPTIBLY = 2,
};

/* Waits on `event` until `ready` says yes. Returns 0, -EINTR or -ETIMEDOUT, preferring them in that order. */
int heddle__await(atomic_uint *event, bool (*ready)(void *context), void *context, int64_t deadline_ns, unsigned flags);
