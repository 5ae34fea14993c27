/*
 * Holding threads at the library's pause points, and controlling its clock.
 *
 * A racer is a thread of the test's that makes one call and may be held at one point in it. A trap holds the library's
 * own threads. The test's main thread is never held.
 */
#pragma once

#include "../support/support.h"

struct trap;
struct racer;

/* Holds the next `count` workers that reach the point. */
struct trap *set_trap(const char *point, unsigned count);
/* Waits until the trap is full. */
void await_caught(const struct trap *trap);
void open_trap(struct trap *trap);

/* Starts `call(arg)`. */
struct racer *race(heddle_fn *call, void *arg);
/* Starts `call(arg)`, and waits until it is held at the point. */
struct racer *race_to(const char *point, heddle_fn *call, void *arg);
/* The same for a call that need not reach the point: it may also have returned. */
struct racer *race_towards(const char *point, heddle_fn *call, void *arg);
bool has_returned(const struct racer *racer);
/* Watches for a moment that the call does not return. */
bool is_held_up(const struct racer *racer);
void signal_racer(const struct racer *racer, int signal);
/* Lets the racer go on, and does not wait for it. */
void let_run(struct racer *racer);
/* Lets the racer go on, and returns the result of its call. The racer is then gone. */
int resume(struct racer *racer);

/* A pause point of the test's own. */
void pause_at(const char *point);

/* Waits until exactly this many workers have taken their last look for work and not woken since. */
void await_sleepers(unsigned count);

/* Stops the library's clock, at a time that is the same in every run. */
void freeze_clock(void);
int64_t frozen_ns(void);
/* Moves the stopped clock. It wakes nobody. */
void move_clock(int64_t span_ns);

/* A seeded generator for the model tests. */
void seed_random(uint64_t seed);
uint64_t random_below(uint64_t limit);
/* Below 2^bits, with every magnitude equally likely. */
int64_t random_span(unsigned bits);
