"""The daemon with the real search on the cpu back end: sharing, stopping, and being killed."""

import os
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest
from daemon import ON_CPU, Pulsard, is_alive, wait_for
from samples import assert_pulsar_found, assert_same_candidates, make_unit, read_result
from searching import LONG

FIELDS = {
    *("task", "project", "app", "app_version", "state", "error", "device", "driver", "backend", "sync"),
    *("elapsed_s", "gpu_s", "gpu_method", "gpu_error_s", "wait_s", "cpu_s", "energy_j"),
    *("sharers", "shared_with"),
}
CHECKPOINT_OFTEN = (*ON_CPU, "--checkpoint-seconds", "0.05")


def submit(pulsard, count=1, templates=8):
    units = [make_unit(pulsard.folder, f"beam{i}", templates=templates) for i in range(count)]
    pulsard.command("submit", *units[0].flags, *(unit.series for unit in units))
    return units


def tasks_in(pulsard, state):
    return [task for task in pulsard.status()["tasks"] if task["state"] == state]


def under_way(pulsard, count=1):
    """Waits until so many running tasks have a checkpoint, and returns them."""

    def found():
        tasks = [task for task in tasks_in(pulsard, "running") if task["fraction"] > 0]
        return tasks if len(tasks) >= count else None

    return wait_for(found, "progress")


def test_tasks_share_a_device_and_a_bad_one_fails_alone(pulsard):
    (unit, *_) = submit(pulsard, 3, templates=60)
    (pulsard.folder / "cut.bin4").write_bytes(unit.series.read_bytes()[:2000])
    pulsard.command("submit", *unit.flags, "cut.bin4")
    *good, bad = sorted(pulsard.run_until_idle(*ON_CPU, "--tasks-per-gpu", "3"), key=lambda r: r["id"])

    assert (bad["state"], bad["gpu_s"]) == ("failed", None)
    assert "cut.bin4" in bad["error"]
    assert not (pulsard.folder / "cut.cand").exists()
    assert len(good) == 3
    for i, record in enumerate(good):
        assert record.keys() >= FIELDS
        assert f"beam{i}" in record["task"]
        assert [record[key] for key in ("state", "project", "backend")] == ["done", "local", "cpu"]
        assert 0 < record["gpu_s"] < record["elapsed_s"]
        assert 1 < record["sharers"] <= 3
        assert record["shared_with"] == [{"app": record["app"], "app_version": record["app_version"]}]
        assert_pulsar_found(read_result(pulsard.folder / f"beam{i}.cand"))
    assert not any((pulsard.state / "checkpoints").iterdir())


def test_sigterm_checkpoints_and_the_times_add_up(pulsard):
    submit(pulsard, 3, templates=20000)
    pulsard.start(*ON_CPU)
    under_way(pulsard)
    assert len(tasks_in(pulsard, "prepared")) == 1
    (worker,) = pulsard.workers()
    assert pulsard.stop() == 0
    assert not is_alive(worker)
    assert (pulsard.state / "checkpoints" / "1").exists()

    before = pulsard.status()["tasks"][0]
    pulsard.start(*CHECKPOINT_OFTEN)
    wait_for(lambda: under_way(pulsard)[0]["fraction"] > before["fraction"], "more progress")
    after = under_way(pulsard)[0]
    assert after["id"] == before["id"]
    assert after["gpu_s"] > before["gpu_s"] > 0
    assert after["elapsed_s"] > before["elapsed_s"]


