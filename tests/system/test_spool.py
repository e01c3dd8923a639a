"""A user whose home the daemon cannot read submits through its spool, and owns the results."""

import json
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
from daemon import ON_CPU, PATIENCE_S, Pulsard, wait_for
from samples import assert_pulsar_found, make_unit, read_result

SERVICE, ALICE, BOB, STRANGER = 61001, 61002, 61003, 61004


def as_user(uid):
    groups = "--clear-groups" if uid == STRANGER else f"--groups={SERVICE}"
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", groups]


class Service(Pulsard):
    """A daemon of its own user, whose group may read the token."""

    user = SERVICE

    def argv(self, *words):
        return as_user(self.user) + super().argv(*words)

    def home(self, uid):
        home = self.folder / str(uid)
        home.mkdir(mode=0o700, exist_ok=True)
        os.chown(home, uid, uid)
        return home

    def begin(self, uid, *words):
        home = self.home(uid)
        return subprocess.Popen(
            as_user(uid) + Pulsard.argv(self, *words),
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


@pytest.fixture
def service(build):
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
            service.start(*ON_CPU)
            (service.state / "token").chmod(0o640)
            yield service


def test_waiting_writes_the_result_as_the_caller(service):
    unit = make_unit(service.home(ALICE))
    with open(unit.flags[unit.flags.index("-t") + 1], "a") as bank:
        bank.write("# so that it travels in several pieces\n" * 30000)
    service.by(ALICE, "submit", *unit.flags, "--wait", "--out-dir", "found", unit.series)
    result = service.home(ALICE) / "found/sample.cand"
    assert result.stat().st_uid == ALICE
    assert_pulsar_found(read_result(result))
    assert service.batches() == []


def test_waiting_outlasts_a_restart(service):
    unit = make_unit(service.home(ALICE))
    service.command("pause")
    with service.begin(ALICE, "submit", *unit.flags, "--wait", unit.series) as waiting:
        try:
            assert "queued" in waiting.stdout.readline()
            assert service.stop() == 0
            assert "waiting for a daemon" in waiting.stderr.readline()
            service.start(*ON_CPU).command("resume")
            assert waiting.wait(PATIENCE_S) == 0
        finally:
            waiting.kill()
    assert_pulsar_found(read_result(service.home(ALICE) / "sample.cand"))


def test_collect_fetches_only_ones_own_and_overwrites_nothing(service):
    home = service.home(ALICE)
    unit = make_unit(home)
    (home / "bad.bin4").write_bytes(b"")
    submit = ("submit", *unit.flags, unit.series)
    assert "pulsard collect" in service.by(ALICE, *submit, "bad.bin4").stdout
    assert "earlier submission" in service.by(ALICE, *submit, status=1).stderr
    unit.series.unlink()
    wait_for(lambda: len(service.report()) == 2)
    assert service.stop() == 0
    service.start(*ON_CPU)
    assert service.by(BOB, "collect").stdout == "0 collected, 0 still to come\n"

    result = home / "sample.cand"
    result.write_text("mine")
    assert "already exists" in service.by(ALICE, "collect", status=1).stderr
    assert result.read_text() == "mine"
    result.unlink()
    collected = service.by(ALICE, "collect", status=1)
    assert f"wrote {result}" in collected.stdout
    assert "bad-2 failed" in collected.stderr
    assert_pulsar_found(read_result(result))
    assert service.batches() == []
    service.by(ALICE, "collect")


def test_a_refused_submission_leaves_nothing(service):
    unit = make_unit(service.home(ALICE))
    assert "-P" in service.by(ALICE, "submit", *unit.flags, "-P", "99", unit.series, status=1).stderr
    assert "gone.bin4" in service.by(ALICE, "submit", *unit.flags, "gone.bin4", status=1).stderr
    assert service.batches() == []
    assert not list(service.home(ALICE).rglob("*.json"))


def test_a_stranger_may_look_but_not_change(service):
    unit = make_unit(service.home(STRANGER))
    service.by(STRANGER, "status")
    assert "token" in service.by(STRANGER, "submit", *unit.flags, unit.series, status=1).stderr
    assert service.batches() == []


def post(pulsard, route, body, token):
    command = ["curl", "-s", "--noproxy", "*", "--unix-socket", "api.sock", "-d", json.dumps(body)]
    command += ["--oauth2-bearer", token, f"http://localhost/api/{route}"]
    return json.loads(subprocess.check_output(command, cwd=pulsard.state))


def test_what_anyone_may_see_does_not_open_a_batch(service):
    unit = make_unit(service.home(ALICE))
    service.by(ALICE, "submit", *unit.flags, unit.series)
    (record,) = wait_for(service.report)
    (receipt,) = service.home(ALICE).rglob("*.json")
    shown = json.dumps([record, service.status()]) + service.log()
    assert json.loads(receipt.read_text())["batch"] not in shown

    token, out = (service.state / "token").read_text(), Path(record["output"]).parent
    assert "error" in post(service, "spool/get", {"batch": out.parent.name, "name": "sample.cand"}, token)
    (series,), (bank,) = out.parent.glob("series/*"), out.parent.glob("bank/*")
    piece = {"batch": str(uuid.uuid4()), "kind": "series", "name": "b.bin4", "offset": 0, "data": "AAAA"}
    own = post(service, "spool/put", piece, token)
    body = {"batch": piece["batch"], "files": [own["path"]], "bank": own["path"], "out_dir": own["out_dir"]}
    link = service.folder / "link.bin4"
    link.symlink_to(series)
    for reach in (
        {"files": [str(series)]},
        {"files": [str(link)]},
        {"bank": str(bank)},
        {"out_dir": str(out)},
    ):
        assert "another submission" in post(service, "submit", body | reach, token)["error"]
    assert "flags" in post(service, "submit", body | {"flags": ["-t", str(bank)]}, token)["error"]
    assert "tasks" in post(service, "submit", body, token)
    assert "1 collected" in service.by(ALICE, "collect").stdout


def test_the_spool_needs_the_token_and_keeps_to_its_folder(pulsard):
    pulsard.start(*ON_CPU)
    token = (pulsard.state / "token").read_text()
    piece = {"batch": str(uuid.uuid4()), "kind": "series", "name": "a", "offset": 0, "data": "AAAA"}
    assert "token" in post(pulsard, "spool/put", piece, "wrong")["error"]
    for mistake in (
        {"batch": ".."},
        {"name": "../../../token"},
        {"name": ".."},
        {"kind": "out"},
        {"offset": 1},
    ):
        assert "error" in post(pulsard, "spool/put", piece | mistake, token)
    assert "error" in post(pulsard, "spool/get", piece | {"name": "../../../state.db"}, token)

    abandoned = Path(post(pulsard, "spool/put", piece, token)["path"]).parents[1]
    os.utime(abandoned, (0, 0))
    fresh = Path(post(pulsard, "spool/put", piece | {"batch": str(uuid.uuid4())}, token)["path"])
    assert fresh.read_bytes() == bytes(3)
    assert not abandoned.exists()
