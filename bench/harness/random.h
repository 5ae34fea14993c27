/* Repeatable randomness. */
#pragma once

#include <stdint.h>

/* A well-mixed function of `value`: the source of all randomness, so that every subject gets the same load. */
static inline uint64_t scramble(uint64_t value)
{
	value = (value + 1) * UINT64_C(0x9e3779b97f4a7c15);
	value = (value ^ (value >> 32)) * UINT64_C(0xd6e8feb86659fd93);
	return value ^ (value >> 32);
}

/* Gap number `index` of a Poisson process. */
int64_t random_gap_ns(uint64_t index, int64_t mean_ns);
