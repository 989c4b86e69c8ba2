"""Plumbing that agent, hub and client share. It imports only the protocol."""
