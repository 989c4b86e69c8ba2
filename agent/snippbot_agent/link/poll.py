"""The fallback transport: the same frames over plain HTTP requests.

A GET waits up to five seconds for frames, and a POST carries one. Any failed request ends the session, as a broken
socket would, so recovery is the same for both transports.
"""

import asyncio
import itertools
from collections import deque
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit

from snippbot_agent.protocol import frames, limits
from snippbot_agent.protocol.errors import LinkClosed
from snippbot_agent.protocol.messages import (
    DEVICE_SOCKET_PATHS,
    POLL_PATH,
    POST_PATH,
    SEQUENCE_HEADER,
    SESSION_HEADER,
)
from snippbot_agent.support.dial import USER_AGENT, Route, explain_failure, explain_status
from snippbot_agent.support.threads import in_thread
from snippbot_agent.support.wire import Wire


def http_request(route: Route, path: str, headers: dict[str, str], body: bytes | None = None) -> bytes:
    """GET, or POST `body`, at `path` beside the route's socket. Blocks."""
    import urllib.request

    class NoRedirects(urllib.request.HTTPRedirectHandler):
        def redirect_request(self, *args: object, **kwargs: object) -> None:
            return None  # following one would forward our secret headers

    socket_url = urlsplit(route.url)
    prefix = next(socket_url.path.removesuffix(end) for end in DEVICE_SOCKET_PATHS if socket_url.path.endswith(end))
    url = socket_url._replace(scheme=socket_url.scheme.replace("ws", "http"), path=prefix + path).geturl()
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler(None if route.may_use_proxy else {}),
        urllib.request.HTTPSHandler(context=route.tls),
        NoRedirects,
    )
    fixed = {"User-Agent": USER_AGENT, "Content-Type": "application/octet-stream"}
    try:
        request = urllib.request.Request(url, body, {**fixed, **route.headers, **headers})
        with opener.open(request, timeout=limits.POLL_S + limits.LOGIN_S) as response:
            content: bytes = response.read()
            return content
    except HTTPError as error:
        error.close()
        raise explain_status(route, error.code) from None
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) and isinstance(error.reason, OSError) else error
        raise explain_failure(route, cause) from None


class PollWire(Wire):
    transport = "poll"

    def __init__(self, route: Route, session: str) -> None:
        self._route = route
        self._session = session
        self._inbox: deque[bytes] = deque()
        self._gets, self._posts = itertools.count(), itertools.count()
        self._aborted = asyncio.get_running_loop().create_future()

    async def receive(self) -> bytes:
        while not self._inbox:
            self._inbox += frames.split_frames(await self._request(POLL_PATH, next(self._gets), None))
        return self._inbox.popleft()

    async def write(self, frame: bytes) -> None:
        await self._request(POST_PATH, next(self._posts), frame)

    def abort(self) -> None:
        self._aborted.cancel()

    async def _request(self, path: str, number: int, body: bytes | None) -> bytes:
        if not self._aborted.done():
            # Numbered, so that the hub notices a request that a proxy repeated or dropped.
            headers = {SESSION_HEADER: self._session, SEQUENCE_HEADER: str(number)}
            request = asyncio.create_task(in_thread(lambda: http_request(self._route, path, headers, body)))
            try:
                await asyncio.wait([request, self._aborted], return_when=asyncio.FIRST_COMPLETED)
                if request.done():
                    return request.result()
            finally:
                request.cancel()
        raise LinkClosed("The poll session ended.")


async def open_poll(route: Route) -> PollWire:
    session = await in_thread(lambda: http_request(route, POST_PATH, {}, b""))
    if not session.isalnum():
        raise LinkClosed(f"What answers at {route.place} is not a hub. Check the address.")
    return PollWire(route, session.decode())
