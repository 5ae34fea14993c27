/* Memory for a measurement. */
#pragma once

#include <stddef.h>

/* Returns zeroed memory whose pages are already mapped, or fails. */
void *allocate(size_t count, size_t size);
