"""Other runtimes, each timed in a process of its own."""
