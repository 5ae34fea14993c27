/* Marks the test program that is linked against the native build. */
#include "support.h"

const bool native_build = true;
