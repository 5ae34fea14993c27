/* Non-blocking eventfds and one-shot timerfds, and polling them. A number is never used twice. */
#include "machine/runtime.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define FIRST_DESCRIPTOR 3

/* The table is also the channel on which pollers sleep. */
static struct descriptor {
	uint64_t count; /* An atom, since a write to an eventfd comes before the poll or read that sees it. */
	double due_ns;	/* NEVER for an eventfd. */
	bool is_open, is_semaphore;
} table[256];
static int next_descriptor = FIRST_DESCRIPTOR;

static int open_descriptor(bool is_semaphore)
{
	if (next_descriptor == LENGTH(table))
		report_failure("too many descriptors", "a run may open %zu", LENGTH(table) - FIRST_DESCRIPTOR);
	table[next_descriptor] = (struct descriptor){.due_ns = NEVER, .is_open = true, .is_semaphore = is_semaphore};
	return next_descriptor++;
}

static struct descriptor *look_up(int fd)
{
	if (fd < 0 || fd >= next_descriptor || !table[fd].is_open)
		report_failure("use after close", "descriptor %d is not open", fd);
	return &table[fd];
}

static struct descriptor *enter_kernel(int fd)
{
	machine_work(costs.system_call_ns);
	return look_up(fd);
}

static unsigned bit_of(int fd)
{
	return 1U << fd % 32;
}

SIMULATE(int, close, int fd)
{
	ENTER();
	enter_kernel(fd)->is_open = false;
	return 0;
}

SIMULATE(int, eventfd, unsigned count, int flags)
{
	ENTER();
	if (count || !(flags & EFD_NONBLOCK))
		report_failure("unsimulated call", "an eventfd that blocks, or does not start at 0");
	return open_descriptor(flags & EFD_SEMAPHORE);
}

SIMULATE(int, eventfd_write, int fd, eventfd_t value)
{
	ENTER();
	model_update(ATOM(&enter_kernel(fd)->count), UPDATE_ADD, value, memory_order_seq_cst);
	fiber_wake(table, bit_of(fd), MAX_FIBERS);
	return 0;
}

SIMULATE(int, eventfd_read, int fd, eventfd_t *value)
{
	ENTER();

	struct descriptor *const event = enter_kernel(fd);

	for (uint64_t count; (count = model_load(ATOM(&event->count), memory_order_seq_cst));) {
		*value = event->is_semaphore ? 1 : count;
		if (model_compare_exchange(ATOM(&event->count), count, count - *value, memory_order_seq_cst,
					   memory_order_relaxed) == count)
			return 0;
	}
	return fail_with(EAGAIN);
}

SIMULATE(int, timerfd_create, clockid_t clock, int flags)
{
	return open_descriptor(false);
}

SIMULATE(int, timerfd_settime, int fd, int flags, const struct itimerspec *setting, struct itimerspec *old)
{
	ENTER();

	struct descriptor *const timer = enter_kernel(fd);
	const double value_ns = timespec_ns(&setting->it_value);

	if (old || timespec_ns(&setting->it_interval))
		report_failure("unsimulated call", "timerfd_settime() with an interval, or for the old setting");
	timer->due_ns = value_ns ? value_ns + (flags & TFD_TIMER_ABSTIME ? 0 : now_ns) : NEVER;
	fiber_hasten(table, bit_of(fd), timer->due_ns);
	return 0;
}

static int poll_until(struct pollfd *fds, nfds_t count, double deadline_ns)
{
	machine_work(costs.system_call_ns);
	for (;;) {
		double until_ns = deadline_ns;
		unsigned bits = 0;
		int ready = 0;

		/* Nothing in this loop lets another fiber run, so no event can slip in before the sleep. */
		for (struct pollfd *entry = fds; entry < fds + count; entry++) {
			entry->revents = 0;
			if (entry->fd < 0)
				continue;

			const struct descriptor *const descriptor = look_up(entry->fd);

			if (descriptor->count || descriptor->due_ns <= now_ns)
				entry->revents = entry->events & POLLIN;
			ready += !!entry->revents;
			until_ns = fmin(until_ns, descriptor->due_ns);
			bits |= bit_of(entry->fd);
		}
		if (ready || now_ns >= deadline_ns) {
			for (const struct pollfd *entry = fds; entry < fds + count; entry++)
				if (entry->revents)
					model_load(ATOM(&table[entry->fd].count), memory_order_seq_cst);
			return ready;
		}
		fiber_enlist(table, bits);
		fiber_sleep(until_ns);
	}
}

SIMULATE(int, ppoll, struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
	ENTER();
	return poll_until(fds, count, now_ns + timespec_ns(timeout));
}

SIMULATE(int, poll, struct pollfd *fds, nfds_t count, int timeout_ms)
{
	ENTER();
	return poll_until(fds, count, timeout_ms < 0 ? NEVER : now_ns + timeout_ms * 1e6);
}
