"""A scripted instrument at the far end of a pseudo-terminal."""

import os
import select
import threading
import tty


class Instrument:
    """Answers `*IDN?` and `ECHO x`, and keeps all that it hears. `path` is a link, as under /dev/serial/by-id."""

    def __init__(self, link):
        self.path = str(link)
        self.heard = bytearray()
        self.plug_in()

    def plug_in(self):
        self.near, self.far = os.openpty()
        tty.setraw(self.far)
        self.device_file = os.ttyname(self.far)
        os.symlink(self.device_file, self.path)
        self._stop, self._stopper = os.pipe()
        self._thread = threading.Thread(target=self._answer, daemon=True)
        self._thread.start()

    def say(self, data):
        view = memoryview(data)
        while view:
            view = view[os.write(self.near, view) :]

    def stop_listening(self):
        os.write(self._stopper, b"x")
        self._thread.join()

    def unplug(self):
        if os.path.islink(self.path):
            self.stop_listening()
            os.unlink(self.path)
            for fd in (self.near, self.far, self._stop, self._stopper):
                os.close(fd)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.unplug()

    def _answer(self):
        pending = b""
        while self._stop not in select.select([self.near, self._stop], [], [])[0]:
            data = os.read(self.near, 65536)
            self.heard += data
            *lines, pending = (pending + data).split(b"\n")
            for line in map(bytes.strip, lines):
                if line == b"*IDN?":
                    self.say(b"Example,Meter,42\r\n")
                elif line.startswith(b"ECHO "):
                    self.say(line[5:] + b"\r\n")
