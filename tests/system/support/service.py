"""A daemon of its own user, and the users who share it."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from daemon import ON_CPU, PATIENCE_S, Pulsard

SERVICE, ALICE, BOB, STRANGER = 61001, 61002, 61003, 61004


def as_user(uid):
    groups = "--clear-groups" if uid == STRANGER else f"--groups={SERVICE}"
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", groups]


class Service(Pulsard):
    """A daemon of its own user, whose group may read the token."""

    user = SERVICE

    def argv(self, *words):
        return as_user(self.user) + super().argv(*words)

    def start(self, *flags, command="run"):
        super().start(*flags, command=command)
        (self.state / "token").chmod(0o640)  # each start closes a token that is not in /run/pulsard
        return self

    def home(self, uid):
        home = self.folder / str(uid)
        home.mkdir(mode=0o700, exist_ok=True)
        os.chown(home, uid, uid)
        return home

    def begin(self, uid, *words):
        home = self.home(uid)
        return subprocess.Popen(
            [*as_user(uid), self.program, "--state-dir", self.state, *map(str, words)],
            cwd=home,
            env={"HOME": str(home), "PATH": os.environ["PATH"]},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def by(self, uid, *words, status=0):
        process = self.begin(uid, *words)
        result = subprocess.CompletedProcess(words, status, *process.communicate(timeout=PATIENCE_S))
        assert process.returncode == status, result.stderr
        return result

    def batches(self):
        return list(self.state.glob("spool/*"))


@contextmanager
def running_service(build, configuration=None):
    if os.geteuid() != 0:
        pytest.skip("acting as other users needs root")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "backends").mkdir()
        for program in ("pulsard", "pulsard-search", "backends/cpu.so"):
            shutil.copy(build / program, folder / program)
        with Service(folder, folder) as service:
            service.state.mkdir(mode=0o711)
            os.chown(service.state, SERVICE, SERVICE)
            if configuration:
                service.configure(configuration)
                service.config.chmod(0o600)
                os.chown(service.config, SERVICE, SERVICE)
            service.start(*ON_CPU)
            yield service


def post(pulsard, route, body, token):
    command = ["curl", "-s", "--noproxy", "*", "--unix-socket", "api.sock", "-d", json.dumps(body)]
    command += ["--oauth2-bearer", token, f"http://localhost/api/{route}"]
    return json.loads(subprocess.check_output(command, cwd=pulsard.state))
