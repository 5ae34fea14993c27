/* Starting and stopping the threads of an I/O service. The blocking back end has only one. */
#pragma once

#include "io/service.h"

/* Starts one more thread, and waits until it has opened its back end. Returns 0 or a negative errno. */
int heddle__io_add_thread(struct heddle_io *io);

/* Waits until every operation has ended. */
void heddle__io_stop(struct heddle_io *io);

/* After that, frees the workers and the threads once neither they nor a submitter will touch the service again. */
void heddle__io_join(struct heddle_io *io);
