/* Text that is written into a caller's buffer in the manner of snprintf(3), whatever the locale. */
#pragma once

#include <stddef.h>

struct text {
	char *buffer;
	size_t size;
	size_t length; /* of the whole text, whether it fits or not */
};

enum quoting {
	QUOTE_FOR_PEOPLE,
	QUOTE_FOR_PROMETHEUS,
};

/* The most bytes that heddle__text_quote() writes for a name of `length` bytes, with the final NUL. */
#define QUOTED_BYTES(length) (5 * (length) + 3)

/* Leaves the buffer holding an empty string. Returns 0, or -EINVAL for a size without a buffer. */
int heddle__text_begin(struct text *text, char *buffer, size_t size);

void heddle__text_print(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Writes a user's name in double quotes, as valid UTF-8 on one line. A byte that is not text appears as \xNN. */
void heddle__text_quote(struct text *text, const char *name, enum quoting quoting);

/* Returns the length of the whole text, or -EOVERFLOW. */
int heddle__text_end(const struct text *text);
