/* Marks the test program that is linked against the reference build. */
#include "support.h"

const bool native_build = false;
