/* A list with a one-word head, from which a member can be unlinked without knowing the list. */
#pragma once

#include <stddef.h>

struct link {
	struct link *next;
	struct link **from; /* the pointer that points here */
};

static inline void list_push(struct link **head, struct link *link)
{
	link->next = *head;
	link->from = head;
	if (link->next)
		link->next->from = &link->next;
	*head = link;
}

static inline void list_unlink(const struct link *link)
{
	*link->from = link->next;
	if (link->next)
		link->next->from = link->from;
}

/* Moves the chain from `first` to `end`, reversed, in front of `rest`. The result is linked by `next` alone. */
static inline struct link *list_reverse(struct link *first, const struct link *end, struct link *rest)
{
	while (first != end) {
		struct link *const next = first->next;

		first->next = rest;
		rest = first;
		first = next;
	}
	return rest;
}
