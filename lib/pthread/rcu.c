/* Grace periods from a readers-writer lock. The child of a fork may inherit it held, and so does without. */
#include "base/rcu.h"

#include "base/process.h"

#include <pthread.h>

static pthread_rwlock_t readers = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

bool heddle__rcu_usable(void)
{
	return heddle__generation == 0;
}

void heddle__rcu_read_lock(void)
{
	if (heddle__rcu_usable())
		pthread_rwlock_rdlock(&readers);
}

void heddle__rcu_read_unlock(void)
{
	if (heddle__rcu_usable())
		pthread_rwlock_unlock(&readers);
}

void heddle__rcu_synchronize(void)
{
	pthread_rwlock_wrlock(&readers);
	pthread_rwlock_unlock(&readers);
}
