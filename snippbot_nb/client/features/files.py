"""Files and transfers."""

from snippbot_nb.client.targets import DeviceBase, FleetBase


class DeviceFiles(DeviceBase):
    pass


class FleetFiles(FleetBase):
    pass
