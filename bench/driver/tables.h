/* Writing the results for people. */
#pragma once

#include "driver/results.h"

#include <stdio.h>

void print_heading(FILE *out, const struct run *run);
void print_row(FILE *out, const struct row *row);
void print_summary(FILE *out, const struct run *run);
void write_markdown(FILE *out, const struct run *run);
