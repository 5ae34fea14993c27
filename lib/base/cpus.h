/* How much CPU the process may use. */
#pragma once

#include <sched.h>

/* The most CPUs that a Linux kernel can be built for. */
#define CPU_LIMIT 8192

/* A CPU set for any machine; cpu_set_t alone stops at 1,024. Use it with the CPU_*_S macros. */
struct cpu_mask {
	cpu_set_t sets[CPU_LIMIT / CPU_SETSIZE];
};

/* The CPUs' worth of time that cgroups allow, or INFINITY. It is cheap, and at most about a second old. */
double heddle__cpu_quota(void);
