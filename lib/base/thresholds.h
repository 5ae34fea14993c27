/*
 * The sizes at which the library changes how it works. The tests take them from here, to reach both sides of each, and
 * so this file includes nothing.
 */
#pragma once

/* The first ring of a queue has 1 << this many slots. A test build may shrink it. */
#ifndef RING_FIRST_SHIFT
#define RING_FIRST_SHIFT 9
#endif

/* How many jobs a priority store has room for at first. */
#define PRIORITY_FIRST_CAPACITY 1024

/* The records of workers that have exited are freed in batches of at least this many. */
#define REGISTRY_RECLAIM_BATCH 64

/* A pool's timers are spread over at most this many shards. */
#define TIMER_SHARD_LIMIT 64

/* A shard with more timers than this is taken to be out of the cache. */
#define TIMERS_IN_CACHE 8192

/* An I/O thread with this load is behind: a further operation is better off with another. */
#define IO_BEHIND 40

/* It asks for another thread after this many rounds of being behind: some milliseconds, beside which that costs little.
 */
#define IO_ROUNDS_BEFORE_HELP 64

/* A long run of operations from its inbox counts as a round for each this many. */
#define IO_STARTS_PER_ROUND 64

/* How many completions a ring holds. */
#define URING_COMPLETION_ENTRIES 4096
