"""Copying files and trees over a job's pipe. `put` and `get` run the same sender and receiver, at opposite ends."""
