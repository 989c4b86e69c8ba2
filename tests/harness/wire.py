"""Speaking the agent's protocol by hand, to send what a real agent never would."""

import ssl

import msgspec
from websockets.sync.client import connect

from snippbot_agent.config import load_config
from snippbot_agent.protocol import frames, limits, messages
from snippbot_agent.protocol.schema import CommandSpec, Schema

ANY_SHELL = CommandSpec("shell", "", "execution.bash", Schema("object", additional_properties=True))


def trusting_anyone():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class RawSocket:
    def __init__(self, hub, path="/device/ws", token=None, **options):
        headers = {messages.TOKEN_HEADER: token} if token else {}
        url = f"wss://{hub.status().listen}{path}"
        self.socket = connect(url, ssl=trusting_anyone(), additional_headers=headers, proxy=None, **options).__enter__()

    def send(self, message, id=""):
        self.socket.send(frames.encode(message, id), text=True)

    def receive(self):
        return frames.decode(self.socket.recv(30, decode=False))

    def expect(self, kind):
        """The next message of this kind, passing over any others."""
        while not isinstance((received := self.receive()).message, kind):
            pass
        return received

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.socket.close_timeout = 0.1
        self.socket.close()


def paired_token(hub, name):
    """The token of a newly paired device whose agent is not running."""
    invitation, agent = hub.pair(), hub.new_agent(name)
    agent.pair(invitation.code, invitation.addresses[0])
    return load_config(agent.paths.config).device_token


def logged_in(hub, token, *, run_id="run", jobs=(), commands=(ANY_SHELL,)):
    raw = RawSocket(hub, token=token)
    nonce = raw.receive().message.nonce
    raw.send(messages.AuthResponse(token, messages.answer_to(nonce, token), limits.PROTOCOL_VERSION))
    raw.expect(messages.AuthOk)
    raw.send(messages.Advertise(run_id=run_id, jobs=list(jobs), commands=msgspec.Raw(msgspec.json.encode(commands))))
    raw.answer = raw.receive().message
    return raw
