"""`snippbot-nb pair` and `devices`."""

import click
from msgspec.structs import asdict

from snippbot_agent.protocol.calls import DeviceRecord
from snippbot_nb.cli.printing import json_option, local_time, print_json, print_table, utc_time
from snippbot_nb.client.hub import connect
from snippbot_nb.client.invitation import Invitation


@click.command()
@click.option("--tag", "tags", multiple=True, help="A tag for the new device.")
@click.option("--uses", type=click.IntRange(1), default=1, help="How many devices the code admits.")
@click.option("--ttl", default="5m", show_default=True, metavar="DURATION", help="How long the code stays open.")
@click.option("--replaces", metavar="DEVICE", help="Take over this device's name and history.")
@click.option("--stock", is_flag=True, help="Make a code for an unmodified Snippbot agent.")
@click.option("--wait/--no-wait", default=None, help="Wait for the device. Default: only for a six-digit code.")
@json_option
def pair(
    tags: tuple[str, ...], uses: int, ttl: str, replaces: str | None, stock: bool, wait: bool | None, as_json: bool
) -> None:
    """Make a pairing code, and show the line to paste on the device.

    Ctrl-C while it waits closes the code. With --json, a line for the invitation comes first, then one for each device.
    """
    with connect() as hub:
        invitation = hub.pair(list(tags), uses=uses, ttl=ttl, replaces=replaces, stock=stock)
        try:
            if as_json:
                print_json(asdict(invitation.record) | {"expires_at": invitation.expires_at})
            else:
                click.echo(_instructions(invitation))
            for _ in range(uses if (not invitation.record.long if wait is None else wait) else 0):
                (device,) = invitation.wait().records
                if as_json:
                    print_json(_plain(device))
                else:
                    click.echo(f"{device.name} has paired{' and is online' * device.online}.")
        except KeyboardInterrupt:
            invitation.close()
            click.echo("\nThe code is closed.", err=True)
            raise SystemExit(130) from None


@click.command()
@click.argument("target", required=False)
@json_option
def devices(target: str | None, as_json: bool) -> None:
    """List the paired devices.

    TARGET narrows them: a name, "pi-*", tag:lab or "a,b".
    """
    with connect() as hub:
        records = hub.device_records(target)
    if as_json:
        print_json([_plain(record) for record in records])
    elif records:
        print_table(["name", "state", "tags", "platform", "agent", "jobs", "last seen"], map(_row, records))
    else:
        click.echo("No device is paired yet. `snippbot-nb pair` invites one.", err=True)


def _instructions(invitation: Invitation) -> str:
    record = invitation.record
    code = record.code if record.long else f"{record.code[:3]} {record.code[3:]}"
    admits = f", for {record.uses} devices" if record.uses > 1 else ""
    parts = [f"Pairing code {click.style(code, bold=True)}{admits}, open until {local_time(record.expires_at)}."]
    if record.install_command:
        parts.append(f"On a new device, paste:\n  {record.install_command}")
    return "\n\n".join([*parts, f"On a device that has the agent:\n  {record.command}\n"])


def _plain(device: DeviceRecord) -> dict[str, object]:
    return asdict(device) | {"last_seen": utc_time(device.last_seen), "paired_at": utc_time(device.paired_at)}


def _row(device: DeviceRecord) -> list[object]:
    state = "blocked" if device.blocked else "online" if device.online else "offline"
    notes = ", polling" * (device.transport == "poll") + ", cloned" * bool(device.conflict)
    platform = f"{device.platform} {device.architecture}".strip()
    seen = local_time(device.last_seen)
    return [device.name, state + notes, ",".join(device.tags), platform, device.agent_version, device.open_jobs, seen]
