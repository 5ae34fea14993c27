/* Running the parts of a load side by side. */
#pragma once

/* Calls `part` with 0 to parts - 1, each on a thread of its own; part 0 runs on the caller. */
void run_parts(unsigned parts, void (*part)(unsigned index));
