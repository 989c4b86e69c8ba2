"""A loopback relay that delays each direction and does not limit bandwidth: `python delay.py PORT MS`."""

import contextlib
import socket
import sys
import threading
import time
from queue import SimpleQueue


def copy(source: socket.socket, sink: socket.socket, delay_s: float) -> None:
    in_transit: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

    def deliver() -> None:
        with contextlib.suppress(OSError):
            while True:
                due, data = in_transit.get()
                time.sleep(max(0, due - time.monotonic()))
                if not data:
                    return sink.shutdown(socket.SHUT_WR)
                sink.sendall(data)

    threading.Thread(target=deliver, daemon=True).start()
    buffer = memoryview(bytearray(1 << 20))
    with contextlib.suppress(OSError):
        while size := source.recv_into(buffer):
            in_transit.put((time.monotonic() + delay_s, bytes(buffer[:size])))
    in_transit.put((time.monotonic() + delay_s, b""))


def serve(server: socket.socket, target_port: int, delay_s: float) -> None:
    while True:
        near, _ = server.accept()
        far = socket.create_connection(("127.0.0.1", target_port))
        for source, sink in ((near, far), (far, near)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=copy, args=(source, sink, delay_s), daemon=True).start()


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=(listener, int(sys.argv[1]), float(sys.argv[2]) / 1000), daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    sys.stdin.read()  # ends with its parent
