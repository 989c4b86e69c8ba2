"""The library that notebooks, scripts, magics, widgets and the command line all use."""

from snippbot_agent.protocol.errors import (
    CommandUnavailable,
    InvalidInput,
    LimitExceeded,
    NotFound,
    PairingFailed,
    PermissionDenied,
    SnippbotError,
    VersionMismatch,
)
from snippbot_nb.client.device import Device, Fleet
from snippbot_nb.client.errors import CommandFailed, DeviceOffline, FleetFailed, HubUnavailable, WaitTimedOut
from snippbot_nb.client.hub import Hub, connect
from snippbot_nb.client.invitation import Invitation
from snippbot_nb.client.job import FleetJobs, Job
from snippbot_nb.client.ports.errors import SerialDisconnected, SerialError, SerialOverflow, SerialTimeout
from snippbot_nb.client.ports.port import SerialPort
from snippbot_nb.client.result import FleetResults, Result

__all__ = [
    "CommandFailed",
    "CommandUnavailable",
    "Device",
    "DeviceOffline",
    "Fleet",
    "FleetFailed",
    "FleetJobs",
    "FleetResults",
    "Hub",
    "HubUnavailable",
    "InvalidInput",
    "Invitation",
    "Job",
    "LimitExceeded",
    "NotFound",
    "PairingFailed",
    "PermissionDenied",
    "Result",
    "SerialDisconnected",
    "SerialError",
    "SerialOverflow",
    "SerialPort",
    "SerialTimeout",
    "SnippbotError",
    "VersionMismatch",
    "WaitTimedOut",
    "connect",
]
