/* Runs a load on the simulated machine. */
#include "machine/runtime.h"
#include "time/timing.h"

#include <stdlib.h>

static int argument_count;
static char **arguments;

static void run_load(void)
{
	load_main(argument_count, arguments);
}

int main(int argc, char **argv)
{
	argument_count = argc;
	arguments = argv;
	report_crashes();
	threads_run(run_load);
	return EXIT_FAILURE;
}
