/* Giving an operation to what carries it out. Calls are made on its I/O thread unless they say otherwise. */
#pragma once

#include "io/service.h"

int heddle__io_create_workers(struct heddle_io *io);

/* On any thread, may give an operation straight to the workers. Returns true if it did. */
bool heddle__io_start_directly(struct operation *operation);

/* Cancels the calls that no worker has begun, and lets no more be given to the workers. */
void heddle__io_close_workers(const struct heddle_io *io);

/* Gives an adopted operation to the carrier that suits it. */
void heddle__io_start(struct operation *operation);

/* Asks its carrier for an early finish, with -ECANCELED unless there is a result. It may be repeated. */
void heddle__io_abort(struct operation *operation);

/* Ends the operations that the workers are done with. Returns false if there were none. */
bool heddle__io_take_returned(struct io_thread *thread);

/* The finish_fn of a ring. */
void heddle__io_after_uring(struct operation *operation, int result);
