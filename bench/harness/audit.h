/* Counting system calls, allocations, memory and wake-ups. */
#pragma once

#include <stdint.h>

/* Must come before the threads to be counted are started. */
void audit_prepare(void);
void audit_begin(void);
/* Reports the mallocs and syscalls since audit_begin(), for each of `count` items. */
void audit_end(uint64_t count);
/* The process's resident anonymous memory. */
int64_t resident_bytes(void);
/* Lets the other threads settle, and then reports their wakeups and busy_ns while this one sleeps that long. */
void report_idleness(int64_t duration_ns);
