"""NVIDIA GPUs, through the `gpu` extra. Several make one set of figures: mean use, hottest, total power."""

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

from snippbot_agent.heartbeat.figures import Figures, percent
from snippbot_agent.support.system import system

_SIGNS_OF_A_DRIVER = ("/dev/nvidiactl", "/proc/driver/nvidia", "/dev/dxg", "/dev/nvmap")
_RETRY_S = 300  # at boot the driver may come later than we do


class Gpus:
    def __init__(self) -> None:
        self._handles: list[Any] = []
        self._look_at = 0.0

    def sample(self) -> Figures:
        """Blocks."""
        if not self._handles and sys.platform == "linux" and not any(map(os.path.exists, _SIGNS_OF_A_DRIVER)):
            return {}  # the library takes megabytes, which a Pi with every extra installed should not pay
        import pynvml as nvml

        if not self._handles and system.clock() >= self._look_at:
            self._look_at = system.clock() + _RETRY_S
            with contextlib.suppress(nvml.NVMLError):
                nvml.nvmlInit()
                self._handles = [nvml.nvmlDeviceGetHandleByIndex(n) for n in range(nvml.nvmlDeviceGetCount())]

        def of_each(read: Callable[..., Any], *arguments: Any) -> list[Any]:
            values = []
            for handle in self._handles:
                with contextlib.suppress(nvml.NVMLError):  # not every card reports everything
                    values.append(read(handle, *arguments))
            return values

        figures: Figures = {}
        if use := of_each(nvml.nvmlDeviceGetUtilizationRates):
            figures["gpu_percent"] = round(sum(each.gpu for each in use) / len(use), 1)
        # The first version of this call counts what the driver reserves as used, which nvidia-smi does not.
        if memory := of_each(nvml.nvmlDeviceGetMemoryInfo, nvml.nvmlMemory_v2):
            figures["gpu_memory_percent"] = percent(sum(m.used for m in memory), sum(m.total for m in memory))
        if degrees := of_each(nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU):
            figures["gpu_temperature_c"] = max(degrees)
        if milliwatts := of_each(nvml.nvmlDeviceGetPowerUsage):
            figures["gpu_power_w"] = round(sum(milliwatts) / 1000, 1)
        return figures
