/* Faults made on purpose, which show that a sanitizer's report fails the run. See tools/sanitize. */
#pragma once

/* Commits the fault that $PLANTED_FAULT names, or none if that is "nothing". Returns 0 unless a sanitizer objects. */
int plant_fault(void);
