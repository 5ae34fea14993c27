# The scripts.
