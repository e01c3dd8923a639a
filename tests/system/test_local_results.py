"""A submitted task is done only if its output holds the result of the files that were submitted."""

import os
import shutil

import pytest
from astronomy import signal, write_dat
from daemon import ON_CPU
from samples import assert_pulsar_found, make_unit, read_result
from searching import run


def outcomes(pulsard):
    return [(record["state"], record["error"]) for record in pulsard.run_until_idle(*ON_CPU)]


def test_a_retry_does_not_take_another_tasks_output(pulsard, tmp_path):
    for seed, day in enumerate(("mon", "tue")):
        (tmp_path / day).mkdir()
        write_dat(tmp_path / day / "x.dat", signal(4001, 2, seed=seed))
    pulsard.command("submit", "mon/x.dat")
    pulsard.command("task", "x-1", "cancel")
    pulsard.command("submit", "tue/x.dat")
    assert "output of the task x-2" in pulsard.command("task", "x-1", "retry", check=False).stderr
    pulsard.command("task", "x-2", "cancel")
    assert "output of the task x-2" in pulsard.command("task", "x-2", "x-1", "retry", check=False).stderr
    pulsard.command("task", "x-2", "retry")
    assert outcomes(pulsard)[-1] == ("done", None)
    assert "already exists" in pulsard.command("task", "x-1", "retry", check=False).stderr
    assert "tue/x.dat" in (tmp_path / "x.cand").read_text()


def test_an_output_that_appears_after_submit(build, pulsard, tmp_path):
    units = [make_unit(tmp_path, name, seed=seed) for seed, name in enumerate(("same", "other", "empty"))]
    pulsard.command("submit", *units[0].flags, *(unit.series for unit in units))
    for name in ("same.cand", "other.cand"):
        run(build, units[0].arguments(tmp_path / name))
    (tmp_path / "empty.cand").touch()
    before = {path: path.read_text() for path in tmp_path.glob("*.cand")}
    states = {record["task"]: record["state"] for record in pulsard.run_until_idle(*ON_CPU)}
    assert states == {"same-1": "done", "other-2": "failed", "empty-3": "failed"}
    assert {path: path.read_text() for path in tmp_path.glob("*.cand")} == before


@pytest.mark.parametrize("role", ["series", "bank", "zap"])
def test_a_file_that_changes_after_submit_fails_the_task_until_a_retry(pulsard, tmp_path, role):
    unit, other = make_unit(tmp_path), make_unit(tmp_path, "other", seed=2, templates=7)
    other.zap.write_text("50 51\n")
    pulsard.command("submit", *unit.flags, unit.series)
    shutil.copy(getattr(other, role), getattr(unit, role))
    ((state, error),) = outcomes(pulsard)
    assert state == "failed" and f"{getattr(unit, role)} has changed" in error
    assert not (tmp_path / "sample.cand").exists()
    pulsard.command("task", "sample-1", "retry")
    assert outcomes(pulsard)[-1] == ("done", None)


def test_so_does_an_inf_and_a_series_too_large_to_read_at_submit(pulsard, tmp_path):
    small, large = (write_dat(tmp_path / name, signal(4001, 2)) for name in ("small.dat", "large.dat"))
    os.truncate(large, 300 << 20)
    pulsard.command("submit", small, large)
    inf = small.with_suffix(".inf")
    inf.write_text(inf.read_text().replace("0.00025", "0.00026"))
    os.truncate(large, 4 * 4001)
    assert [state == "failed" and "has changed" in error for state, error in outcomes(pulsard)] == [True] * 2


def test_files_that_are_touched_or_copied_back_are_the_same(pulsard, tmp_path):
    unit = make_unit(tmp_path)
    pulsard.command("submit", *unit.flags, unit.series)
    os.utime(unit.bank, (0, 0))
    shutil.copy(unit.series.rename(tmp_path / "away"), unit.series)
    assert outcomes(pulsard) == [("done", None)]
    assert_pulsar_found(read_result(tmp_path / "sample.cand"))
