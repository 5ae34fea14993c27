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

/* A list in order of arrival, from which any member can leave. Zero is an empty one. It cannot be moved. */
struct fifo {
	struct link *first;
	struct link **end; /* valid while `first` is set */
};

static inline void fifo_append(struct fifo *fifo, struct link *link)
{
	list_push(fifo->first ? fifo->end : &fifo->first, link);
	fifo->end = &link->next;
}

static inline void fifo_remove(struct fifo *fifo, const struct link *link)
{
	if (!link->next)
		fifo->end = link->from;
	list_unlink(link);
}
