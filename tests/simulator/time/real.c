/* Runs a load on the real machine, so that the model's error can be measured. It has only what loads need. */
#include "time/timing.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double read_clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

double machine_now_ns(void)
{
	return read_clock_ns(CLOCK_MONOTONIC);
}

double machine_cpu_ns(void)
{
	return read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

/* It stops one reading early, to make up for the time of the first reading and the last. */
void machine_work(double ns)
{
	double now_ns = machine_now_ns(), reading_ns = 0;
	const double end_ns = now_ns + ns;

	while (now_ns + reading_ns < end_ns) {
		reading_ns = machine_now_ns() - now_ns;
		now_ns += reading_ns;
	}
}

/* Keeps the process on the first CPUs of those that it may use. */
void machine_configure(const struct machine_settings *settings)
{
	unsigned kept = 0;
	cpu_set_t cpus;

	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		machine_fail("no CPUs", "cannot read the affinity");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus) && kept++ >= settings->cpus)
			CPU_CLR(cpu, &cpus);
	if (kept < settings->cpus || sched_setaffinity(0, sizeof(cpus), &cpus))
		machine_fail("no CPUs", "the load needs %u", settings->cpus);
}

void machine_fail(const char *kind, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	dprintf(STDOUT_FILENO, "%s: ", kind);
	vdprintf(STDOUT_FILENO, format, arguments);
	dprintf(STDOUT_FILENO, "\n");
	va_end(arguments);
	_exit(EXIT_FAILURE);
}

/* Only the model can count transfers. */
void timing_begin(void)
{
}

void timing_end(unsigned long tasks)
{
}

int main(int argc, char **argv)
{
	load_main(argc, argv);
	return EXIT_FAILURE;
}
