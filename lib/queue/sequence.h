/* The sequence numbers of a FIFO. They rise by SEQUENCE_STEP from one job to the next, and wrap. */
#pragma once

#include "base/compiler.h"

#define SEQUENCE_SHIFT 12
#define SEQUENCE_STEP (UINT64_C(1) << SEQUENCE_SHIFT)

static inline bool sequence_after(uint64_t sequence, uint64_t other)
{
	return (int64_t)(sequence - other) > 0;
}
