/* System calls made without io_uring. A request's call gives its result or a negative errno, never -EINTR. */
#pragma once

#include "io/operation.h"

/* Tells, without waiting for the file, whether the descriptor of a read or a write takes offsets. */
bool heddle__can_seek(const struct heddle_io_request *request);

/* The S_IFMT bits of a descriptor's mode, or 0. Unlike fstat(), this does not wait for a file server. */
unsigned heddle__file_type(int fd);

/* Makes a read, a write or an fsync, however long that takes. */
int heddle__call_blocking(const struct heddle_io_request *request);

/* Makes any other call without waiting, even on a blocking descriptor. See operation_must_wait(). */
int heddle__call_at_once(const struct heddle_io_request *request);
