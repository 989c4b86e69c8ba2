"""The agent's wheel, made from the files that this hub runs, so that it needs no build tool and no index."""

import hashlib
import io
import re
import tomllib
import zipfile
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterator
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from snippbot_agent import __version__
from snippbot_agent.protocol.errors import VersionMismatch
from snippbot_agent.protocol.releases import wheel_name

_PACKAGE = Path(str(resources.files("snippbot_agent")))
_HERE = Path(__file__).parent
_LITTER = re.compile(r"/[.#]|/__pycache__/|(~|\.(pyc|orig|rej|bak))$")
_WHEEL = "Wheel-Version: 1.0\nGenerator: snippbot-nb\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


@cache
def installer() -> bytes:
    """The script that the pasted line runs, with the wheel inside it."""
    script = (_HERE / "installer.py").read_bytes()
    # Last, so that a download that was cut short runs nothing.
    return script + f"\nmain({wheel_name(__version__)!r}, {b64encode(wheel()).decode()!r})\n".encode()


@cache
def wheel() -> bytes:
    found = {file.relative_to(_PACKAGE.parent).as_posix(): file for file in sorted(_PACKAGE.rglob("*"))}
    files = {name: file.read_bytes() for name, file in found.items() if file.is_file() and not _LITTER.search(name)}
    if f'"{__version__}"'.encode() not in files["snippbot_agent/__init__.py"]:
        raise VersionMismatch("snippbot-nb was upgraded under this hub. Run `snippbot-nb hub stop`, then `start`.")
    declared = project()
    info = wheel_name(__version__).replace("-py3-none-any.whl", ".dist-info")
    scripts = "".join(f"{name} = {function}\n" for name, function in declared["scripts"].items())
    files[f"{info}/METADATA"] = "".join(f"{field}: {value}\n" for field, value in _metadata(declared)).encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    files[f"{info}/entry_points.txt"] = f"[console_scripts]\n{scripts}".encode()
    record = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # with no date, so that the same files make the same wheel
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def project() -> dict[str, Any]:
    """agent/pyproject.toml, which an installed snippbot-nb carries as agent.toml."""
    installed = _HERE.parent / "agent.toml"
    source = installed if installed.exists() else _PACKAGE.parent / "pyproject.toml"
    return dict(tomllib.loads(source.read_text(encoding="utf-8"))["project"])


def _metadata(declared: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield from {"Metadata-Version": "2.1", "Name": declared["name"], "Version": __version__}.items()
    yield from {"Summary": declared["description"], "Requires-Python": declared["requires-python"]}.items()
    yield from (("Requires-Dist", requirement) for requirement in declared["dependencies"])
    for extra, requirements in declared["optional-dependencies"].items():
        yield "Provides-Extra", extra
        for requirement in requirements:
            package, _, marker = requirement.partition(";")
            yield "Requires-Dist", f"{package}; {f'({marker.strip()}) and ' if marker else ''}extra == '{extra}'"


def _digest(content: bytes) -> str:
    return urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
