"""Running pulsard-search from a test."""

import json
import os
import shutil
import subprocess
import time

import pytest

BACKENDS = ["cpu", "opencl"]
LONG = pytest.mark.skipif(
    not os.environ.get("PULSARD_LONG_TESTS"), reason="takes minutes; set PULSARD_LONG_TESTS=1"
)


def command(build, arguments, backend="cpu"):
    if backend and not (build / "backends" / f"{backend}.so").exists():
        pytest.skip(f"this build has no {backend} back end")
    return [str(build / "pulsard-search"), *(["--backend", backend] if backend else []), *map(str, arguments)]


def run(build, arguments, backend="cpu", code=0):
    done = subprocess.run(command(build, arguments, backend), capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


def read_checkpoint(path):
    """Its JSON; before the first one, a count of no templates."""
    try:
        return json.loads(path.read_text().split("\n", 1)[1])
    except FileNotFoundError:
        return {"done": 0}


def with_failing_card(build, folder):
    """A copy of the program whose only GPU back end is tests/mocks/failing_backend.c."""
    mock = build / "tests" / "mocks" / "failing_backend.so"
    if not mock.exists():
        pytest.skip(f"{mock} is built by make check")
    (folder / "backends").mkdir()
    shutil.copy(build / "pulsard-search", folder)
    (folder / "backends" / "cpu.so").symlink_to(build / "backends" / "cpu.so")
    (folder / "backends" / "opencl.so").symlink_to(mock)
    return folder
