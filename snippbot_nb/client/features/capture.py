"""Screens, cameras, browsers, processes and containers."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from snippbot_agent.protocol.rows import ContainerRow, ProcessRow
from snippbot_nb.client.pictures import Page, picture_of
from snippbot_nb.client.result import FleetResults, Result
from snippbot_nb.client.tables import table
from snippbot_nb.client.targets import DeviceBase, FleetBase

if TYPE_CHECKING:
    import pandas as pd
    from PIL.Image import Image

    from snippbot_nb.widgets.screen import ScreenView


class DeviceCapture(DeviceBase):
    def screenshot(self, **options: Any) -> "Image":
        """Takes `monitor`, `region` (left, top, width, height), `scale`, `display`, `format` and `allow_black`."""
        return picture_of(self.run("screenshot", **options).check())

    def watch_screen(self, **options: Any) -> "ScreenView":
        """A live view, which stops when closed. Takes `fps`, `monitor`, `region`, `scale` and `display`."""
        from snippbot_nb.widgets.screen import ScreenView

        return ScreenView(self, options)

    def camera_photo(self, camera: int | str = 0, **options: Any) -> "Image":
        """Takes `width`, `height`, `skip_frames` and `format`."""
        return picture_of(self.run("camera_photo", camera=camera, **options).check())

    def browser_navigate(self, url: str, steps: Sequence[Mapping[str, Any]] = (), **options: Any) -> Page:
        """Open a page, and take steps like `{"click": "#go"}`, `{"fill": "#name", "value": "x"}` and `{"wait": 2}`."""
        return Page.of(self.run("browser_navigate", url=url, steps=steps, **options).check())

    def list_processes(self, **options: Any) -> "pd.DataFrame":
        """The busiest first. `interval` is the seconds over which CPU use is measured."""
        return table(self.run("list_processes", **options), ProcessRow)

    def docker_list(self, **options: Any) -> "pd.DataFrame":
        """A row for each container; with `all=False`, only those that run."""
        return table(self.run("docker_list", **options), ContainerRow)

    def docker_start(self, container: str, **options: Any) -> Result:
        return self.run("docker_start", container=container, **options)

    def docker_stop(self, container: str, **options: Any) -> Result:
        """Takes `grace`, the seconds before it is killed."""
        return self.run("docker_stop", container=container, **options)

    def docker_logs(self, container: str, **options: Any) -> Result:
        """Takes `tail`, `since`, `timestamps` and `follow`."""
        return self.run("docker_logs", container=container, **options)

    def docker_exec(self, container: str, script: str, **options: Any) -> Result:
        """Run a script with sh in a container. Takes `cwd`, `user`, `env` and `stdin`."""
        return self.run("docker_exec", container=container, script=script, **options)


class FleetCapture(FleetBase):
    def screenshot(self, **options: Any) -> dict[str, "Image"]:
        """Each device's picture, by name. With `check=False`, a device that failed is left out."""
        return _pictures(self.run("screenshot", **options))

    def camera_photo(self, camera: int | str = 0, **options: Any) -> dict[str, "Image"]:
        """Each device's photo, by name. With `check=False`, a device that failed is left out."""
        return _pictures(self.run("camera_photo", camera=camera, **options))

    def list_processes(self, **options: Any) -> "pd.DataFrame":
        """A row for each process of each device."""
        return table(self.run("list_processes", **options), ProcessRow)

    def docker_list(self, **options: Any) -> "pd.DataFrame":
        """A row for each container of each device."""
        return table(self.run("docker_list", **options), ContainerRow)


def _pictures(results: FleetResults) -> dict[str, "Image"]:
    return {name: picture_of(result) for name, result in results.items() if result.ok}
