/*
 * What test builds add to the library. In any other build it all compiles to nothing.
 *
 * HEDDLE_TESTING adds seams for the tests that force races and control time, which define the two functions.
 * HEDDLE_ASSERTIONS checks invariants.
 */
#pragma once

#include <stdint.h>

#ifdef HEDDLE_TESTING
/* May hold the calling thread at the named point for as long as the test likes. */
void heddle__pause(const char *point);
/* Maps a reading of CLOCK_MONOTONIC to the time that the library sees. */
int64_t heddle__test_clock(int64_t real_ns);
#define PAUSE(point) heddle__pause(point)
#define TEST_CLOCK(real_ns) heddle__test_clock(real_ns)
#else
#define PAUSE(point) ((void)0)
#define TEST_CLOCK(real_ns) (real_ns)
#endif

#ifdef HEDDLE_ASSERTIONS
#include <assert.h>
#define ASSERT(condition) assert(condition)
#else
#define ASSERT(condition) ((void)sizeof(!(condition)))
#endif
