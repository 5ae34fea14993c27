/* Grace periods from a readers-writer lock. The calls mean what they do in the native build, but retiring waits. */
#pragma once

#include <pthread.h>

struct rcu_node {
	char unused;
};

struct rcu {
	pthread_rwlock_t readers;
	void (*reclaim)(struct rcu_node *node);
};

static inline void heddle__rcu_init(struct rcu *rcu, void (*reclaim)(struct rcu_node *node))
{
	*rcu = (struct rcu){.readers = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP, .reclaim = reclaim};
}

static inline unsigned heddle__rcu_read_lock(struct rcu *rcu)
{
	pthread_rwlock_rdlock(&rcu->readers);
	return 0;
}

static inline void heddle__rcu_read_unlock(struct rcu *rcu, unsigned phase)
{
	(void)phase;
	pthread_rwlock_unlock(&rcu->readers);
}

static inline void heddle__rcu_retire(struct rcu *rcu, struct rcu_node *node)
{
	pthread_rwlock_wrlock(&rcu->readers);
	pthread_rwlock_unlock(&rcu->readers);
	rcu->reclaim(node);
}
