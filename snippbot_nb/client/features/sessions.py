"""Python on a device, and sessions."""

from snippbot_nb.client.targets import DeviceBase, FleetBase


class DeviceSessions(DeviceBase):
    pass


class FleetSessions(FleetBase):
    pass
