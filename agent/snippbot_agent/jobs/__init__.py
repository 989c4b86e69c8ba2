"""Running jobs, and keeping their output until the hub has it."""
