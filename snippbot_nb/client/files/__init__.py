"""The client's end of `put`, `get` and `open`, imported on first use."""
