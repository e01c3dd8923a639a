"""Plays the daemon's part to a worker; see docs/worker-protocol.md."""

import json
import os
import socket
import subprocess
import time

PATIENCE_S = 400  # PoCL may have every kernel to compile


class Worker:
    def __init__(self, build, *flags, backend="cpu", device="cpu", env=None):
        self.socket, theirs = socket.socketpair()
        command = [build / "pulsard-search", "--worker", "--backend", backend, "--device-id", device, *flags]
        with theirs:
            # Popen cannot place a descriptor, so the socket goes in as standard input and a shell moves it.
            self.process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh", *command], stdin=theirs, env=env
            )
        self.socket.settimeout(PATIENCE_S)
        self.lines = self.socket.makefile("r")
        self.heard = []
        self.unclaimed = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        self.process.kill()
        self.process.wait()

    def hang_up(self):
        self.lines.close()
        self.socket.close()

    def send(self, kind, **fields):
        self.socket.sendall(json.dumps({"type": kind, **fields}, default=os.fspath).encode() + b"\n")

    def expect(self, kind, where=lambda message: True, **fields):
        """The earliest such message that no earlier call has returned."""
        wanted = {"type": kind, **fields}
        deadline = time.monotonic() + PATIENCE_S
        while True:
            for index, message in enumerate(self.unclaimed):
                if wanted.items() <= message.items() and where(message):
                    return self.unclaimed.pop(index)
            line = self.lines.readline()
            assert line and time.monotonic() < deadline, f"no {wanted} after {self.heard[-5:]}"
            self.heard.append(json.loads(line))
            self.unclaimed.append(self.heard[-1])

    def prepare(self, name, folder, args):
        self.send("prepare", id=name, dir=folder, args=args, checkpoint=folder / f"{name}.checkpoint")

    def run(self, name, group="local", weight=1, sync="block"):
        self.send("run", id=name, group=group, weight=weight, sync=sync)

    def start(self, name, folder, unit, **settings):
        """The result will be NAME.cand in the folder."""
        self.prepare(name, folder, unit.arguments(f"{name}.cand"))
        self.run(name, **settings)
