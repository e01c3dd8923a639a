"""The daemon's answer to failing cards and workers, against a scripted pulsard-search with two back ends."""

import sqlite3
from contextlib import closing

import pytest
from daemon import Pulsard, wait_for
from scripted import stand_in


@pytest.fixture
def scripted(build, tmp_path):
    programs = stand_in(build, tmp_path, "scripted_search")
    with Pulsard(programs, tmp_path) as pulsard:
        yield pulsard


def submit(pulsard, *names):
    for name in ("bank", *names):
        (pulsard.folder / name).touch()
    pulsard.command("submit", "-t", "bank", *names)


def outcomes(report):
    return {record["task"].rpartition("-")[0]: (record["state"], record["backend"]) for record in report}


@pytest.mark.parametrize("fault", ["refused", "failed", "unsupported"])
def test_the_next_back_end_takes_over(scripted, fault):
    scripted.env["CUDA_FAULT"] = fault
    submit(scripted, "a")
    assert outcomes(scripted.run_until_idle()) == {"a": ("done", "opencl")}
    assert f"scripted {fault}" in scripted.log()


def test_a_named_back_end_never_falls_back(scripted):
    scripted.env["CUDA_FAULT"] = "refused"
    submit(scripted, "a")
    scripted.start("--backend", "cuda")
    wait_for(lambda: "scripted refused" in scripted.command("devices").stdout, "the refusal")
    status = scripted.status()
    assert not status["devices"][0]["usable"]
    assert status["counts"]["ready"] == 1


def test_a_task_that_keeps_killing_its_worker_fails_alone(scripted):
    submit(scripted, "a", "poison", "b", "c")
    report = scripted.run_until_idle("--tasks-per-gpu", "3")
    states = {name: state for name, (state, _) in outcomes(report).items()}
    assert len(report) == 4
    assert states == {"a": "done", "poison": "failed", "b": "done", "c": "done"}
    assert {backend for state, backend in outcomes(report).values() if state == "done"} == {"cuda"}


def test_two_bad_tasks_in_a_row_do_not_set_the_card_aside(scripted):
    """The good ones outlast the time for which a suspect first waits."""
    scripted.env["TASK_SECONDS"] = "1.5"
    submit(scripted, "poison1", "poison2", *(f"good{number}" for number in range(20)))
    scripted.start("--tasks-per-gpu", "1")
    wait_for(lambda: len(scripted.report()) >= 3 or "no other back end" in scripted.log(), "records")
    assert "no other back end" not in scripted.log()
    assert {record["state"] for record in scripted.report() if "good" in record["task"]} == {"done"}


def test_a_queue_of_nothing_but_bad_tasks_comes_to_an_end(scripted):
    scripted.configure("recovery_seconds = 0.1\n")
    submit(scripted, "poison1", "poison2")
    scripted.start("--backend", "cuda")
    wait_for(lambda: len(scripted.report()) == 2, "both records")
    assert {record["state"] for record in scripted.report()} == {"failed"}


def test_a_task_too_large_for_one_card_goes_to_a_larger_one(scripted):
    submit(scripted, "huge")
    assert outcomes(scripted.run_until_idle())["huge"][0] == "failed"
    scripted.env["LARGE_CARD"] = str(scripted.folder / "ready")
    submit(scripted, "huge2")
    scripted.start("--until-idle")
    wait_for(lambda: "waits for a larger device" in scripted.log(), "the small card's try")
    (scripted.folder / "ready").touch()
    assert scripted.wait() == 0
    assert outcomes(scripted.report())["huge2"][0] == "done"
    assert scripted.log().count("waits for a larger device") == 1


def test_state_that_cannot_be_written_is_reported_and_then_caught_up(scripted):
    scripted.env["CARD_NEEDS"] = str(scripted.folder / "plugged")
    scripted.configure("probe_seconds = 0.2\n")
    submit(scripted, "a")
    scripted.start()
    with closing(sqlite3.connect(scripted.state / "state.db")) as rival:
        rival.execute("BEGIN IMMEDIATE")
        (scripted.folder / "plugged").touch()
        wait_for(lambda: scripted.status()["trouble"], "a failed commit")
        assert "cannot write" in scripted.command("submit", "-t", "bank", "bank", check=False).stderr
    wait_for(lambda: not scripted.status()["trouble"], "a commit")
    assert outcomes(wait_for(scripted.report, "the task")) == {"a": ("done", "cuda")}


def test_a_late_card_is_used(scripted):
    scripted.env["CARD_NEEDS"] = str(scripted.folder / "plugged")
    scripted.configure("probe_seconds = 0.2\n")
    submit(scripted, "a")
    scripted.start()
    assert scripted.json("devices")["devices"] == []
    (scripted.folder / "plugged").touch()
    assert outcomes(wait_for(scripted.report, "the task")) == {"a": ("done", "cuda")}
