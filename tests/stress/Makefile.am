# The stress program, against both builds. It needs no test framework, so it also runs where Criterion does not.

stress_sources = \
	tests/stress/actions.c \
	tests/stress/ledger.c \
	tests/stress/life.c \
	tests/stress/random.h \
	tests/stress/settings.c \
	tests/stress/stress.h \
	tests/stress/transfers.c \
	tests/stress/watchdog.c

check_PROGRAMS += tests/stress/native tests/stress/reference
TESTS += tests/stress/native tests/stress/reference

tests_stress_native_SOURCES = $(stress_sources) tests/stress/main.c
tests_stress_native_LDADD = libheddle.la
tests_stress_reference_SOURCES = $(tests_stress_native_SOURCES)
tests_stress_reference_LDADD = libheddle-pthread.la
