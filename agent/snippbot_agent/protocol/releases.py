"""Where a hub offers the agent. These paths never change, so that an agent of any version can update."""

import re

DISTRIBUTION = "snippbot-nb-agent"
INSTALLER_PATH = "/install"
VERSION_PATH = "/install/version"
WHEEL_PATH = "/install/wheel"

_VERSION = re.compile(r"(\d+(?:\.\d+)*)(?:(a|b|rc)(\d+))?(?:\.post(\d+))?(?:\.dev(\d+))?", re.ASCII)


def wheel_name(version: str) -> str:
    return f"{DISTRIBUTION.replace('-', '_')}-{version}-py3-none-any.whl"


def is_newer(version: str, than: str) -> bool:
    """In the order of Python's packages. Text that is not a version is never newer."""
    first, second = _VERSION.fullmatch(version[:64]), _VERSION.fullmatch(than)
    return bool(first and second and len(version) <= 64 and _rank(first) > _rank(second))


def _rank(version: re.Match[str]) -> tuple[object, ...]:
    release, stage, stage_number, post, dev = version.groups()
    numbers = [int(number) for number in re.sub(r"(\.0+)+$", "", release).split(".")]
    stage = stage or ("" if dev and not post else "z")  # 1.dev0 < 1a0 < 1b0 < 1rc0 < 1
    return numbers, stage, int(stage_number or 0), int(post or -1), float(dev or "inf")
