# The Criterion tests, run by `make check` against both builds.

if HAVE_CRITERION
endif
