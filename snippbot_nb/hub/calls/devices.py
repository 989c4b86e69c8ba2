"""Listing and managing devices."""

from snippbot_agent.protocol.calls import DeviceRecord, EditDevice, ListCommands, ListDevices, RevokeDevice
from snippbot_agent.protocol.schema import CommandSpec
from snippbot_nb.hub.agents.presence import throw_out
from snippbot_nb.hub.devices import clean_tags
from snippbot_nb.hub.service import Context, serves


@serves(ListDevices, needs="read")
async def list_devices(call: ListDevices, context: Context) -> list[DeviceRecord]:
    devices = context.hub.devices
    return [device.record() for device in (devices.all() if call.target is None else devices.select(call.target))]


@serves(ListCommands, needs="read")
async def list_commands(call: ListCommands, context: Context) -> list[CommandSpec]:
    specs: dict[str, CommandSpec] = {}
    # Stock agents last: their contracts have fewer arguments.
    devices = sorted(context.hub.devices.select(call.target), key=lambda device: device.details.stock)
    for catalog in dict.fromkeys(device.catalog for device in devices):
        for name, spec in catalog.commands.items() if catalog else ():
            if name not in specs or (specs[name].unavailable and not spec.unavailable):
                specs[name] = spec
    return list(specs.values())


@serves(EditDevice, needs="write")
async def edit_device(call: EditDevice, context: Context) -> DeviceRecord:
    hub = context.hub
    device = hub.devices.get(call.device_id)
    tags = sorted({*device.details.tags, *clean_tags(call.add_tags)} - {*clean_tags(call.remove_tags)})
    if call.name is not None:
        hub.devices.rename(device, call.name)
    device.details.tags = tags
    if call.blocked is not None:
        device.details.blocked = call.blocked
    if call.blocked:
        throw_out(hub, device)
    elif call.blocked is False:
        hub.devices.expect_back(device)
    hub.devices.save(device)
    await hub.db.sync()
    return device.record()


@serves(RevokeDevice, needs="write")
async def revoke_device(call: RevokeDevice, context: Context) -> None:
    hub = context.hub
    device = hub.devices.get(call.device_id)
    hub.devices.revoke(device)
    throw_out(hub, device)
    hub.jobs.abandon(device)
    await hub.db.sync()
