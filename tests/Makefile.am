# The Criterion tests, run by `make check` against both builds.

# With several jobs Criterion can lose a timeout, and nothing of its own ends a runner that hangs.
TESTS_ENVIRONMENT = srcdir=$(srcdir) CRITERION_JOBS=1 timeout --kill-after=10 900

if HAVE_CRITERION
# Neither program has compiler flags of its own, so they share these objects.
test_sources = \
	tests/ledger.c \
	tests/ledger.h \
	tests/support.c \
	tests/support.h
test_libraries = $(CRITERION_LIBS)

AM_CPPFLAGS += $(CRITERION_CFLAGS)
check_PROGRAMS += tests/native tests/reference
TESTS += tests/native tests/reference

tests_native_SOURCES = $(test_sources) tests/native.c
tests_native_LDADD = libheddle.la $(test_libraries)
tests_reference_SOURCES = $(test_sources) tests/reference.c
tests_reference_LDADD = libheddle-pthread.la $(test_libraries)
endif
