"""The hub's process, from start to stop."""

import asyncio
import gc
import logging
import os
import sys

import msgspec

from snippbot_agent import __version__
from snippbot_agent.protocol.limits import MIB
from snippbot_agent.support.files import private_folder, start_logging, write_private
from snippbot_agent.support.memory import reuse_buffers
from snippbot_agent.support.system import system
from snippbot_nb.home import Contact, HubHome
from snippbot_nb.hub.core import Core
from snippbot_nb.hub.service import load_handlers
from snippbot_nb.hub.web import make_application

log = logging.getLogger("snippbot")


def run_hub(home: HubHome, listen: str | None, local: str | None) -> None:
    """Run until stopped."""
    os.umask(0o077)
    private_folder(home.folder).chmod(0o700)
    with home.daemon.claimed():
        system.remove(home.contact_file)
        start_logging(home.log, to_stdout=True)
        # Strangers' malformed requests are not worth a traceback each, and a header may hold a token.
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        system.raise_open_file_limit()
        reuse_buffers(16 * MIB)
        try:
            if sys.platform == "win32":
                asyncio.run(_serve(home, listen, local))
            else:
                import uvloop

                uvloop.run(_serve(home, listen, local))
        finally:
            system.remove(home.contact_file)


def _is_our_fault(record: logging.LogRecord) -> bool:
    from aiohttp.http import HttpProcessingError

    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))


async def _serve(home: HubHome, listen: str | None, local: str | None) -> None:
    hub = Core(home)
    load_handlers()
    await hub.load()
    await hub.listeners.start(make_application(hub), listen, local)
    contact = Contact(os.getpid(), hub.access.owner_token, hub.certificate.pin, *await hub.listeners.open_for_owner())
    # With the defaults, a full collection over thousands of connections stalls every job, many times a minute.
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)
    housekeeping = asyncio.create_task(hub.keep_house())
    system.on_stop_request(housekeeping.cancel, home.daemon.lock_file)
    home.stopped_marker.unlink(missing_ok=True)
    write_private(home.contact_file, msgspec.json.encode(contact), sync=False)
    log.info("Hub %s started, with its state in %s.", __version__, home.folder)
    try:
        await housekeeping
    except asyncio.CancelledError:
        home.stopped_marker.touch()  # so that clients do not start it again unasked
    finally:
        await hub.close()
    log.info("Hub stopped.")
