/*
 * A runner answers on its standard output, a line at a time: "figure NAME VALUE", "note TEXT", "error TEXT" or
 * "not-applicable". driver/launch.c reads these lines.
 */
#include "harness/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	printf("error ");
	vprintf(format, arguments);
	printf("\n");
	va_end(arguments);
	fflush(stdout);
	_exit(EXIT_FAILURE);
}

void fail_call(int error, const char *call)
{
	fail("%s: %s", call, strerror(-error));
}

void not_applicable(void)
{
	puts("not-applicable");
	fflush(stdout);
	_exit(EXIT_SUCCESS);
}

void report(const char *figure, double value)
{
	printf("figure %s %.9g\n", figure, value);
}

void report_note(const char *note)
{
	printf("note %s\n", note);
}
