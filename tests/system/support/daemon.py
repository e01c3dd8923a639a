"""Drives the real pulsard on a state folder of its own."""

import atexit
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

PATIENCE_S = 120
ON_CPU = ("--backend", "cpu", "--allow-cpu")


def wait_for(condition, what="the condition", timeout=PATIENCE_S):
    """Returns the first true value of condition()."""
    end = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def free_port():
    """It stays bound, though nothing listens, so that the kernel gives it to no other test."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    atexit.register(holder.close)
    return holder.getsockname()[1]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


class Pulsard:
    """One state folder and at most one daemon. Commands run in `folder`; `env` is added to theirs."""

    def __init__(self, build, folder, env=None):
        self.program = Path(build) / "pulsard"
        self.folder = Path(folder)
        self.state = self.folder / "state"
        self.env = dict(env or {})
        self.config = None
        self.process = None
        self.folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.kill()
        print(self.log())

    def configure(self, text):
        self.config = self.folder / "pulsard.conf"
        self.config.write_text(text)

    def argv(self, *words):
        config = ["--config", self.config] if self.config else []
        return [str(word) for word in (self.program, "--state-dir", self.state, *config, *words)]

    def command(self, *words, check=True, stdin=""):
        result = subprocess.run(
            self.argv(*words),
            cwd=self.folder,
            env=os.environ | self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    def json(self, *words):
        return json.loads(self.command(*words, "--json").stdout)

    def status(self):
        return self.json("status")

    def report(self):
        return self.json("report")

    def log(self):
        path = self.folder / "daemon.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def start(self, *flags, command="run"):
        """Starts the daemon, and returns when it serves or has exited."""
        starts = self.log().count(" is running on ")
        with open(self.folder / "daemon.log", "ab") as log:
            self.process = subprocess.Popen(
                self.argv(command, *flags), cwd=self.folder, env=os.environ | self.env, stdout=log, stderr=log
            )
        wait_for(
            lambda: self.log().count(" is running on ") > starts or self.process.poll() is not None,
            "the daemon to start",
        )
        return self

    def wait(self):
        return self.process.wait(PATIENCE_S)

    def run_until_idle(self, *flags):
        """Returns the report."""
        assert self.start("--until-idle", *flags).wait() == 0, self.log()
        return self.report()

    def stop(self):
        self.process.terminate()
        return self.wait()

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.wait()

    def workers(self):
        """The pids of the daemon's workers."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                parent = int((entry / "stat").read_text().rpartition(")")[2].split()[1])
                if parent == self.process.pid and b"--worker" in (entry / "cmdline").read_bytes():
                    found.append(int(entry.name))
            except OSError:
                continue
        return found
