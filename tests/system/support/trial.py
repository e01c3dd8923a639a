"""The daemon on a disk that can fail, with local and project tasks whose right results are known."""

import http.client
import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL

from daemon import ON_CPU, PATIENCE_S, Pulsard, is_alive
from disk import Disk
from loopback import Project, md5
from samples import make_unit, parse_result, read_result

BUILD = Path(os.environ.get("PULSARD_BUILD", Path(__file__).resolve().parents[3] / "build")).resolve()
SUCCESS = (5, 0)


def soon(condition, what):
    """As wait_for(), but it looks more often."""
    end = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(0.004)
    return value


def ask(pulsard, path):
    """The text that the running daemon gives, or None."""
    connection = http.client.HTTPConnection("localhost")
    with suppress(OSError, http.client.HTTPException), socket.socket(socket.AF_UNIX) as connection.sock:
        folder = os.open(pulsard.state, os.O_PATH)  # the whole path may be too long for a socket
        try:
            connection.sock.connect(f"/proc/self/fd/{folder}/api.sock")
        finally:
            os.close(folder)
        connection.sock.settimeout(PATIENCE_S)
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.read().decode() if reply.status == 200 else None
    return None


def counted(pulsard, state="done"):
    """How many tasks the running daemon's metrics count, or None."""
    text = ask(pulsard, "/metrics")
    lines = [line for line in (text or "").splitlines() if line.startswith("pulsard_tasks_ended_total{")]
    return text and sum(float(line.split()[-1]) for line in lines if f'"{state}"' in line)


class Trial:
    def __init__(self, build, folder, remembers=False, settings=(), **unit):
        self.disk = Disk(build, folder, remembers)
        self.pulsard = Pulsard(build, folder, self.disk.env)
        self.pulsard.state, self.out = self.disk.root / "state", self.disk.root / "out"
        usual = {"retry_seconds": 0.2, "checkpoint_seconds": 0.02, "tasks_per_gpu": 2}
        self.pulsard.configure("".join(f"{k} = {v}\n" for k, v in (usual | dict(settings)).items()))
        self.unit = make_unit(folder, **({"samples": 1 << 14} | unit))
        alone = Path(folder) / "alone.cand"
        search = [Path(build) / "pulsard-search", "--backend", "cpu", *self.unit.arguments(alone)]
        subprocess.run(search, check=True, capture_output=True)
        self.right = read_result(alone)
        assert self.right
        self.project = Project()
        self.project.delay_s, self.project.per_reply = 0, 3
        self.local, self.remote, self.seen = [], [], {}
        self.project.attach(self.pulsard)

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if self.pulsard.process and self.pulsard.process.poll() is None:
            self.kill()
        self.project.__exit__()
        if kind:
            print(self.pulsard.log()[-6000:])

    def add(self, local, remote):
        names = [f"l{len(self.local) + number}" for number in range(local)]
        for name in names:
            (self.pulsard.folder / f"{name}.bin4").symlink_to(self.unit.series)
        if names:
            inputs = (f"{name}.bin4" for name in names)
            self.pulsard.command("submit", *self.unit.flags, "--out-dir", self.out, *inputs)
        self.local += names
        for _ in range(remote):
            self.remote.append(f"p{len(self.remote)}")
            self.project.add_search(self.remote[-1], self.unit)

    def launch(self, *flags):
        """Starts the daemon, and does not wait for it."""
        with open(self.pulsard.folder / "daemon.log", "ab") as log:
            self.pulsard.process = subprocess.Popen(
                self.pulsard.argv("run", *ON_CPU, *flags), env=os.environ | self.disk.env, stderr=log
            )

    def processes(self):
        """All that were given this disk, whoever their parents are."""
        mark, found = f"DISK_ROOT={self.disk.root}\0".encode(), []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if mark in Path(f"/proc/{pid}/environ").read_bytes():
                    found.append(int(pid))
        return found

    def kill_workers(self):
        workers = self.pulsard.workers()
        for pid in workers:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return workers

    def kill(self):
        """Kills the daemon alone, and checks that no process is left behind."""
        children = self.processes()
        self.pulsard.kill()
        soon(lambda: not any(map(is_alive, children)) and not self.processes(), "its children to go")

    def trouble(self):
        return json.loads(ask(self.pulsard, "/api/status"))["trouble"]

    @contextmanager
    def suffering(self, fault):
        """The block runs once the daemon has noticed the fault, and ends once it has got over it."""
        with self.disk.being(fault):
            change = subprocess.Popen(
                self.pulsard.argv("resume"), stdout=DEVNULL, stderr=DEVNULL
            )  # something to write
            yield soon(self.trouble, "the trouble to show")
        soon(lambda: not self.trouble(), "the trouble to pass")
        change.wait(PATIENCE_S)

    def check_unchanged(self, records):
        """Whatever the daemon has once shown as ended must never end again."""
        for record in records:
            first = self.seen.setdefault(record["task"], record)
            assert first["id"] == record["id"] and abs(first["ended"] - record["ended"]) < 1e-3, (
                first,
                record,
            )

    def note_records(self):
        self.check_unchanged(json.loads(ask(self.pulsard, "/api/report") or "{}").get("records", []))

    def finish(self, *flags):
        """Lets the daemon work off what is left, and checks all of it."""
        self.launch("--until-idle", *flags)
        assert self.pulsard.wait() == 0
        report = self.pulsard.report()
        assert [record for record in report if record["state"] != "done"] == []
        names = sorted(record["task"].replace("_", "-").partition("-")[0] for record in report)
        assert names == sorted(self.local + self.remote)
        self.check_unchanged(report)
        for name in self.local:
            assert read_result(self.out / f"{name}.cand") == self.right, name
        assert self.project.outcomes() == {f"{name}_0": SUCCESS for name in self.remote}
        for name in self.remote:
            result = self.project.uploads[f"{name}_0_out"]
            assert parse_result(result.decode()) == self.right, name
            assert self.project.reported[f"{name}_0"].findtext("file_info/md5_cksum") == md5(result)
        self.check_sequence_numbers()
        assert not self.leftovers(), self.leftovers()
        assert not self.processes()

    def leftovers(self):
        patterns = ("state/checkpoints/*", "state/slots/*", "state/transfers/*/*", "**/*.tmp")
        return [str(path) for pattern in patterns for path in self.disk.root.glob(pattern)]

    def check_sequence_numbers(self):
        latest = {}
        for request in self.project.requests:
            host, number = int(request.findtext("hostid")), int(request.findtext("rpc_seqno"))
            assert not host or number > latest.get(host, -1), "rpc_seqno did not rise"
            latest[host] = number
