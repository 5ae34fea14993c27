# Fault injection, with the stress program's ledger. The linker can wrap only the calls of objects that it links itself.

comma = ,
wrapped_calls = $(shell sed -n 's/^WRAP.[^,]*, \([a-z0-9_]*\),.*/\1/p' $(srcdir)/tests/faults/inject.c)
fault_programs = tests/faults/native tests/faults/reference tests/faults/cap-native tests/faults/cap-reference

check_PROGRAMS += $(fault_programs)
TESTS += $(fault_programs)

tests_faults_native_SOURCES = $(stress_sources) tests/faults/inject.c tests/faults/inject.h tests/faults/main.c
tests_faults_native_LDFLAGS = $(AM_LDFLAGS) $(addprefix -Wl$(comma)--wrap=,$(wrapped_calls))
tests_faults_native_LDADD = $(libheddle_la_OBJECTS) $(libheddle_la_LIBADD)
tests_faults_reference_SOURCES = $(tests_faults_native_SOURCES)
tests_faults_reference_LDFLAGS = $(tests_faults_native_LDFLAGS)
tests_faults_reference_LDADD = $(libheddle_pthread_la_OBJECTS) $(URING_LIBS)

tests_faults_cap_native_SOURCES = $(stress_sources) tests/faults/memory_cap.c
tests_faults_cap_native_LDADD = libheddle.la
tests_faults_cap_reference_SOURCES = $(tests_faults_cap_native_SOURCES)
tests_faults_cap_reference_LDADD = libheddle-pthread.la

check_PROGRAMS += tests/faults/io-quota
TESTS += tests/faults/io-quota
tests_faults_io_quota_SOURCES = tests/faults/io_quota.c
tests_faults_io_quota_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=heddle__cgroup_cpu_quota -Wl,--wrap=heddle__spin_until
tests_faults_io_quota_LDADD = $(libheddle_la_OBJECTS) $(libheddle_la_LIBADD)
