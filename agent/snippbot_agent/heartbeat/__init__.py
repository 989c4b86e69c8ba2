"""Measuring the device, and telling the hub."""
