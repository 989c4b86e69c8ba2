"""An Xvfb screen whose pixels a test sets."""

import contextlib
import os
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

from . import require_program


class Display:
    def __init__(self, size=(320, 200)):
        self.size = size
        self._folder = tempfile.TemporaryDirectory(prefix="snb-x-")
        ready, announce = os.pipe()
        options = ["-screen", "0", "{}x{}x24".format(*size), "-fbdir", self._folder.name, "-displayfd", str(announce)]
        self._server = subprocess.Popen(
            [require_program("Xvfb"), *options, "-noreset", "-nocursor", "-nolisten", "tcp"],
            pass_fds=[announce],
            stderr=subprocess.DEVNULL,
        )
        os.close(announce)
        with open(ready) as numbers:
            self.name = f":{int(numbers.readline())}"

    def show(self, image):
        with open(Path(self._folder.name, "Xvfb_screen0"), "r+b") as memory:
            header = struct.unpack(">20I", memory.read(80))  # XWD: the header, the colour map, the pixels
            memory.seek(header[0] + 12 * header[19])
            memory.write(image.tobytes("raw", "BGRX"))

    @contextlib.contextmanager
    def frozen(self):
        self._server.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._server.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._server.terminate()
        self._server.wait()
        self._folder.cleanup()
