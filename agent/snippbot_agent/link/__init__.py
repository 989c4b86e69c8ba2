"""Reaching the hub: routes, pairing, the two transports, and staying connected."""
