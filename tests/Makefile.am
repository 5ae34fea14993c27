# The Criterion tests, run by `make check` against both builds.

# With several jobs Criterion can lose a timeout, and nothing of its own ends a runner that hangs.
TESTS_ENVIRONMENT = srcdir=$(srcdir) CRITERION_JOBS=1 timeout --kill-after=10 900

TESTS += tests/clauses
EXTRA_DIST += tests/clauses tests/.clang-format

# The probes, and heddle-perf on a program with each kind of library.
TESTS += tests/probes tests/perf-trace tests/perf-profile
EXTRA_DIST += tests/probes tests/perf-trace tests/perf-profile tests/perf_support.py
check_PROGRAMS += tests/planted tests/planted-static
tests_planted_LDADD = libheddle.la
tests_planted_static_SOURCES = tests/planted.c
tests_planted_static_LDADD = libheddle.la
tests_planted_static_LDFLAGS = $(AM_LDFLAGS) -static

if HAVE_CRITERION
# Neither program has compiler flags of its own, so they share these objects.
test_sources = \
	tests/admit.c \
	tests/bulk.c \
	tests/completions.c \
	tests/deadlock.c \
	tests/elastic.c \
	tests/end.c \
	tests/future.c \
	tests/hook.c \
	tests/interrupt.c \
	tests/io.h \
	tests/io_calls.c \
	tests/io_endings.c \
	tests/io_service.c \
	tests/io_streams.c \
	tests/io_support.c \
	tests/io_threads.c \
	tests/ledger.c \
	tests/ledger.h \
	tests/memory.c \
	tests/metrics.c \
	tests/metrics_text.c \
	tests/overload.c \
	tests/paths.c \
	tests/paths.h \
	tests/queue.c \
	tests/reject.c \
	tests/series.c \
	tests/size.c \
	tests/state.c \
	tests/stats.c \
	tests/stop.c \
	tests/strand.c \
	tests/support.c \
	tests/support.h \
	tests/then.c \
	tests/thread_cancel.c \
	tests/thread_exit.c \
	tests/timer.c \
	tests/worked.c \
	tests/worker.c
test_libraries = $(CRITERION_LIBS)

AM_CPPFLAGS += $(CRITERION_CFLAGS)
check_PROGRAMS += tests/native tests/reference
TESTS += tests/native tests/reference

tests_native_SOURCES = $(test_sources) tests/native.c
tests_native_LDADD = libheddle.la $(test_libraries)
tests_reference_SOURCES = $(test_sources) tests/reference.c
tests_reference_LDADD = libheddle-pthread.la $(test_libraries)
endif

# The library as a guest in its host, and as a binary interface.
if HAVE_CRITERION
test_sources += tests/cpus.c tests/fork.c tests/guest.c tests/sandbox.h tests/sized.c lib/base/cgroup.c
test_libraries += $(URCU_FLAVOURS_LIBS)
endif
if BUILD_SHARED
check_PROGRAMS += tests/host
tests_host_LDADD = -ldl
# A plugin with the static library's objects in it, and none of the shared library's linker flags.
check_LTLIBRARIES += tests/plugin.la
tests_plugin_la_SOURCES =
tests_plugin_la_LIBADD = $(libheddle_la_OBJECTS) $(libheddle_la_LIBADD)
tests_plugin_la_DEPENDENCIES = $(libheddle_la_OBJECTS)
tests_plugin_la_LDFLAGS = -module -shared -avoid-version -rpath $(libdir)
TESTS += tests/host tests/exports.sh
endif
EXTRA_DIST += tests/exports.sh tests/time64.c tests/consumer/CMakeLists.txt tests/consumer/consumer.c

include tests/stress/Makefile.am
include tests/differential/Makefile.am
include tests/faults/Makefile.am
include tests/canary/Makefile.am

# What tools/sanitize and tools/coverage run, and the programs that the scripts among them need.
library_tests = $(filter tests/native tests/reference tests/races% tests/stress/% tests/faults/% tests/differential/%,$(TESTS))
library_test_programs = tests/differential/native tests/differential/reference
