"""A TCP relay on loopback that can be cut, frozen and slowed, to stand between an agent or client and its hub."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable, Iterator
from typing import Self


class Relay:
    """Pair an agent through `127.0.0.1:relay.port`, and the relay is its network."""

    def __init__(self, target_port: int) -> None:
        self.target_port = target_port
        self.refusing = False
        self.drop_answers = False  # lose what the target sends
        self.bytes_per_second: float | None = None
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets = set[socket.socket]()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        """Close every connection; what is in transit is lost."""
        for each in list(self._sockets):
            _close(each)

    @contextlib.contextmanager
    def down(self) -> Iterator[None]:
        self.refusing = True
        self.cut()
        try:
            yield
        finally:
            self.refusing = False

    def freeze(self) -> None:
        """Pass nothing on, not even a close, and lose nothing."""
        self._flowing.clear()

    def thaw(self) -> None:
        self._flowing.set()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        self.freeze()
        try:
            yield
        finally:
            self.thaw()

    def strand(self) -> Callable[[], None]:
        """Leave the present connections frozen, and let new ones through. Returns what wakes the old ones."""
        old, self._flowing = self._flowing, threading.Event()
        old.clear()
        self._flowing.set()
        return old.set

    def close(self) -> None:
        _close(self._server)
        self.cut()
        self.thaw()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _accept(self) -> None:
        while True:
            try:
                near, _ = self._server.accept()
            except OSError:
                return
            try:
                if self.refusing:
                    raise ConnectionRefusedError
                far = socket.create_connection(("127.0.0.1", self.target_port))
            except OSError:
                near.close()
                continue
            self._sockets |= {near, far}
            for source, sink in ((near, far), (far, near)):
                threading.Thread(
                    target=self._copy, args=(source, sink, self._flowing, source is far), daemon=True
                ).start()

    def _copy(
        self, source: socket.socket, sink: socket.socket, flowing: threading.Event, carries_answers: bool
    ) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(4096 if self.bytes_per_second else 256 * 1024):
                if rate := self.bytes_per_second:
                    time.sleep(len(data) / rate)
                flowing.wait()
                if not (carries_answers and self.drop_answers):
                    sink.sendall(data)
        flowing.wait()
        for each in (source, sink):
            self._sockets.discard(each)
            _close(each)


def _close(sock: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
    sock.close()
