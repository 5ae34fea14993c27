/* Memory is touched as it is allocated, so that its page faults fall outside the measurement. */
#include "harness/memory.h"

#include "harness/report.h"

#include <stdlib.h>
#include <string.h>

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		fail("out of memory");
	explicit_bzero(memory, count * size);
	return memory;
}
