/* See stack.h. */
#include "sync/stack.h"

THREAD_LOCAL struct recent_links heddle__recent_links;
