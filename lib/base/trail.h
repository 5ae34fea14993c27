/*
 * Walking a stack that another thread has built is one cache miss after another. So the builder leaves a trail: each
 * link's spare pointer gets the link that it stacked a few calls earlier, and the walker fetches that one ahead.
 */
#pragma once

#include "base/compiler.h"
#include "base/list.h"

#define TRAIL_LENGTH 16

extern THREAD_LOCAL struct link_trail {
	unsigned count;
	struct link *links[TRAIL_LENGTH];
} heddle__trail;

/* For a link that is about to go on a stack. */
static inline void trail_leave(struct link *link)
{
	struct link **const slot = &heddle__trail.links[heddle__trail.count++ % TRAIL_LENGTH];

	link->from = (struct link **)*slot;
	*slot = link;
}

/* NULL, or a link that is probably further down. It may have been freed, and is fit only for prefetching. */
static inline struct link *trail_ahead(const struct link *link)
{
	return (struct link *)link->from;
}
