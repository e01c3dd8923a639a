"""Runs programs under `pulsard time`, and reads the memory that preload/shared.h describes."""

import ctypes
import json
import mmap
import os
import signal
import subprocess
from pathlib import Path

from daemon import wait_for
from shared_layout import SEATS, Orders, Seat


def mapped(layout, path):
    """The start of the file. It is live, and can be written."""
    with open(path, "r+b") as file:
        return layout.from_buffer(mmap.mmap(file.fileno(), ctypes.sizeof(layout)))


def variable_of(pid, name):
    words = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return next(word.partition("=")[2] for word in words if word.startswith(f"{name}="))


def orders_of(pid):
    return mapped(Orders, variable_of(pid, "PULSARD_LEDGER"))


class Timer:
    def __init__(self, build, folder):
        self.program, self.folder, self.count = build / "pulsard", folder, 0
        self.linked, self.opened = (build / f"tests/apps/kernels{kind}_app" for kind in ("", "_dlopen"))
        self.board = folder / "board"
        self.env = os.environ | {"PULSARD_BOARD": str(self.board)}
        self.processes = []

    def start(self, *command, flags=("--allow-cpu",)):
        self.count += 1
        record = self.folder / f"times-{self.count}.json"
        words = [
            self.program,
            "--state-dir",
            self.folder / "state",
            "time",
            "--times",
            record,
            *flags,
            *command,
        ]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            list(map(str, words)), env=self.env, text=True, start_new_session=True, **pipes
        )
        process.path = record
        self.processes.append(process)
        return process

    def finish(self, process, given=""):
        process.out, process.err = process.communicate(given, timeout=300)
        process.record = json.loads(process.path.read_text()) if process.path.exists() else None
        return process

    def run(self, *command, **options):
        return self.finish(self.start(*command, **options))

    def all_seats(self):
        """They are live, and can be written."""
        if not self.board.exists() or not self.board.stat().st_size:
            return []
        return mapped(Seat * SEATS, self.board)

    def seats(self):
        """Those in which something has been launched."""
        return [seat for seat in self.all_seats() if seat.spans]

    def seated(self):
        """The process in the board's first seat, once it has launched something."""
        return wait_for(self.seats, "a launch", 120)[0].pid

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.communicate()
