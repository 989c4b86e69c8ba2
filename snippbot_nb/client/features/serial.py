"""Serial ports."""

import os
from typing import TYPE_CHECKING, Any

from snippbot_agent.protocol.rows import SerialPortRow
from snippbot_nb.client.ports.port import SerialPort
from snippbot_nb.client.tables import table
from snippbot_nb.client.targets import DeviceBase, FleetBase

if TYPE_CHECKING:
    import pandas as pd


class DeviceSerial(DeviceBase):
    def list_serial_ports(self, **options: Any) -> "pd.DataFrame":
        """A row for each port: its path, manufacturer, serial number, vendor id and product id."""
        return table(self.run("list_serial_ports", **options), SerialPortRow)

    def serial(
        self, path: str | os.PathLike[str], baud_rate: int | None = None, *, newline: str = "\n", **settings: Any
    ) -> SerialPort:
        """Open a port by its path or USB serial number, or join it if the agent has it open already.

        Takes `data_bits`, `parity`, `stop_bits`, `flow_control`, `dtr` and `rts`. A setting that is left out stays as
        it is, or starts as 115200 baud, 8N1. `newline` ends the lines of `query`, `readline` and the console.
        """
        return SerialPort(self, os.fspath(path), newline, {"baud_rate": baud_rate, **settings})


class FleetSerial(FleetBase):
    def list_serial_ports(self, **options: Any) -> "pd.DataFrame":
        """A row for each port of each device, which shows where a board is plugged in."""
        return table(self.run("list_serial_ports", **options), SerialPortRow)
