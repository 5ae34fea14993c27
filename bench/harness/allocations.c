/*
 * Counts the process's allocations, by standing in front of glibc's allocator.
 *
 * The sanitizers need that place for themselves, so under them nothing is counted.
 */
#include "harness/allocations.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

#ifdef __has_feature
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && !SANITIZED

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *memory, size_t size) __asm__("__libc_realloc");
void *glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

void *counted_malloc(size_t size) __asm__("malloc");
void *counted_calloc(size_t count, size_t size) __asm__("calloc");
void *counted_realloc(void *memory, size_t size) __asm__("realloc");
void *counted_aligned_alloc(size_t alignment, size_t size) __asm__("aligned_alloc");
int counted_posix_memalign(void **memory, size_t alignment, size_t size) __asm__("posix_memalign");

static atomic_bool counting;
static _Atomic uint64_t allocations;

uint64_t count_allocations(bool enable)
{
	atomic_store(&counting, enable);
	return atomic_load(&allocations);
}

static void count_one(void)
{
	if (atomic_load_explicit(&counting, memory_order_relaxed))
		atomic_fetch_add_explicit(&allocations, 1, memory_order_relaxed);
}

void *counted_malloc(size_t size)
{
	count_one();
	return glibc_malloc(size);
}

void *counted_calloc(size_t count, size_t size)
{
	count_one();
	return glibc_calloc(count, size);
}

void *counted_realloc(void *memory, size_t size)
{
	count_one();
	return glibc_realloc(memory, size);
}

void *counted_aligned_alloc(size_t alignment, size_t size)
{
	count_one();
	return glibc_memalign(alignment, size);
}

int counted_posix_memalign(void **memory, size_t alignment, size_t size)
{
	*memory = counted_aligned_alloc(alignment, size);
	return *memory ? 0 : ENOMEM;
}

#endif
