"""A device's serial port, as a notebook sees it."""
