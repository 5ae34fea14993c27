# The policy is compiled once for each build, against that build's primitives.

lib_policy_sources = \
	lib/admit.c \
	lib/bulk.c \
	lib/base/cgroup.c \
	lib/completions.c \
	lib/config.c \
	lib/base/cpus.c \
	lib/dump.c \
	lib/followers.c \
	lib/future.c \
	lib/interrupt.c \
	lib/io.c \
	lib/io_calls.c \
	lib/io_poller.c \
	lib/io_team.c \
	lib/io_thread.c \
	lib/io_workers.c \
	lib/jobs.c \
	lib/lifecycle.c \
	lib/pool.c \
	lib/probes.c \
	lib/prometheus.c \
	lib/room.c \
	lib/sampling.c \
	lib/schedule.c \
	lib/stats.c \
	lib/strand.c \
	lib/submit.c \
	lib/task.c \
	lib/text.c \
	lib/base/thread.c \
	lib/timers.c \
	lib/work.c \
	lib/worker.c \
	lib/base/affinity.c \
	lib/base/cells.c \
	lib/base/process.c \
	lib/base/roster.c \
	lib/base/sorted.c \
	lib/base/trail.c \
	lib/base/word_lock.c

lib_linux_sources = \
	lib/linux/alarm.c \
	lib/linux/crowding.c \
	lib/linux/idle.c \
	lib/linux/pace.c \
	lib/linux/post.c \
	lib/linux/queue.c \
	lib/linux/rcu.c \
	lib/linux/ring.c \
	lib/linux/ring_remove.c \
	lib/linux/spin.c \
	lib/linux/summon.c \
	lib/linux/timer_store.c \
	lib/linux/uring.c \
	lib/linux/word.c

lib_pthread_sources = \
	lib/pthread/idle.c \
	lib/pthread/queue.c \
	lib/pthread/uring.c \
	lib/pthread/word.c

# -iquote keeps lib/linux/ from hiding the kernel's <linux/...> headers.
lib_cppflags = $(AM_CPPFLAGS) -iquote $(srcdir)/lib
if BUILD_SHARED
# Libtool takes this to compile each file once: the static library reuses the position-independent objects.
lib_cppflags += -shared
endif

# -fexceptions makes pthread_cleanup_push() free on the path that does not unwind.
lib_cflags = $(AM_CFLAGS) -fvisibility=hidden -fexceptions -fno-semantic-interposition -fno-plt

lib_ldflags = -version-info $(HEDDLE_ABI) -Wl,--version-script=$(srcdir)/lib/heddle.map -Wl,-Bsymbolic-functions
EXTRA_DIST += lib/heddle.map

lib_LTLIBRARIES += libheddle.la
libheddle_la_SOURCES = $(lib_policy_sources) $(lib_linux_sources)
libheddle_la_CPPFLAGS = $(lib_cppflags) -iquote $(srcdir)/lib/linux $(URCU_CFLAGS) $(URING_CFLAGS)
libheddle_la_CFLAGS = $(lib_cflags)
libheddle_la_LDFLAGS = $(lib_ldflags)
libheddle_la_LIBADD = $(URCU_LIBS) $(URING_LIBS)
EXTRA_libheddle_la_DEPENDENCIES = lib/heddle.map

# -rpath makes the reference a shared library, like the native one, although it is never installed.
noinst_LTLIBRARIES += libheddle-pthread.la
libheddle_pthread_la_SOURCES = $(lib_policy_sources) $(lib_pthread_sources)
libheddle_pthread_la_CPPFLAGS = $(lib_cppflags) -iquote $(srcdir)/lib/pthread -DHEDDLE_REFERENCE
libheddle_pthread_la_CFLAGS = $(lib_cflags)
libheddle_pthread_la_LDFLAGS = $(lib_ldflags) -rpath $(libdir)
EXTRA_libheddle_pthread_la_DEPENDENCIES = lib/heddle.map
