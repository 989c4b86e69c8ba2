"""Screens, cameras and browsers."""

from snippbot_nb.client.targets import DeviceBase, FleetBase


class DeviceCapture(DeviceBase):
    pass


class FleetCapture(FleetBase):
    pass
