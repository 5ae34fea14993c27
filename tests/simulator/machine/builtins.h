/* Comes before each instrumented file, and turns two instructions that the instrumentation ignores into calls. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif
void machine_pause(void);
void machine_prefetch(const void *address, int for_write, ...);
#ifdef __cplusplus
}
#endif

#ifdef INSTRUMENTED
#define __builtin_ia32_pause machine_pause			 /* NOLINT(bugprone-reserved-identifier) */
#define __builtin_prefetch(...) machine_prefetch(__VA_ARGS__, 0) /* NOLINT(bugprone-reserved-identifier) */
#endif
