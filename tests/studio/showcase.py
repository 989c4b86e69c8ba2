"""A plugin with an argument of every type, a result of every kind, and markup wherever a device may put text."""

from base64 import b64decode
from typing import Annotated, Any, Literal

from msgspec import Meta

from snippbot_agent.commands import SECRET, Contract, JobContext, handles

MARKUP = "<script>window.injected = 1</script><img src=x onerror='window.injected = 1'>"
PIXEL = b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==")


class Echo(Contract, name="echo"):
    """Help with <script>window.injected = 1</script><img src=x onerror='window.injected = 1'>"""

    gain: Annotated[int, Meta(ge=1, le=10, description=MARKUP)]
    ratio: float = 0.5
    mode: Literal["fast", "slow"] = "fast"
    verbose: bool = True
    pins: list[int] = []
    names: list[str] = []
    extra: Any = None
    blob: bytes = b""
    password: Annotated[str, SECRET] = ""


@handles(Echo)
async def echo(command: Echo, job: JobContext) -> dict[str, str]:
    return {name: repr(getattr(command, name)) for name in command.__struct_fields__}


class Report(Contract, name="report"):
    """A table, a picture, and an attachment that must not be shown."""


@handles(Report)
async def report(command: Report, job: JobContext) -> list[dict[str, Any]]:
    job.print(MARKUP)
    job.attach("image/png", PIXEL)
    job.attach("image/svg+xml", b"<svg xmlns='http://www.w3.org/2000/svg' onload='window.injected = 1'/>")
    return [{"probe": MARKUP, "volts": 3.3}, {"probe": "b", MARKUP: 2**63}]
