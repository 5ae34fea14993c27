/* A set of records, one for each thread in it, which readers walk without a lock. */
#pragma once

#include "os/rcu.h"
#include "sync/lock.h"

/* The first member of a record. */
struct registry_entry {
	unsigned index; /* the lowest number that no other present record has */
	bool present;	/* under the registry's lock */
};

struct registry {
	struct lock lock;
	_Atomic(struct registry_list *) list; /* RCU; written under the lock */
	struct registry_list *outgrown;	      /* under the lock: lists that readers may still hold */
	size_t present;			      /* under the lock */
	struct rcu rcu;
	size_t record_bytes;
	void (*merge)(struct registry_entry *into, struct registry_entry *from);
};

/* `merge` adds the counts of a record that is about to be freed to those of another. */
void heddle__registry_init(struct registry *registry, size_t record_bytes,
			   void (*merge)(struct registry_entry *into, struct registry_entry *from));
void heddle__registry_destroy(struct registry *registry);

/* Returns a record that is zeroed or as its last owner left it, or NULL when out of memory. */
struct registry_entry *heddle__registry_join(struct registry *registry);

/* The record stays visible to readers. Once in many calls a batch of records is retired, to be freed after them. */
void heddle__registry_leave(struct registry *registry, struct registry_entry *entry);

/* Visits every record, present or not. `visit` must not run user code, or wait except for a short lock. */
void heddle__registry_walk(struct registry *registry, void (*visit)(struct registry_entry *entry, void *context),
			   void *context);
