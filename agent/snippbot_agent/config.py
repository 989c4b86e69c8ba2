"""The agent's config.toml, whose keys may stand flat or in their sections."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from snippbot_agent.protocol.errors import InvalidInput, VersionMismatch, suggest
from snippbot_agent.protocol.limits import DEFAULT_PORT
from snippbot_agent.support.files import private_folder, write_private

FORMAT_VERSION = 1


class Config(msgspec.Struct, kw_only=True):
    config_version: int = FORMAT_VERSION

    daemon_host: str = ""
    daemon_ws_port: Annotated[int, Meta(ge=1, le=65535)] = DEFAULT_PORT
    daemon_url: str = ""
    device_name: str = ""
    device_id: str = ""
    device_token: str = ""
    hub_pin: str = ""
    insecure: bool = False
    transport: Literal["auto", "push", "poll"] = "auto"
    cf_access_client_id: str = ""
    cf_access_client_secret: str = ""
    headers: dict[str, str] = {}

    capabilities: list[str] | None = None

    allowed_paths: list[str] | None = None
    blocked_env_vars: list[str] = []
    max_timeout: Annotated[float, Meta(gt=0, le=1e9)] | None = None

    max_concurrent_tasks: Annotated[int, Meta(ge=1, le=1000)] = 4
    heartbeat_interval: Annotated[float, Meta(ge=0.1, le=86400)] = 15

    auto_update: bool = True

    @property
    def paired(self) -> bool:
        return bool(self.device_token and self.hub_pin)

    @property
    def is_stock(self) -> bool:
        """Whether a stock agent paired it. That leaves a token, which this agent cannot use, and no pin."""
        return bool(self.device_token and not self.hub_pin)

    def __repr__(self) -> str:
        return f"Config(device_name={self.device_name!r}, ...)"  # the rest may be secret


_KEYS = Config.__struct_fields__
_SECTIONS = {
    "connection": _KEYS[_KEYS.index("daemon_host") : _KEYS.index("capabilities")],
    "capabilities": ("capabilities",),
    "security": ("allowed_paths", "blocked_env_vars", "max_timeout"),
    "performance": ("max_concurrent_tasks", "heartbeat_interval"),
    "updates": ("auto_update",),
}


def load_config(path: Path) -> Config:
    """The settings in `path`, or the defaults if there is no such file."""
    try:
        document = tomllib.loads(text := _read(path))
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}. {_advice(text, str(error))}") from None
    values = _flatten(document, path)
    if isinstance(version := values.get("config_version"), int) and version > FORMAT_VERSION:
        raise VersionMismatch(f"{path} was written by a newer agent. Install that version again.")
    # A misspelt restriction must not pass for no restriction.
    if unknown := sorted(values.keys() - set(_KEYS)):
        what, known = ("section", _SECTIONS) if isinstance(values[unknown[0]], dict) else ("setting", _KEYS)
        raise InvalidInput(f"{path} has an unknown {what}, {unknown[0]!r}. {suggest(unknown[0], known)}")
    try:
        return msgspec.convert(values, Config, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{path} has a wrong value: {str(error).replace('$.', '')}. Mend it.") from None


def update_config(path: Path, **changes: Any) -> None:
    """Set keys where they stand, keeping the user's comments and layout. None removes a key."""
    import tomlkit

    load_config(path)
    document = tomlkit.parse(_read(path))
    for key, value in {"config_version": FORMAT_VERSION, **changes}.items():
        tables: list[Any] = [
            document,
            *(document[name] for name in document if _is_section(name, document[name])),
        ]
        places = [
            (table, name)
            for table in tables
            for name in table
            if _plain(name) == key and not _is_section(name, table[name])
        ]
        for table, name in places:
            if value is None:
                del table[name]
            else:
                table[name] = value
        if not places and value is not None:
            section = next((name for name, keys in _SECTIONS.items() if key in keys), None)
            (document.setdefault(section, tomlkit.table()) if section else document)[key] = value
    private_folder(path.parent)
    write_private(path, tomlkit.dumps(document).encode())


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _advice(text: str, error: str) -> str:
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    if "\\" in line:
        return "Put a path that has backslashes in single quotes."
    if re.search("[\u00a0\u2018-\u201e]", line):
        return "That line has a curly quote or a no-break space. Type it again with plain ones."
    return 'Mend that line. Text goes in quotes, as in device_name = "pi".'


def _tidy(key: str, value: object) -> object:
    if isinstance(value, str):
        return value.strip().lower() if key in ("transport", "hub_pin") else value.strip()
    # ["A, B"] must not pass for one name that matches nothing.
    if key in ("blocked_env_vars", "capabilities") and isinstance(value, list):
        return [
            name for item in value for name in (item.replace(",", " ").split() if isinstance(item, str) else [item])
        ]
    return value


def _plain(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _is_section(name: str, value: object) -> bool:
    return _plain(name) in _SECTIONS and isinstance(value, dict)


def _flatten(document: dict[str, Any], path: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, entry in document.items():
        for key, value in entry.items() if _is_section(name, entry) else [(name, entry)]:
            value = _tidy(_plain(key), value)
            if values.setdefault(_plain(key), value) != value:
                raise InvalidInput(f"{path} sets {_plain(key)} twice, to different values. Remove one.")
    return values
