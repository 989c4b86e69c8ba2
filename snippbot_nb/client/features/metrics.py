"""Heartbeats as DataFrames."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from snippbot_nb.client.connection import Connection
from snippbot_nb.client.job import Job
from snippbot_nb.client.targets import DeviceBase, FleetBase

if TYPE_CHECKING:
    import pandas as pd


class HubMetrics:
    connection: Connection


def metrics_during(jobs: Sequence[Job], **options: Any) -> "pd.DataFrame":
    raise NotImplementedError


class DeviceMetrics(DeviceBase):
    pass


class FleetMetrics(FleetBase):
    pass
