/* The machine's memory. Its addresses are fixed, because a guest that hashes one must still replay exactly. */
#include "machine/runtime.h"

#include <sys/mman.h>

#define SPACE_START (UINT64_C(1) << 44)
#define REGION_BYTES (UINT64_C(4) << 30)
#define BUCKETS (1 << 20)

/*
 * The runtime's needs vary with where the kernel has put the process's own stack, and so must not shift the guest's
 * blocks. Large blocks are apart so that the small ones take few pages.
 */
enum region {
	RUNTIME,
	GUEST_SMALL,
	GUEST_LARGE,
	REGIONS
};

struct shadow {
	uintptr_t line;
	struct shadow *next;
	max_align_t record[];
};

static void *take(enum region region, size_t size, size_t alignment)
{
	static size_t used[REGIONS];
	static char *space;
	const size_t offset = (used[region] + alignment - 1) & -alignment;

	if (!space)
		space = mmap((void *)SPACE_START, REGIONS * REGION_BYTES, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
	if (space == MAP_FAILED || size > REGION_BYTES - offset)
		report_failure("out of memory", "the machine has no room for %zu bytes", size);
	used[region] = offset + size;
	return space + region * REGION_BYTES + offset;
}

void *space_take(size_t size, size_t alignment)
{
	return take(RUNTIME, size, alignment);
}

void *space_take_for_guest(size_t size, size_t alignment)
{
	return take(size >= 16384 || alignment >= 4096 ? GUEST_LARGE : GUEST_SMALL, size, alignment);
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
