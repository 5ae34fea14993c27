/* System calls made without io_uring. Each returns the call's result or a negative errno, never -EINTR. */
#pragma once

#include "base/operation.h"

/* Tells whether the request is for a file, where readiness means nothing and only a worker can wait. */
bool heddle__call_needs_worker(const struct heddle_io_request *request);

/* Makes a read, a write or an fsync, however long that takes. */
int heddle__call_blocking(const struct heddle_io_request *request);

/* Makes any other call without waiting, even on a blocking descriptor. See operation_must_wait(). */
int heddle__call_at_once(const struct heddle_io_request *request);
