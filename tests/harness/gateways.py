"""What may stand between a device and its hub, all on loopback: nginx, and a forward proxy."""

import contextlib
import socket
import socketserver
import subprocess
import threading
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import require_program, wait_until

ACCESS_ID, ACCESS_SECRET = "1234abcd.access", "5ecre7-0f-the-service-t0ken"
_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    log_format plain '$status $request_uri';
    access_log access.log plain;
    map $http_upgrade $connection_upgrade { default upgrade; '' close; }
    server {
        listen 127.0.0.1:PORT ssl;
        ssl_certificate tunnel.pem; ssl_certificate_key tunnel.pem; ssl_protocols TLSv1.2 TLSv1.3;
        client_max_body_size 16m;
        proxy_http_version 1.1;
        proxy_set_header Host $http_host;
        proxy_set_header Upgrade $http_upgrade;
        proxy_set_header Connection $connection_upgrade;
        location /open/ { proxy_pass http://HUB/; }
        location / {
            if ($http_cf_access_client_id != "ACCESS_ID") { return 403; }
            if ($http_cf_access_client_secret != "ACCESS_SECRET") { return 403; }
            proxy_pass http://HUB;
        }
        location /old-proxy/ {
            set $refuse "";
            if (-f FOLDER/no-websockets) { set $refuse $http_upgrade; }
            if ($refuse) { return 400; }
            proxy_pass http://HUB/;
        }
        location /moved/ { return 302 https://localhost:PORT/login-page; }
        location /login-page { return 200; }
    }
}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Nginx:
    """Ends TLS in front of a hub's --local listener. `trust` is the environment that makes it an authority."""

    def __init__(self, hub):
        self.folder, self.port = hub.folder / "nginx", free_port()
        self.folder.mkdir()
        self.host = f"localhost:{self.port}"
        self.no_websockets = self.folder / "no-websockets"
        self.trust = dict.fromkeys(["SSL_CERT_FILE", "CURL_CA_BUNDLE"], str(self.folder / "tunnel.pem"))
        (self.folder / "tunnel.pem").write_bytes(_certificate_for("localhost"))
        config = _CONFIG.replace("ACCESS_ID", ACCESS_ID).replace("ACCESS_SECRET", ACCESS_SECRET)
        config = config.replace("PORT", str(self.port)).replace("HUB", hub.status().local)
        (self.folder / "nginx.conf").write_text(config.replace("FOLDER", str(self.folder)))
        command = [require_program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        self._process = subprocess.Popen(command, env=hub.env)
        wait_until(lambda: self._process.poll() is not None or is_listening(self.port))
        assert self._process.poll() is None

    def requests(self):
        return (self.folder / "access.log").read_text()

    def close(self):
        self._process.kill()
        self._process.wait()


def _certificate_for(host):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)


class ForwardProxy(socketserver.ThreadingTCPServer):
    """What HTTPS_PROXY names. Whatever host it is asked for, it connects to that port on loopback."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Connect)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.asked_for = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Connect(socketserver.StreamRequestHandler):
    def handle(self):
        method, address, _ = self.rfile.readline().decode().split()
        assert method == "CONNECT"
        while self.rfile.readline().strip():
            pass
        host, _, port = address.rpartition(":")
        self.server.asked_for.append(host)
        with socket.create_connection(("127.0.0.1", int(port))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=_copy, args=(far, self.connection), daemon=True).start()
            _copy(self.connection, far)


def _copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
