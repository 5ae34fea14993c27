/* How an operation ends, and how its I/O thread hears that it should end early. */
#pragma once

#include "io/service.h"

/*
 * From now on a cancel puts the operation on the thread's `cancelled` list, and its timeout is among the thread's
 * `deadlines`. Returns -ECANCELED or -ENOMEM if it is not to be started.
 */
int heddle__io_enable_abort(struct io_thread *thread, struct abort_state *state);

/* Ends an operation. Any thread may call it for one that is not adopted. */
void heddle__io_finish(struct operation *operation, int result);
