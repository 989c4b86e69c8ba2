"""One paired device, and several."""

from typing import TYPE_CHECKING, Any, Self

from snippbot_agent.protocol.calls import DeviceRecord, EditDevice, RevokeDevice
from snippbot_agent.protocol.errors import some_of
from snippbot_nb.client.features.capture import DeviceCapture, FleetCapture
from snippbot_nb.client.features.files import DeviceFiles, FleetFiles
from snippbot_nb.client.features.metrics import DeviceMetrics, FleetMetrics
from snippbot_nb.client.features.serial import DeviceSerial, FleetSerial
from snippbot_nb.client.features.sessions import DeviceSessions, FleetSessions

if TYPE_CHECKING:
    from anywidget import AnyWidget


class Device(DeviceFiles, DeviceSerial, DeviceCapture, DeviceSessions, DeviceMetrics):
    """A paired device. Get one from `hub.device(name)`."""

    @property
    def online(self) -> bool:
        return self.refresh()[0].online

    @property
    def tags(self) -> list[str]:
        return self.refresh()[0].tags

    def rename(self, name: str) -> Self:
        """Its history and metrics follow it."""
        return self._edit(name=name)

    def tag(self, *tags: str | list[str]) -> Self:
        return self._edit(add_tags=split_tags(*tags))

    def untag(self, *tags: str | list[str]) -> Self:
        return self._edit(remove_tags=split_tags(*tags))

    def block(self) -> Self:
        """Close its link and refuse it until `unblock`. Jobs that it is running go on, and report afterwards."""
        return self._edit(blocked=True)

    def unblock(self) -> Self:
        return self._edit(blocked=False)

    def revoke(self) -> None:
        """Unpair it for good. Its link closes at once, and its agent ends its jobs and exits. History stays."""
        self.hub.connection.call_raw(RevokeDevice(self.id))

    def form(self, command: str) -> "AnyWidget":
        """One command's form, as a widget."""
        from snippbot_nb.widgets.panel import form

        return form(self, command)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Device {self.name}>"

    def _edit(self, **changes: Any) -> Self:
        self.records = [self.hub.connection.call(EditDevice(self.id, **changes), DeviceRecord)]
        return self


class Fleet(FleetFiles, FleetSerial, FleetCapture, FleetSessions, FleetMetrics):
    """The devices that matched when `hub.fleet(target)` was called."""

    def __repr__(self) -> str:
        return f"<Fleet of {len(self)}: {some_of(self.names, 10)}>"


def split_tags(*given: str | list[str]) -> list[str]:
    """Tags from strings, lists and "a, b"."""
    listed = [each for item in given for each in ([item] if isinstance(item, str) else item)]
    return [tag for item in listed for tag in str(item).split(",") if tag.strip()]
