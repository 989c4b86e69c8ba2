"""Many devices in one process: `python -m benchmarks.simulated_agents FILE`.

Each has its own TLS connection, logs in with the real agent's contracts, sends heartbeats with a real agent's figures,
answers commands without running them, and reconnects with the real agent's backoff. It ends with its standard input.
"""

import asyncio
import gc
import json
import os
import random
import sys
import time
from pathlib import Path

import msgspec
import uvloop

from snippbot_agent import __version__
from snippbot_agent.config import Config
from snippbot_agent.link.routes import direct_route
from snippbot_agent.protocol import frames, limits, messages
from snippbot_agent.protocol.errors import LinkClosed
from snippbot_agent.protocol.lifecycle import Outcome
from snippbot_agent.protocol.log import HEADER, Channel
from snippbot_agent.registry import Registry
from snippbot_agent.support.dial import open_socket, retry_delay
from snippbot_agent.support.system import system
from snippbot_agent.support.tls import pinned_context
from snippbot_agent.support.wire import Outbox, expect

HEARTBEAT_S = 15
# They share one core, as real agents do not. With more handshakes under way, this process would miss their deadlines.
DIALLING = asyncio.Semaphore(1500)
COMMANDS = msgspec.Raw(msgspec.json.encode(Registry(Config()).specs()))
SAYS_HI = HEADER.pack(Channel.STDOUT, 3) + b"hi\n"


class SimulatedAgent:
    def __init__(self, address: str, pin: str, token: str, figures: list[str]) -> None:
        self._route = direct_route(address, pinned_context(pin), {messages.TOKEN_HEADER: token})
        self._token, self._figures = token, figures
        self._started, self._failures = system.clock(), 0

    async def run(self, after_s: float) -> None:
        await asyncio.sleep(after_s)
        while True:
            try:
                await self._session()
            except (LinkClosed, TimeoutError):
                await asyncio.sleep(retry_delay(self._failures))
                self._failures += 1

    async def _session(self) -> None:
        async with DIALLING:
            outbox = Outbox(wire := await open_socket(self._route))
        try:
            async with asyncio.timeout(3 * limits.LOGIN_S):
                answer = messages.answer_to((await expect(wire, messages.AuthChallenge)).nonce, self._token)
                outbox.send(messages.AuthResponse(self._token, answer, limits.PROTOCOL_VERSION))
                await expect(wire, messages.AuthOk)
                about = {"platform": "linux", "version": __version__, "run_id": self._token[-12:]}
                outbox.send(messages.Advertise(**about, clock=system.clock() - self._started, commands=COMMANDS))
                await expect(wire, messages.Accepted)
            self._failures = 0
            self._beat(outbox)
            while True:
                message, job_id = frames.decode(await wire.receive())
                if isinstance(message, messages.ToolRequest):
                    outbox.send(messages.ToolResult(job_id, Outcome("success", 0, 0.001), len(SAYS_HI), SAYS_HI))
                elif isinstance(message, messages.Ping):
                    outbox.send(messages.Pong())
        finally:
            outbox.close()

    def _beat(self, outbox: Outbox) -> None:
        if not outbox.closed:
            beat = messages.Beat(time.time(), {name: round(random.uniform(0, 100), 1) for name in self._figures})
            outbox.send(messages.Heartbeat([beat], system.clock() - self._started))
            asyncio.get_running_loop().call_later(HEARTBEAT_S, self._beat, outbox)


async def main(address: str, pin: str, tokens: list[str], figures: list[str], ramp_s: float) -> None:
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)  # uvloop reports each cut handshake
    agents = [SimulatedAgent(address, pin, token, figures) for token in tokens]
    tasks = [asyncio.create_task(agent.run(random.uniform(0, ramp_s))) for agent in agents]
    await asyncio.wait([*tasks, asyncio.create_task(asyncio.to_thread(sys.stdin.read))], return_when="FIRST_COMPLETED")
    os._exit(0)


if __name__ == "__main__":
    system.raise_open_file_limit()
    gc.set_threshold(100_000, 50, 100)  # real agents do not share one collector, and so never all pause at once
    uvloop.run(main(**json.loads(Path(sys.argv[1]).read_text())))
