"""A TCP relay on loopback that can be cut and frozen, to stand between an agent or client and its hub."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, target_port):
        self.target_port = target_port
        self.refusing = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._sockets = set()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Close every connection; what is in transit is lost."""
        for each in list(self._sockets):
            _close(each)

    @contextlib.contextmanager
    def down(self):
        self.refusing = True
        self.cut()
        try:
            yield
        finally:
            self.refusing = False

    def freeze(self):
        """Pass nothing on, not even a close, and lose nothing."""
        self._flowing.clear()

    def thaw(self):
        self._flowing.set()

    @contextlib.contextmanager
    def frozen(self):
        self.freeze()
        try:
            yield
        finally:
            self.thaw()

    def strand(self):
        """Leave the present connections frozen, and let new ones through. Returns what wakes the old ones."""
        old, self._flowing = self._flowing, threading.Event()
        old.clear()
        self._flowing.set()
        return old.set

    def close(self):
        _close(self._server)
        self.cut()
        self.thaw()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def _accept(self):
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
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._copy, args=(source, sink, self._flowing), daemon=True).start()

    def _copy(self, source, sink, flowing):
        with contextlib.suppress(OSError):
            while data := source.recv(256 * 1024):
                flowing.wait()
                sink.sendall(data)
        flowing.wait()
        for each in (source, sink):
            self._sockets.discard(each)
            _close(each)


def _close(sock):
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
    sock.close()


def listen_port(hub):
    return int(hub.status().listen.rpartition(":")[2])


def add_relayed_agent(hub, name="far", *, config=None, env=None):
    """A started agent whose only way to the hub is the returned relay, which the caller closes."""
    invitation = hub.pair()
    relay = Relay(listen_port(hub))
    agent = hub.new_agent(name, config=config, env=env)
    agent.pair(invitation.code, f"127.0.0.1:{relay.port}")
    agent.start()
    hub.wait_online(agent)
    return agent, relay
