"""The rows of the built-in commands' tables, so that an empty table has its columns too."""

from msgspec import Struct


class SerialPortRow(Struct):
    path: str
    description: str | None = None
    manufacturer: str | None = None
    serial_number: str | None = None
    vendor_id: str | None = None
    product_id: str | None = None
    open: bool = False


class ProcessRow(Struct):
    pid: int
    parent_pid: int | None
    name: str | None
    user: str | None
    status: str | None
    cpu_percent: float | None
    memory_bytes: int | None
    threads: int | None
    age_seconds: float | None
    command: str | None


class ContainerRow(Struct):
    name: str
    id: str
    image: str
    state: str
    status: str
    ports: str
    command: str
    created: str
