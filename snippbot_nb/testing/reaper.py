"""Waits for its standard input to end, then removes a local fleet: its processes and its folder.

As a process of its own, it does that even when the fleet's owner was killed.
"""

import contextlib
import os
import shutil
import signal
import sys
import time

FLEET_VARIABLE = "SNIPPBOT_LOCAL_FLEET"


def reap(folder: str) -> None:
    import psutil

    for _ in range(100):
        members = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(FLEET_VARIABLE) == folder and process.pid != os.getpid()
        ]
        for process in members:
            with contextlib.suppress(psutil.Error):
                process.kill()
        shutil.rmtree(folder, ignore_errors=True)
        if not members and not os.path.exists(folder):
            return
        time.sleep(0.01)


if __name__ == "__main__":
    # Jupyter sends TERM to a kernel's children when it restarts.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        sys.stdin.buffer.read(1)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    reap(sys.argv[1])
