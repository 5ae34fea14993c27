/* The CPU quota of a process's control groups. */
#pragma once

/*
 * Returns the CPUs' worth of time, above 0, that the tightest visible cgroup allows the process whose /proc directory
 * is `process`. What is unreadable or malformed sets no limit, and no limit is INFINITY.
 */
double heddle__cgroup_cpu_quota(const char *process);
