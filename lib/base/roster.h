/* A set of records, one for each thread in it, which readers walk without a lock. */
#pragma once

#include "lock.h"
#include "rcu.h"

/* The first member of a record. */
struct member {
	unsigned seat; /* the lowest number that no other present member has */
	bool present;  /* under the roster's lock */
};

struct roster {
	struct lock lock;
	_Atomic(struct roster_list *) list; /* RCU; written under the lock */
	struct roster_list *outgrown;	    /* under the lock: lists that readers may still hold */
	size_t present;			    /* under the lock */
	struct rcu rcu;
	size_t record_bytes;
	void (*merge)(struct member *into, const struct member *from);
};

/* `merge` adds the counts of a record that is about to be freed to those of another. */
void heddle__roster_init(struct roster *roster, size_t record_bytes,
			 void (*merge)(struct member *into, const struct member *from));
void heddle__roster_destroy(struct roster *roster);

/* Returns a record that is zeroed or as its last owner left it, or NULL when out of memory. */
struct member *heddle__roster_join(struct roster *roster);

/* The record stays visible to readers. Once in many calls a batch of records is retired, to be freed after them. */
void heddle__roster_leave(struct roster *roster, struct member *member);

/* Visits every record, present or not. `visit` must not run user code, or wait except for a short lock. */
void heddle__roster_walk(struct roster *roster, void (*visit)(struct member *member, void *context), void *context);
