"""Keeping a job's secrets out of its output."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from snippbot_agent.jobs.context import JobContext
from snippbot_agent.protocol.log import Channel

MASK = b"********"


def spellings(secrets: Iterable[str]) -> list[str]:
    """Each as it is, and as `set -x`, a terminal, Python's repr and JSON would print it."""
    found = set()
    for secret in secrets:
        found |= {secret, secret.replace("'", r"'\''"), secret.replace("\n", "\r\n")}
        # repr escapes ' only in text that also holds ".
        found |= {repr(secret)[1:-1], repr(f'{secret}"')[1:-2], json.dumps(secret)[1:-1]}
    return sorted(found)


class Mask:
    """Replaces secrets in a stream, however it is cut. It holds back only an ending that a secret starts with."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted({each.encode() for each in secrets if each}, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)) or b"(?!)")
        self._held = b""

    def feed(self, data: bytes | memoryview) -> bytes:
        text, parts, done = self._held + data, [], 0
        undecided = self._undecided(text, 0)
        for match in self._pattern.finditer(text):
            if match.start() >= undecided:
                break
            parts += [text[done : match.start()], MASK]
            done = match.end()
            if done > undecided:
                undecided = self._undecided(text, done)
        self._held = text[undecided:]
        return b"".join([*parts, text[done:undecided]])

    def finish(self) -> bytes:
        return self._pattern.sub(MASK, self._held)

    def _undecided(self, text: bytes, start: int) -> int:
        longest = len(self._secrets[0]) if self._secrets else 0
        for place in range(max(start, len(text) - longest + 1), len(text)):
            ending = text[place:]
            if any(len(secret) > len(ending) and secret.startswith(ending) for secret in self._secrets):
                return place
        return len(text)


class _MaskedJob(JobContext):
    def __init__(self, job: JobContext, secrets: list[str]) -> None:
        vars(self).update(vars(job))
        self.masks = {Channel.STDOUT: Mask(secrets), Channel.STDERR: Mask(secrets)}

    def write(self, channel: Channel, data: bytes | memoryview) -> None:
        super().write(channel, self.masks[channel].feed(data) if channel in self.masks else data)


@contextmanager
def masking(job: JobContext, secrets: Iterable[str]) -> Iterator[JobContext]:
    """The same job, with `secrets` masked in what is written to it from the event loop."""
    if not (listed := spellings(secrets)):
        yield job
        return
    masked = _MaskedJob(job, listed)
    try:
        yield masked
    finally:
        for channel, mask in masked.masks.items():
            job.write(channel, mask.finish())
