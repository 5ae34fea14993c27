/*
 * liburcu's bp flavour, which needs no registration and so suits threads that belong to the host program.
 *
 * The child of a fork may inherit liburcu's locks held and its readers unfinished. Its fork calls would mend that, but
 * they deadlock if the host makes them too. So a child does not enter liburcu at all.
 */
#include "base/rcu.h"

#include "base/process.h"

#include <urcu/urcu-bp.h>

/* ThreadSanitizer cannot see into liburcu, so it is told what a grace period orders. These exist only under it. */
void __tsan_acquire(void *address) __attribute__((weak)); /* NOLINT(bugprone-reserved-identifier,cert-*) */
void __tsan_release(void *address) __attribute__((weak)); /* NOLINT(bugprone-reserved-identifier,cert-*) */
static char grace_period;

bool heddle__rcu_usable(void)
{
	return heddle__generation == 0;
}

void heddle__rcu_read_lock(void)
{
	if (heddle__rcu_usable())
		urcu_bp_read_lock();
}

void heddle__rcu_read_unlock(void)
{
	if (__tsan_release)
		__tsan_release(&grace_period);
	if (heddle__rcu_usable())
		urcu_bp_read_unlock();
}

void heddle__rcu_synchronize(void)
{
	urcu_bp_synchronize_rcu();
	if (__tsan_acquire)
		__tsan_acquire(&grace_period);
}
