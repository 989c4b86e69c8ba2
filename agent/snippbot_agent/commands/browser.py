"""Web pages, as the device sees them."""

import re
from typing import Annotated, Any

import msgspec
import psutil
from msgspec import Meta

from snippbot_agent.capture.apart import capture_apart
from snippbot_agent.commands import SECRET, CommandError, Contract, JobContext, handles
from snippbot_agent.optional import missing_libraries

_BARE_HOST = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]+)?([/?#].*)?")


class Step(msgspec.Struct, omit_defaults=True):
    click: Annotated[str, Meta(description="Click what this selector finds.")] | None = None
    fill: Annotated[str, Meta(description="Type `value` into what this selector finds.")] | None = None
    value: Annotated[str | int | float, Meta(description="What to type.")] | None = None
    wait: Annotated[str | float, Meta(description="A selector to wait for, or a number of seconds.")] | None = None


class BrowserNavigate(
    Contract,
    name="browser_navigate",
    capability="browser.navigate",
    returns="A picture, and the page's url, status, title and text.",
):
    """Open a web page in a fresh Chromium on the device, and take some steps on it."""

    url: Annotated[str, Meta(min_length=1, description="An http or https address.")]
    steps: Annotated[
        list[Step],
        Meta(description='Such as [{"fill": "#name", "value": "x"}, {"click": "#go"}, {"wait": "#done"}].'),
        SECRET,
    ] = []
    width: Annotated[int, Meta(ge=100, le=8192, description="Of the window, in pixels.")] = 1280
    height: Annotated[int, Meta(ge=100, le=8192, description="Of the window, in pixels.")] = 720
    full_page: Annotated[bool, Meta(description="Picture the whole page, not just the window.")] = False
    patience: Annotated[float, Meta(gt=0, le=3600, description="The most seconds for the page, and each step.")] = 30
    sandbox: Annotated[bool, Meta(description="Use Chromium's sandbox, unless the agent runs as root.")] = True


@handles(BrowserNavigate, missing=lambda: missing_libraries(playwright="playwright"))
async def browser_navigate(command: BrowserNavigate, job: JobContext) -> Any:
    arguments: dict[str, Any] = msgspec.structs.asdict(command) | {"url": _web_address(command.url.strip())}
    for number, step in enumerate(msgspec.to_builtins(command.steps), 1):
        if step.keys() not in ({"click"}, {"fill", "value"}, {"wait"}):
            raise CommandError(f"Step {number} must hold one of: click; fill with value; wait.")
    arguments["sandbox"] &= psutil.Process().username() != "root"  # Chromium has none for root
    return await capture_apart(job, "snippbot_agent.capture.browser", arguments, {})


def _web_address(url: str) -> str:
    if url.lower().startswith(("http://", "https://")):
        return url
    if _BARE_HOST.fullmatch(url):
        return f"http://{url}"
    raise CommandError(f"{url!r} is not an http or https address, and the browser opens nothing else.")
