"""What agent, hub and client say to each other. Nothing in this package does I/O."""
