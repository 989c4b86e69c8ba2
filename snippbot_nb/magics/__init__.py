"""`%remote` and `%%remote`."""
