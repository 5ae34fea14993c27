/*
 * A meeting is tasks that each wait for all the others, so it ends only if each of them gets a worker. Like the ledger,
 * it is not instrumented.
 */
#pragma once

/* Any earlier meeting must have ended. */
void call_meeting(unsigned attendees);
/* The tasks' body. */
int attend(void *arg);
void await_meeting(void);
