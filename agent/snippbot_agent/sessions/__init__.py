"""Shells and Pythons that stay alive between jobs. One job in a session is a cell."""
