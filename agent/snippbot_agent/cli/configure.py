"""`snippbot-device configure`."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import click
from msgspec.structs import replace

from snippbot_agent.cli import Options
from snippbot_agent.config import Config, load_config, update_config
from snippbot_agent.link.pairing import addresses_from
from snippbot_agent.link.routes import tunnel_headers, tunnel_route
from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.support.dial import join_address, split_address
from snippbot_agent.support.gateway import checked_header

_HOLDS_A_SECRET = re.compile("auth|cookie|credential|jwt|key|pass|secret|session|token", re.IGNORECASE)


@click.command()
@click.option("--url", help="Go through this tunnel or proxy, such as wss://hub.example.com/device/ws.")
@click.option("--insecure", is_flag=True, help="Allow a ws:// URL, which is not encrypted.")
@click.option("--host", help="Go straight to the hub at this address.")
@click.option("--port", type=click.IntRange(1, 65535), help="Go straight to the hub at this port.")
@click.option("--local", is_flag=True, help="Go straight to the hub again, at the saved host and port.")
@click.option("--cf-access-client-id", metavar="ID", help="Send this Cloudflare Access token. Asks for its secret.")
@click.option("--clear-cf-access", is_flag=True, help="Remove the Cloudflare Access token.")
@click.option("--header", "headers", metavar="NAME", multiple=True, help="Send this header. Asks for its value.")
@click.option("--clear-headers", is_flag=True, help="Remove all headers that --header set.")
@click.pass_obj
def configure(
    options: Options,
    url: str | None,
    insecure: bool,
    host: str | None,
    port: int | None,
    local: bool,
    cf_access_client_id: str | None,
    clear_cf_access: bool,
    headers: tuple[str, ...],
    clear_headers: bool,
) -> None:
    """Change how this device reaches its hub.

    It need not pair again. With no option, show the present way.
    Secrets are read from a hidden prompt, or from standard input.
    """
    config = load_config(options.paths.config)
    if cf_access_client_id is not None and clear_cf_access:
        raise InvalidInput("Give either --cf-access-client-id or --clear-cf-access.")
    if host is not None or port or local:
        if url is not None or insecure:
            raise InvalidInput(
                "--url and --insecure are for a tunnel; --host, --port and --local leave it. Choose one."
            )
        changes = _direct(config, host, port)
    else:
        changes = _tunnel(config, url, insecure)
    if cf_access_client_id is not None:
        changes |= _access_token(cf_access_client_id)
    if clear_cf_access:
        changes |= {"cf_access_client_id": None, "cf_access_client_secret": None}
    if headers or clear_headers:
        changes["headers"] = _with_headers({} if clear_headers else config.headers, headers) or None
    if changes:
        update_config(options.paths.config, **changes)
    click.echo(_describe(load_config(options.paths.config)))
    if changes and options.paths.daemon.is_running():
        click.echo("`snippbot-device restart` applies it.")


def _direct(config: Config, host: str | None, port: int | None) -> dict[str, Any]:
    addresses = addresses_from([config.daemon_host if host is None else host], config.daemon_ws_port)
    if len(addresses) != 1:
        raise InvalidInput("Give the hub's one address, with --host. `snippbot-nb pair` on the hub shows it.")
    host, port_with_host = split_address(addresses[0], 0)
    return {"daemon_host": host, "daemon_ws_port": port or port_with_host, "daemon_url": None, "insecure": None}


def _tunnel(config: Config, url: str | None, insecure: bool) -> dict[str, Any]:
    if url is None and not insecure:
        return {}
    url = config.daemon_url if url is None else url.strip()
    tunnel_route(Config(daemon_url=url, insecure=insecure), {})
    return {"daemon_url": url, "insecure": insecure or None}


def _access_token(typed_id: str) -> dict[str, str]:
    client_id = _header_value("CF-Access-Client-Id", typed_id)
    secret = _header_value("CF-Access-Client-Secret", _ask("Cloudflare Access client secret"))
    return {"cf_access_client_id": client_id, "cf_access_client_secret": secret}


def _with_headers(kept: dict[str, str], typed: Sequence[str]) -> dict[str, str]:
    for header in typed:
        name, _, value = header.partition(":")
        name, _ = checked_header(name, "-")
        if value.strip() and _HOLDS_A_SECRET.search(name):
            raise InvalidInput(
                f"Every user of this machine can read a command's arguments. Give only `--header {name}`, "
                "and its value at the prompt or on standard input."
            )
        kept = {other: kept[other] for other in kept if other.lower() != name.lower()}
        kept[name] = _header_value(name, value.strip() or _ask(f"Value of {name}"))
    return kept


def _header_value(name: str, typed: str) -> str:
    # Cloudflare's dashboard, for one, copies the whole line.
    return checked_header(name, re.sub(rf"(?i)^\s*{re.escape(name)}\s*:", "", typed))[1]


def _ask(what: str) -> str:
    typed: str = click.prompt(what, hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    if "\x16" in typed:
        raise InvalidInput("Ctrl+V does not paste into a hidden prompt. Try again, and paste with a right-click.")
    return typed


def _describe(config: Config) -> str:
    names = ", ".join(tunnel_headers(config))
    if config.daemon_url:
        url = tunnel_route(replace(config, insecure=True), {}).url.partition("?")[0]
        return f"This device goes through {url}" + (f", and sends it {names}." if names else ".")
    if config.daemon_host:
        way = f"This device goes straight to {join_address(config.daemon_host, config.daemon_ws_port)}."
    else:
        way = "This device has no hub's address yet."
    return f"{way} Saved for a --url: {names}." if names else way
