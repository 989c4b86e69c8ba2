"""How hubs, devices, jobs and results look in a notebook."""

from typing import Any


def mime_bundle(value: object) -> dict[str, Any]:
    return {"text/plain": repr(value)}
