"""The program behind `browser_navigate`."""

import contextlib
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import Browser, Error, Page, Playwright, Response, sync_playwright

from snippbot_agent.capture.apart import Capture, serve
from snippbot_agent.optional import own_python
from snippbot_agent.protocol.capture import PageContent
from snippbot_agent.protocol.errors import CommandError

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


def navigate(
    url: str, steps: list[dict[str, Any]], width: int, height: int, full_page: bool, patience: float, sandbox: bool
) -> Capture:
    with sync_playwright() as playwright, contextlib.closing(_launch(playwright, sandbox)) as browser:
        page = browser.new_page(viewport={"width": width, "height": height}, accept_downloads=False)
        page.set_default_timeout(patience * 1000)
        statuses: list[int] = []

        def note_status(response: Response) -> None:
            if response.request.is_navigation_request() and response.frame == page.main_frame:
                statuses.append(response.status)

        page.on("response", note_status)
        try:
            page.goto(url)
        except Error as error:
            raise CommandError(f"Cannot open {url}: {_reason(error)}") from None
        failure = _take_steps(page, steps)
        # Chromium lets no web page lead to file: or chrome:. Should one ever, nothing of it leaves the device.
        if urlsplit(page.url).scheme not in ("http", "https"):
            raise CommandError(failure or "The steps led to something that is no web page, or that failed to load.")
        try:
            text = page.evaluate("(document.body?.innerText ?? document.documentElement.textContent).toWellFormed()")
            content = PageContent(page.url, statuses[-1] if statuses else None, page.title(), str(text))
            return Capture("image/png", page.screenshot(full_page=full_page), content, failure)
        except Error as error:
            raise CommandError(failure or f"Cannot read the page: {_reason(error)} Add a wait step.") from None


def _launch(playwright: Playwright, sandbox: bool) -> Browser:
    # The system's own comes first: it gets security updates, and the system permits its sandbox.
    program = next(filter(None, map(shutil.which, _PROGRAMS)), playwright.chromium.executable_path)
    if not Path(program).exists():
        raise CommandError(f"The device has no Chromium. Install it: {own_python()} -m playwright install chromium")
    try:
        return playwright.chromium.launch(executable_path=program, chromium_sandbox=sandbox)
    except Error as error:
        if sandbox and "sandbox" in error.message.lower().partition("<launching>")[0]:
            raise CommandError(
                "Chromium cannot set up its sandbox here, as in many containers. "
                "For a page that you trust, pass sandbox=False."
            ) from None
        raise CommandError(f"Chromium did not start: {error.message[:2000]}") from None


def _take_steps(page: Page, steps: list[dict[str, Any]]) -> str:
    """Why a step failed, or ""."""
    for number, step in enumerate(steps, 1):
        try:
            if "click" in step:
                page.locator(step["click"]).click()
            elif "fill" in step:
                page.locator(step["fill"]).fill(str(step["value"]))
            elif isinstance(step["wait"], str):
                page.locator(step["wait"]).filter(visible=True).first.wait_for()
            else:
                page.wait_for_timeout(step["wait"] * 1000)
            page.wait_for_load_state()
        except Error as error:
            action = next(name for name in step if name != "value")
            return f"Step {number}, {action} {step[action]!r}, failed: {_reason(error)}"
    return ""


def _reason(error: Error) -> str:
    """Only the first line, since the rest repeats what was typed, which may be a password."""
    return error.message.partition("\n")[0].partition(": ")[2].rstrip(".:") + "."


if __name__ == "__main__":
    serve(navigate)
