/* A figure's value as text. */
#pragma once

#include <stddef.h>

/* Three digits, and the unit that ends the figure's name. */
void format_value(char *text, size_t size, const char *figure, double value);
