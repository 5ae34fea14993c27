/* The machine's memory. Its addresses are fixed, because a guest that hashes one must still replay exactly. */
#include "machine/runtime.h"

#include <sys/mman.h>

#define SPACE_START (UINT64_C(1) << 44)
#define SPACE_BYTES (UINT64_C(16) << 30)
#define BUCKETS (1 << 20)

struct shadow {
	uintptr_t line;
	struct shadow *next;
	max_align_t record[];
};

void *space_take(size_t size, size_t alignment)
{
	/* Large and page-aligned blocks come from a half of their own, which keeps the small ones on few pages. */
	static size_t used[2];
	static char *space;
	const bool large = size >= 16384 || alignment >= 4096;
	const size_t offset = (used[large] + alignment - 1) & -alignment;

	if (!space)
		space = mmap((void *)SPACE_START, SPACE_BYTES, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
	if (space == MAP_FAILED || size > SPACE_BYTES / 2 - offset)
		report_failure("out of memory", "the machine has no room for %zu bytes", size);
	used[large] = offset + size;
	return space + large * (SPACE_BYTES / 2) + offset;
}

/* Neighbouring lines get neighbouring buckets, since each new page costs a short run more than its look-ups do. */
void *space_shadow(const void *address, size_t record_bytes)
{
	static struct shadow *buckets[BUCKETS];
	const uintptr_t line = (uintptr_t)address / LINE_BYTES;
	struct shadow **link = &buckets[line % BUCKETS];

	while (*link && (*link)->line != line)
		link = &(*link)->next;
	if (!*link) {
		*link = space_take(sizeof(**link) + record_bytes, _Alignof(struct shadow));
		(*link)->line = line;
	}
	return (*link)->record;
}
