"""HTTP routes. Each module has a `routes` table."""
