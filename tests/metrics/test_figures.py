"""Measuring, against this machine and against the files that a container would show."""

import asyncio
import threading
from types import SimpleNamespace

import psutil
import pytest

from snippbot_agent.heartbeat import figures
from snippbot_agent.heartbeat.container import Container
from snippbot_agent.heartbeat.gpu import Gpus
from snippbot_agent.heartbeat.probes import number_in, read_all, sensor
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.protocol.metrics import FIGURES

MB = 1_000_000


def container(folder, membership, files):
    for name, content in {"membership": membership, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")
    return Container(folder / "membership", folder)


@pytest.fixture
def no_container(tmp_path):
    return Container(tmp_path / "none", tmp_path)


def test_the_first_cpu_figure_is_true(no_container):
    done = threading.Event()
    sampler = figures.Sampler(no_container)

    def spin():
        while not done.is_set():
            pass

    threading.Thread(target=spin).start()
    try:
        sample = asyncio.run(sampler.sample())
    finally:
        done.set()
    assert 0 < sample["cpu_percent"] <= 100
    assert set(sample) <= set(FIGURES)


def test_cpu_time_that_stands_still_is_no_figure(no_container, monkeypatch):
    times = psutil.cpu_times()
    monkeypatch.setattr(psutil, "cpu_times", lambda: times)
    assert "cpu_percent" not in asyncio.run(figures.Sampler(no_container).sample())


V2 = {"memory.max": 200 * MB, "memory.current": 80 * MB, "memory.stat": f"anon 1\ninactive_file {30 * MB}"}
V1 = {
    "memory/memory.limit_in_bytes": 200 * MB,
    "memory/memory.usage_in_bytes": 80 * MB,
    "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {30 * MB}",
}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", V2),
        ("0::/pod/app", {"pod/app/memory.max": "max", **{f"pod/{name}": value for name, value in V2.items()}}),
        ("4:memory:/docker/abc\n0::/", V1),
    ],
    ids=["version 2", "a limit on the parent", "version 1"],
)
def test_memory_is_a_percentage_of_a_containers_limit(tmp_path, membership, files):
    sample = asyncio.run(figures.Sampler(container(tmp_path, membership, files)).sample())
    assert (sample["memory_percent"], sample["memory_available_bytes"]) == (25, 150 * MB)


@pytest.mark.parametrize("limit", ["max", 2**63 - 4096])
def test_without_a_limit_memory_is_the_machines(tmp_path, limit):
    assert container(tmp_path, "0::/", V2 | {"memory.max": limit}).memory(8000 * MB) is None


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"cpu.max": "50000 100000", "cpu.stat": "usage_usec 7000000"}),
        (
            "2:cpu,cpuacct:/",
            {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000, "cpuacct/cpuacct.usage": 7 * 10**9},
        ),
    ],
)
def test_a_containers_cpu_quota_is_found(tmp_path, membership, files):
    assert container(tmp_path, membership, files).cpu(4) == (0.5, 7)


def test_a_counter_that_wraps_gives_no_rate_for_that_interval(no_container, monkeypatch):
    counts = iter([2**32 - 2000, 2**32 - 1000, 500, 1500])

    def counters(**options):
        return {"eth0": SimpleNamespace(bytes_recv=next(counts), bytes_sent=7)}

    monkeypatch.setattr(psutil, "net_io_counters", counters)
    sampler = figures.Sampler(no_container)
    samples = [asyncio.run(sampler.sample()) for _ in range(3)]
    assert [sample.get("net_received_bytes_per_s", 0) > 0 for sample in samples] == [True, False, True]
    assert "net_received_bytes_per_s" not in samples[1]
    assert samples[1]["net_sent_bytes_per_s"] == 0


def test_an_interface_that_comes_or_goes_makes_no_spike():
    assert figures.rate({"eth0": 100, "usb0": 10**9}, {"eth0": 300, "wlan0": 10**12}, 2) == 100
    assert figures.rate({}, {"eth0": 300}, 2) is None


def test_temperature_prefers_the_processor_and_ignores_unconnected_sensors(monkeypatch):
    def temperature(**chips):
        found = {chip: [SimpleNamespace(current=value) for value in values] for chip, values in chips.items()}
        monkeypatch.setattr(psutil, "sensors_temperatures", lambda: found, raising=False)
        return figures.temperature().get("temperature_c")

    assert temperature(nvme=[70], coretemp=[51, 55]) == 55
    assert temperature(nct6775=[255, -128, 0, 38]) == 38
    assert temperature() is None


def test_the_gpu_extra_does_no_harm_without_a_gpu():
    assert set(Gpus().sample()) <= {name for name in FIGURES if name.startswith("gpu_")}


def test_a_sensor_that_hangs_or_fails_costs_only_its_own_figure():
    release, calls = threading.Event(), []

    def stuck():
        calls.append(1)
        release.wait()
        return {"late": 1}

    async def beats():
        probes = [sensor("a", stuck), sensor("b", lambda: 1 / 0), sensor("c", lambda: {"fine": 2})]
        first = await read_all(probes, 0.01) | await read_all(probes, 30)
        assert (first, len(calls)) == ({"fine": 2}, 1)
        release.set()
        while "late" not in await read_all(probes, 30):
            pass

    asyncio.run(beats())


@pytest.mark.parametrize(("output", "value"), [("42\n", 42), (" -1.5e3\r\n", -1500), ("87%\n", 87)])
def test_a_script_prints_one_number(output, value):
    assert number_in(output) == value


@pytest.mark.parametrize("output", ["", "eth0: down", "1\n2\n", "21,5", "1.5G", "inf", "nan"])
def test_other_output_is_not_guessed_at(output):
    with pytest.raises(CommandError, match="one number"):
        number_in(output)
