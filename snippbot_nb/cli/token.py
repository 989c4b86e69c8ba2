"""`snippbot-nb token create`, `list` and `revoke`."""

import click

from snippbot_nb.cli.printing import json_option, local_time, print_json, print_table, utc_time
from snippbot_nb.client.hub import connect
from snippbot_nb.home import HubHome


@click.group()
def token() -> None:
    """Let other people and programs use this machine's hub."""


@token.command()
@click.argument("name")
@click.option("--read-only", is_flag=True, help="It may read devices, history, output and metrics, and change nothing.")
def create(name: str, read_only: bool) -> None:
    """Print a new token. History shows NAME beside its jobs."""
    with connect() as hub:
        click.echo(hub.create_token(name, read_only=read_only))
    grants = "read every job and its output" if read_only else "run anything on every device"
    click.echo(f"It is shown only this once. Whoever holds it can {grants}.", err=True)
    if not (settings := HubHome().settings()).listening and not settings.public_url:
        click.echo("Other machines can connect once a first `snippbot-nb pair` has opened the hub's port.", err=True)


@token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens' names."""
    with connect() as hub:
        records = hub.tokens()
    if as_json:
        print_json([{"name": t.name, "read_only": t.read_only, "created_at": utc_time(t.created_at)} for t in records])
    else:
        rows = [(t.name, "read-only" if t.read_only else "full", local_time(t.created_at)) for t in records]
        print_table(["name", "access", "created"], rows)


@token.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End a token, and close its connections."""
    with connect() as hub:
        hub.revoke_token(name)
    click.echo(f"The token of {name} no longer works.")
