# The Promela models, which tests/models/run checks.

EXTRA_DIST += tests/models/run $(wildcard $(srcdir)/tests/models/*.pml)
