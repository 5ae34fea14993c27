/* Jobs that leave the queue without being run: removed or purged. */
#pragma once

#include "pool/pool.h"

/* Reports jobs in the queue whose tasks have been run by other means, and purges it once they are a large part of it.
 */
void heddle__note_stale_jobs(struct heddle_pool *pool, size_t count);
