"""The devices' latest heartbeats, in Prometheus's text format."""

import re
from collections import defaultdict
from functools import lru_cache

from snippbot_agent.protocol.calls import DeviceRecord

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_HELP = {
    "device_up": "Whether the device is connected.",
    "device_info": "Always 1; its labels describe the device.",
    "device_open_jobs": "Jobs that have not finished.",
    "device_last_seen_timestamp_seconds": "When the hub last heard from the device.",
    "figure": "A figure from the latest heartbeat whose name cannot be a metric's.",
}


def exposition(devices: list[DeviceRecord]) -> str:
    samples: defaultdict[str, list[str]] = defaultdict(list)

    def add(metric: str, labels: str, value: float | None) -> None:
        if value is not None:
            samples[metric].append(f"snippbot_{metric}{{{labels}}} {value}\n")

    for device in devices:
        own = _labels(device=device.name)
        about = _labels(
            id=device.id, tags=",".join(device.tags), platform=device.platform, agent_version=device.agent_version
        )
        add("device_up", own, int(device.online))
        add("device_info", f"{own},{about}", 1)
        add("device_open_jobs", own, device.open_jobs)
        add("device_last_seen_timestamp_seconds", own, device.last_seen)
        for name, value in device.figures.items() if device.online else ():  # a gap stays a gap
            if _is_metric_name(name):
                add(name, own, value)
            else:
                add("figure", f"{own},{_labels(figure=name)}", value)
    return "".join(
        f"# HELP snippbot_{metric} {_HELP.get(metric, 'From the latest heartbeat.')}\n"
        f"# TYPE snippbot_{metric} gauge\n{''.join(lines)}"
        for metric, lines in samples.items()
    )


@lru_cache(maxsize=1000)
def _is_metric_name(name: str) -> bool:
    return name not in _HELP and bool(re.fullmatch(r"[A-Za-z0-9_]+", name))


def _labels(**labels: str) -> str:
    def escaped(text: str) -> str:
        return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")

    return ",".join(f'{name}="{escaped(text)}"' for name, text in labels.items())
