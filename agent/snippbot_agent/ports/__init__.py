"""Serial ports, which the agent holds open and records between jobs."""
