"""A command, devices and history over HTTP, and the calls that the panel makes, on a small fleet and a large one."""

import contextlib
import json
import sqlite3
from http.client import HTTPConnection
from typing import Any

import snippbot_nb as snb
from benchmarks.harness import US, Bench, memory_growth
from snippbot_agent.protocol.names import new_id
from snippbot_nb.client.endpoint import OwnHub

MIB = 1024 * 1024


class Http:
    """One kept-alive connection to the hub's plain listener."""

    def __init__(self, bench: Bench, token: str) -> None:
        self._connection = HTTPConnection(bench.hub.status().local)
        self._headers = {"Authorization": f"Bearer {token}"}
        bench.stack.callback(self._connection.close)

    def raw(self, path: str, body: Any = None) -> bytes:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self._connection.request(method, path, content, self._headers)
        return self._connection.getresponse().read()

    def __call__(self, path: str, body: Any = None) -> Any:
        return json.loads(self.raw(path, body))

    def shell(self, agent: str, script: str) -> Any:
        return self(
            "/api/agents/command?wait=60000", {"agentId": agent, "command": "shell", "args": {"script": script}}
        )

    def page(self, call: str, **payload: Any) -> Any:
        return self("/studio/call", {"type": call, "payload": payload})


def add_offline_devices(hub: snb.testing.LocalFleet, count: int) -> None:
    """Copies of the hub's first device, named node-0 and so on, written straight into its database."""
    hub.home.daemon.stop()
    with contextlib.closing(sqlite3.connect(hub.home.database)) as db, db:
        db.executemany(
            "INSERT INTO devices (id, token_hash, name, last_seen, catalog, details) "
            "SELECT ?1, ?1, ?2, last_seen, catalog, details FROM devices ORDER BY rowid LIMIT 1",
            [(new_id(), f"node-{number}") for number in range(count)],
        )
    OwnHub(hub.home, hub.env).launch()


def run(bench: Bench) -> None:
    device, token = bench.device(), str(bench.hub.create_token("bench"))
    _small_fleet(bench, Http(bench, token), device)
    count = 1000 if bench.quick else 15_000
    add_offline_devices(bench.hub, count)
    _large_fleet(bench, Http(bench, token), count)


def _small_fleet(bench: Bench, http: Http, device: snb.Device) -> None:
    def succeeded(name: str, status: str) -> None:
        assert status == "success"

    contenders = {
        US: lambda: http.shell(device.id, "true")["result"]["status"],
        "the library": lambda: device.shell("true").status,
    }
    bench.compare(
        "`true` over HTTP", contenders, rounds=20, repeats=10, check=succeeded, peer="the library", at_most=1.5
    )
    bench.time("HTTP: one device", lambda: http("/api/agents"), rounds=100, check=lambda got: got["agents"])

    size = (4 if bench.quick else 128) * MIB
    job_id = http.shell(device.id, f"yes | head -c {size}")["commandId"]
    route, of_output = f"/api/agents/commands/{job_id}", f"{size // MIB} MiB of output"
    with memory_growth({"hub": bench.hub_process()}) as growth:
        bench.time(
            f"HTTP: all of {of_output}",
            lambda: http.raw(f"{route}/stdout"),
            rounds=5,
            check=lambda got: len(got) == size,
        )
        bench.time(
            f"HTTP: a result with {of_output}",
            lambda: http(route),
            rounds=5,
            check=lambda got: got["result"]["truncated"],
        )
        bench.time(
            f"Panel: the end of {of_output}",
            lambda: http.page("view_job", job_id=job_id),
            rounds=5,
            check=lambda got: got["stdout"]["size"] == size,
        )
    bench.figure(f"The hub's growth while it serves {of_output}", growth["hub"], "MB", at_most=50)


def _large_fleet(bench: Bench, http: Http, count: int) -> None:
    names = http.page("browse_devices", query="node-*", with_names=True)["names"]
    jobs = {new_id(): device_id for device_id in names}
    http.page("submit", command="shell", args={"script": "true"}, jobs=jobs, sent_at=bench.hub.connection.hub_time())
    first = next(iter(jobs))
    timings = {
        "Panel: a page of devices": (lambda: http.page("browse_devices"), lambda got: len(got["devices"]) == 50, 20),
        "Panel: a search": (lambda: http.page("browse_devices", query="de-99"), lambda got: got["matching"] > 10, 50),
        "Panel: a command's counts": (
            lambda: http.page("view_fleet", job_id=first),
            lambda got: sum(got["counts"].values()) == count,
            100,
        ),
        "HTTP: every device": (lambda: http.raw("/api/agents"), lambda got: got.count(b"node-") == count, None),
        "HTTP: 100 jobs of history": (
            lambda: http("/api/agents/commands"),
            lambda got: len(got["commands"]) == 100,
            20,
        ),
        "HTTP: Prometheus metrics": (lambda: http.raw("/metrics"), lambda got: got.count(b"device_up{") > count, None),
    }
    for title, (work, check, at_most) in timings.items():
        bench.time(f"{title}, with {count:,} devices", work, rounds=10, check=check, at_most=at_most)
