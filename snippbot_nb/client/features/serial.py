"""Serial ports."""

from snippbot_nb.client.targets import DeviceBase, FleetBase


class DeviceSerial(DeviceBase):
    pass


class FleetSerial(FleetBase):
    pass
