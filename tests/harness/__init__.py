"""What the tests share."""

import os
import shutil
import time

import pytest


def wait_until(condition, timeout=60, what=None):
    """The first true value of `condition()`. The timeout only bounds a failure, so it is generous."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.02)
    return value


def lacking(reason):
    """Skip the test for want of a system package; in CI, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(*names):
    """The path of the first of these programs that is installed."""
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    found = next(filter(None, (shutil.which(name, path=search) for name in names)), None)
    return found or lacking(f"{names[0]} is not installed")
