/* Jobs that leave the queue without being run: dropped, removed or purged. */
#pragma once

#include "pool/pool.h"

/* Takes the first job out of the queue for a thread that will not run it. Returns false once the queue is empty. */
bool heddle__unqueue(struct heddle_pool *pool, struct job *job);

/* Reports jobs in the queue whose tasks have been run by other means, and purges it once they are a large part of it.
 */
void heddle__note_stale_jobs(struct heddle_pool *pool, size_t count);
