# One program against each build, and the script that compares what they print.

check_PROGRAMS += tests/differential/native tests/differential/reference
TESTS += tests/differential/compare
EXTRA_DIST += tests/differential/compare

tests_differential_native_SOURCES = tests/differential/rest.c tests/differential/rest.h tests/differential/trace.c
tests_differential_native_LDADD = libheddle.la
tests_differential_reference_SOURCES = $(tests_differential_native_SOURCES)
tests_differential_reference_LDADD = libheddle-pthread.la
