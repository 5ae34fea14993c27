/* Child processes that end with the driver. */
#pragma once

#include <sys/types.h>

/* Like fork(), but the child does not outlive this process. */
pid_t fork_bound(void);
