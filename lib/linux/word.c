/* The futex calls, and the spin that comes before a wait for a result. */
#include "word.h"

#include "base/clock.h"
#include "base/patience.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/time_types.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Long enough for a parked worker to wake and run a short task. */
#define SPIN_NS (50 * MICROSECOND)

static void futex(atomic_uint *word, int operation, unsigned value, const struct __kernel_old_timespec *deadline,
		  unsigned bits)
{
	const int saved_errno = errno;

	syscall(SYS_futex, word, operation, value, deadline, NULL, bits);
	errno = saved_errno;
}

void heddle__futex_wait(atomic_uint *word, unsigned expected, int64_t deadline_ns, unsigned bits)
{
	struct timespec time = {0};
	const bool timed = kernel_deadline(deadline_ns, &time);
	/* On a 32-bit system this call takes 32-bit seconds, even if time_t has 64. A deadline's seconds always fit. */
	const struct __kernel_old_timespec deadline = {.tv_sec = (long)time.tv_sec, .tv_nsec = time.tv_nsec};

	futex(word, FUTEX_WAIT_BITSET_PRIVATE, expected, timed ? &deadline : NULL, bits);
}

void heddle__futex_wake(atomic_uint *word, int count, unsigned bits)
{
	futex(word, FUTEX_WAKE_BITSET_PRIVATE, (unsigned)count, NULL, bits);
}

/* A thread whose tasks are long, or which shares its CPU with their worker, soon stops spinning for them. */
bool heddle__spin_until(bool (*ready)(void *context), void *context, int64_t deadline_ns)
{
	static THREAD_LOCAL struct patience patience;
	int64_t end_ns = 0;

	if (!patience_allows(&patience))
		return false;
	for (unsigned round = 1; !ready(context); round++) {
		cpu_relax(1);
		if (round % 32)
			continue;

		const int64_t now_ns = clock_read(CLOCK_MONOTONIC);

		if (!end_ns)
			end_ns = min_i64(now_ns + SPIN_NS, deadline_ns);
		if (now_ns >= end_ns) {
			patience_learn(&patience, false);
			return false;
		}
	}
	patience_learn(&patience, true);
	return true;
}
