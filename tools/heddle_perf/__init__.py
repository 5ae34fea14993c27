"""The parts of heddle-perf."""
