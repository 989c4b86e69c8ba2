"""The hub: one process that holds devices, jobs, output and metrics."""
