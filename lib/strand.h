/* What a stop needs of the strands that workers are running. */
#pragma once

#include "task.h"

/* Takes over the strand of the worker's running task, if any, and adds it to a list. It runs no user code. */
void heddle__strand_seize(struct worker *worker, struct heddle_strand **seized);

/* Ends the waiting tasks of the seized strands. Returns how many. */
size_t heddle__strands_drop(struct heddle_strand *seized, const struct ending *ending);
