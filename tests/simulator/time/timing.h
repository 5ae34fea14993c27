/* Between a load and the machine that times it, which is the simulated one or the real one. */
#pragma once

#include "machine/machine.h"

/* The program's main thread. It prints its figures and ends the process. */
void load_main(int argc, char **argv);

/* These enclose the measured part. The second prints what the machine knows of it, for each of `tasks`. */
void timing_begin(void);
void timing_end(unsigned long tasks);
