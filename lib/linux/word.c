/* The futex calls, and the spin that comes before a wait for a result. */
#include "word.h"

#include "base/clock.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Long enough for a parked worker to wake and run a short task. */
#define SPIN_NS (50 * MICROSECOND)
#define MAX_MISSES 10

static void futex(atomic_uint *word, int operation, unsigned value, const struct timespec *deadline, unsigned bits)
{
	const int saved_errno = errno;

	syscall(SYS_futex, word, operation, value, deadline, NULL, bits);
	errno = saved_errno;
}

void heddle__futex_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns, unsigned bits)
{
	struct timespec time;

	futex(word, FUTEX_WAIT_BITSET_PRIVATE, expected, kernel_deadline(deadline_ns, &time), bits);
}

void heddle__futex_wake(atomic_uint *word, int count, unsigned bits)
{
	futex(word, FUTEX_WAKE_BITSET_PRIVATE, (unsigned)count, NULL, bits);
}

/*
 * Each spin in vain doubles the number of waits that go without one, and each success halves it. So a thread whose
 * tasks are long, or which shares its CPU with their worker, soon spins on one wait in a thousand.
 */
static THREAD_LOCAL struct {
	unsigned short misses, skips;
} patience;

bool heddle__spin_until(bool (*ready)(void *context), void *context, int64_t deadline_ns)
{
	int64_t end_ns = 0;

	if (patience.skips) {
		patience.skips--;
		return false;
	}
	for (unsigned round = 1; !ready(context); round++) {
		cpu_relax(1);
		if (round % 32)
			continue;

		const int64_t now_ns = clock_read(CLOCK_MONOTONIC);

		if (!end_ns)
			end_ns = min_i64(now_ns + SPIN_NS, deadline_ns);
		if (now_ns >= end_ns) {
			patience.skips = (unsigned short)((1U << patience.misses) - 1);
			patience.misses += patience.misses < MAX_MISSES;
			return false;
		}
	}
	patience.misses -= patience.misses > 0;
	return true;
}
