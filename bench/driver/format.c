/* The end of a figure's name gives its unit: _ns, _bytes or _percent. */
#include "driver/format.h"

#include "harness/scenario.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static bool ends_with(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

void format_value(char *text, size_t size, const char *figure, double value)
{
	static const char *const times[] = {" ns", " us", " ms", " s"};
	static const char *const sizes[] = {" B", " KiB", " MiB", " GiB"};
	const bool time = ends_with(figure, "_ns");
	const char *unit = ends_with(figure, "_percent") ? "%" : "";

	if (time || ends_with(figure, "_bytes")) {
		size_t scale = 0;

		for (; fabs(value) >= 999.5 && scale + 1 < LENGTH(times); scale++)
			value /= time ? 1000 : 1024;
		unit = time ? times[scale] : sizes[scale];
	}
	snprintf(text, size, fabs(value) >= 999.5 ? "%.0f%s" : "%.3g%s", value, unit);
}
