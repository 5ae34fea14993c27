# The scripts.

EXTRA_DIST += $(filter-out %/Makefile.am %/__pycache__ %~,$(wildcard $(srcdir)/tools/*))

# What tools/lint compiles with. A directory whose sources need more adds to lint_cppflags.
lint_cppflags += $(AM_CPPFLAGS) $(URCU_CFLAGS) $(URING_CFLAGS) $(CRITERION_CFLAGS) $(ZLIB_CFLAGS) \
	$(LIBEVENT_CFLAGS) $(LIBUV_CFLAGS)
lint_cflags = $(lint_cppflags) $(AM_CFLAGS)
lint_cxxflags = $(lint_cppflags) $(AM_CXXFLAGS)

print-%:
	$(info $($*))
