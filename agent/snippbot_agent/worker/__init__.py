"""What runs inside the user's Python on a device.

That is any Python from 3.9 on, with nothing installed, so this package imports only the standard library and
`protocol.values`. It reads one request a line from stdin, and answers each on a stream that the request names.
"""
