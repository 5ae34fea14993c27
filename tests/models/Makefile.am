# The Promela models, which tests/models/run checks.

EXTRA_DIST += tests/models/run tests/models/idle.inc $(wildcard $(srcdir)/tests/models/*.pml)
