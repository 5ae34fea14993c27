/*
 * The account of every task: one that is accepted ends once, one that is refused is never heard of again, and no body
 * runs twice or after its end. The ledger is not instrumented, so keeping it orders no memory.
 */
#pragma once

#include <heddle.h>

#define LEDGER_ENTRIES 1024

/* Returns the id of a new entry. A periodic task may run any number of times. */
unsigned ledger_open(bool periodic);
/* Enters the result of the submitting call. */
void ledger_submitted(unsigned id, int error);
void ledger_start_run(unsigned id);
void ledger_finish_run(unsigned id);
void ledger_end(unsigned id, enum heddle_outcome outcome);
/* HEDDLE_PENDING before the end. */
enum heddle_outcome ledger_outcome(unsigned id);
/* Waits for the tasks accepted so far. It does not prod the pool, so a lost wake-up shows as a deadlock. */
void ledger_await(void);
/* For the end of a scene. */
void ledger_audit(void);
