/* See trail.h. */
#include "base/trail.h"

THREAD_LOCAL struct link_trail heddle__trail;
