"""A user whose home the daemon cannot read submits through its spool, and owns the results."""

import json
import os
import uuid
from pathlib import Path

import pytest
from astronomy import SPIN_HZ, signal, write_dat
from daemon import ON_CPU, PATIENCE_S, wait_for
from samples import assert_pulsar_found, make_unit, read_result
from service import ALICE, BOB, STRANGER, post, running_service


@pytest.fixture
def service(build):
    with running_service(build) as instance:
        yield instance


def test_a_linked_series_brings_the_inf_from_beside_its_target(service):
    home = service.home(ALICE)
    (home / "raw").mkdir()
    (home / "x.dat").symlink_to(write_dat(home / "raw/beam.dat", signal()))
    service.by(ALICE, "submit", "--wait", "x.dat")
    assert read_result(home / "x.cand")[0].frequency == pytest.approx(SPIN_HZ, abs=0.1)


def test_known_pulsars_travel_through_the_spool(service):
    home = service.home(ALICE)
    write_dat(home / "beam.dat", signal())
    (home / "known.par").write_text(f"F0 {SPIN_HZ}\n")
    service.by(ALICE, "submit", "--wait", "--known", "known.par", "-A", "1e-4", "beam.dat")
    assert read_result(home / "beam.cand") == []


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


def test_collect_tells_of_failures_whose_records_are_gone(service):
    unit = make_unit(service.home(ALICE))
    service.command("pause")
    service.command("set", "keep_records", "100")
    service.by(ALICE, "submit", *unit.flags, unit.series)
    names = [f"t{number}" for number in range(100)]
    for name in names:
        (service.folder / name).touch()
    service.command("submit", "-t", "t0", "--out-dir", service.state / "later", *names)
    service.command("task", "sample-1", *(f"{name}-{id}" for id, name in enumerate(names, 2)), "cancel")
    assert "1 failed or were cancelled" in service.by(ALICE, "collect", status=1).stderr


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


def test_what_anyone_may_see_does_not_open_a_batch(service):
    unit = make_unit(service.home(ALICE))
    service.by(ALICE, "submit", *unit.flags, unit.series)
    (record,) = wait_for(service.report)
    (receipt,) = service.home(ALICE).rglob("*.json")
    shown = json.dumps([record, service.status()]) + service.log()
    assert json.loads(receipt.read_text())["batch"] not in shown

    token, out = (service.state / "token").read_text(), Path(record["output"]).parent
    assert "error" in post(service, "spool/get", {"batch": out.parent.name, "name": "sample.cand"}, token)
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
    os.utime(abandoned, (0, 0))  # as it looks once the clock has been set forward
    fresh = Path(post(pulsard, "spool/put", piece | {"batch": str(uuid.uuid4())}, token)["path"])
    assert fresh.read_bytes() == bytes(3)
    assert abandoned.exists()

    pulsard.stop()
    pulsard.start(*ON_CPU)
    post(pulsard, "spool/put", piece | {"batch": str(uuid.uuid4())}, (pulsard.state / "token").read_text())
    assert fresh.exists() and not abandoned.exists()
