/* The ledger, which checks that every task ran once. A task's argument is its id, and a pass's ids count from 0. */
#pragma once

#include <stdint.h>

/* The empty task: it only enters its id in the ledger. Every other body ends by calling it. */
int empty_task(void *id);
/* How many tasks have been entered since the last settlement. */
uint64_t ledger_count(void);
/* Sleeps until that many have. */
void ledger_await(uint64_t count);
/* Fails unless exactly the ids 0 to count - 1 have been entered, once each, and then starts afresh. */
void ledger_settle(uint64_t count);