@LONG
@pytest.mark.timeout(1800)
def test_a_real_work_unit_gives_the_official_result_across_a_restart(pulsard, real_data):
    folder = real_data / "arecibo"
    lines = (folder / "stochastic_full.bank").read_text().splitlines(keepends=True)
    (pulsard.folder / "bank").write_text("".join(lines[:200]))
    (series,), (zap,) = folder.glob("*.bin4"), folder.glob("*.zap")
    pulsard.command(
        "submit", "-t", "bank", "-l", zap, "-A", 1, "-P", 3, "-f", 400, "-W", "--out-dir", ".", series
    )
    pulsard.start(*CHECKPOINT_OFTEN)
    under_way(pulsard)
    assert pulsard.stop() == 0
    assert 0 < pulsard.status()["tasks"][0]["fraction"] < 1
    assert pulsard.start(*ON_CPU, "--until-idle").process.wait() == 0
    expected = read_result(folder / "expected/first200-A1.cand")
    assert_same_candidates(expected, read_result(pulsard.folder / f"{series.stem}.cand"))


def test_a_worker_that_ignores_the_stop_is_killed(pulsard):
    submit(pulsard, templates=20000)
    pulsard.start(*CHECKPOINT_OFTEN)
    under_way(pulsard)
    (worker,) = pulsard.workers()
    os.kill(worker, signal.SIGSTOP)
    pulsard.stop()
    wait_for(lambda: not is_alive(worker), "the worker to go")
    assert "did not stop in time" in pulsard.log()


def test_kills_change_no_result(pulsard, build):
    (unit, _) = submit(pulsard, 2, templates=400)
    flags = (*CHECKPOINT_OFTEN, "--tasks-per-gpu", "2")
    pulsard.start(*flags)
    under_way(pulsard, 2)
    os.kill(pulsard.workers()[0], signal.SIGKILL)
    wait_for(lambda: pulsard.log().count(" is ready") == 2, "a new worker")
    (worker,) = pulsard.workers()
    pulsard.kill()
    wait_for(lambda: not is_alive(worker), "the worker to die with the daemon")

    assert [record["state"] for record in pulsard.run_until_idle(*flags)] == ["done", "done"]
    alone = pulsard.folder / "alone.cand"
    subprocess.run([build / "pulsard-search", "--backend", "cpu", *unit.arguments(alone)], check=True)
    for name in ("beam0.cand", "beam1.cand"):
        assert read_result(pulsard.folder / name) == read_result(alone)


def test_a_result_that_outran_its_commit_ends_once(pulsard, build):
    (unit,) = submit(pulsard)
    output = pulsard.folder / "beam0.cand"
    subprocess.run([build / "pulsard-search", "--backend", "cpu", *unit.arguments(output)], check=True)
    written = output.read_bytes()
    assert [record["state"] for record in pulsard.run_until_idle(*ON_CPU)] == ["done"]
    assert len(pulsard.run_until_idle(*ON_CPU)) == 1
    assert output.read_bytes() == written


def test_the_processor_needs_permission(pulsard):
    submit(pulsard)
    assert pulsard.start("--until-idle", "--backend", "cpu").wait() == 1
    assert "--allow-cpu" in pulsard.log()
    assert pulsard.status()["counts"]["ready"] == 1


def test_a_second_daemon_is_refused(pulsard):
    pulsard.start(*ON_CPU)
    second = pulsard.command("run", check=False)
    assert second.returncode == 1
    assert "already running" in second.stderr
    assert pulsard.status()["pid"] == pulsard.process.pid


def test_newer_state_is_refused_untouched(pulsard):
    pulsard.status()
    database = pulsard.state / "state.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = database.read_bytes()
    for command in ("run", "report"):
        result = pulsard.command(command, check=False)
        assert result.returncode == 1
        assert "newer release" in result.stderr
    assert database.read_bytes() == before


def test_systemd_is_told_and_a_long_state_path_works(build, tmp_path):
    name = f"pulsard-test-{os.getpid()}"
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        Pulsard(build, tmp_path / ("long" * 50), {"NOTIFY_SOCKET": "@" + name}) as pulsard,
    ):
        manager.bind("\0" + name)
        manager.settimeout(60)
        pulsard.start(*ON_CPU)
        assert b"READY=1" in manager.recv(4096)
        assert pulsard.status()["running"]
        assert pulsard.stop() == 0
        while b"STOPPING=1" not in manager.recv(4096):
            pass
