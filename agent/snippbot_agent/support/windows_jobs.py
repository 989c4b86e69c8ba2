"""Job objects in the place of POSIX sessions: a process's descendants stay in one, even when orphaned."""

import _winapi
import contextlib
import ctypes
import sys
from ctypes import wintypes

import psutil

assert sys.platform == "win32"

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
kernel32.CreateJobObjectW.restype = wintypes.HANDLE

_MAY_QUERY = 0x0400  # PROCESS_QUERY_INFORMATION
_MAY_ASSIGN = 0x0101  # PROCESS_SET_QUOTA | PROCESS_TERMINATE
_EXTENDED_LIMITS = 9  # JobObjectExtendedLimitInformation
_BREAKAWAY_OK = 0x0800


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_limits", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("io", ctypes.c_uint64 * 6), ("memory_limits", ctypes.c_size_t * 4))


class _Handle(wintypes.HANDLE):
    """Closed when the last thread is done with it."""

    def __del__(self) -> None:
        kernel32.CloseHandle(self)


_by_leader: dict[int, _Handle] = {}


def start_session(leader: int) -> None:
    for pid in [pid for pid in _by_leader if not psutil.pid_exists(pid)]:
        del _by_leader[pid]
    job = _by_leader[leader] = _Handle(kernel32.CreateJobObjectW(None, None))
    # Otherwise a program that asks to leave, as daemons do, could not start at all.
    limits = _ExtendedLimits(_BasicLimits(flags=_BREAKAWAY_OK))
    kernel32.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))
    with contextlib.suppress(OSError):  # it has ended already
        kernel32.AssignProcessToJobObject(job, _Handle(_winapi.OpenProcess(_MAY_ASSIGN, False, leader)))


def session_of(pid: int) -> int | None:
    with contextlib.suppress(OSError):
        process, inside = _Handle(_winapi.OpenProcess(_MAY_QUERY, False, pid)), wintypes.BOOL()
        for leader, job in _by_leader.copy().items():
            # A null handle would ask whether it is in any job at all.
            if job and kernel32.IsProcessInJob(process, job, ctypes.byref(inside)) and inside:
                return leader
    return None
