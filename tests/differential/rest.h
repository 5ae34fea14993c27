/* Knowing that a pool has finished reacting, without asking the library that is under test. */
#pragma once

/* Returns once there has been a moment at which every other thread of the process was asleep. */
void await_rest(void);
