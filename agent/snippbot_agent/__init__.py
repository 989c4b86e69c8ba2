"""The device agent of snippbot-nb, and the protocol that it shares with the hub."""

__version__ = "0.1.0"
