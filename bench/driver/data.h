/* Writing the results for programs. */
#pragma once

#include "driver/results.h"

#include <stdio.h>

void write_json(FILE *out, const struct run *run);
void write_tsv(FILE *out, const struct run *run);
