"""The hub's side of each agent's connection."""
