/*
 * Seams for the tests that force races and control time. Without HEDDLE_TESTING they compile to nothing; with it, the
 * test program defines the two functions.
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
