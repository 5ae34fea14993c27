# The forced races and the model tests. Each program has its own copy of the library, compiled with the pause points.

EXTRA_DIST += tests/races/.clang-format

if HAVE_CRITERION
race_sources = \
	$(lib_policy_sources) \
	tests/ledger.c \
	tests/support.c \
	tests/races/admission.c \
	tests/races/cancelling.c \
	tests/races/crowds.c \
	tests/races/faults.c \
	tests/races/lifetime.c \
	tests/races/pause.c \
	tests/races/pause.h \
	tests/races/sampling_model.c \
	tests/races/scene.c \
	tests/races/scene.h \
	tests/races/sorted_model.c \
	tests/races/strands.c \
	tests/races/timer_model.c \
	tests/races/timer_store_model.c \
	tests/races/timing.c \
	tests/races/waking.c
race_cppflags = $(AM_CPPFLAGS) -DHEDDLE_TESTING -iquote $(srcdir)/lib
# faults.c stands between the library and these calls.
race_faults = malloc calloc aligned_alloc reallocarray mmap timerfd_create eventfd pthread_create
race_ldflags = $(AM_LDFLAGS) $(race_faults:%=-Wl,--wrap=%)

check_PROGRAMS += tests/races/native tests/races/reference
TESTS += tests/races/native tests/races/reference

tests_races_native_SOURCES = $(race_sources) $(lib_linux_sources) tests/native.c \
	tests/races/moving.c tests/races/posts.c tests/races/rcu_model.c tests/races/ring_model.c
tests_races_native_CPPFLAGS = $(race_cppflags) -iquote $(srcdir)/lib/linux $(URCU_CFLAGS) $(URING_CFLAGS)
tests_races_native_CFLAGS = $(AM_CFLAGS) -fexceptions
# moving.c sets the CPU quota, and ring_model.c ignores advice.
tests_races_native_LDFLAGS = $(race_ldflags) -Wl,--wrap=heddle__cgroup_cpu_quota -Wl,--wrap=madvise
tests_races_native_LDADD = $(CRITERION_LIBS) $(URCU_LIBS) $(URING_LIBS)

tests_races_reference_SOURCES = $(race_sources) $(lib_pthread_sources) tests/reference.c
tests_races_reference_CPPFLAGS = $(race_cppflags) -iquote $(srcdir)/lib/pthread -DHEDDLE_REFERENCE
tests_races_reference_CFLAGS = $(AM_CFLAGS) -fexceptions
tests_races_reference_LDFLAGS = $(race_ldflags)
tests_races_reference_LDADD = $(CRITERION_LIBS)

# The tests choose the schedule, so speed is worth nothing here, and compiling time is.
$(tests_races_native_OBJECTS) $(tests_races_reference_OBJECTS): CFLAGS += -Og
endif
