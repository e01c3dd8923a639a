"""One stuck thing stops only itself, and a long history or queue burdens nothing else."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from subprocess import PIPE

import pytest
from daemon import ON_CPU, PATIENCE_S, Pulsard, wait_for
from disk import Disk
from samples import make_unit
from scripted import stand_in
from trial import ask, counted


@pytest.fixture
def disk(build, tmp_path):
    return Disk(build, tmp_path)


@pytest.fixture
def scripted(build, tmp_path):
    with Pulsard(stand_in(build, tmp_path, "scripted_search"), tmp_path) as pulsard:
        yield pulsard


@pytest.fixture
def on_disk(scripted, disk):
    """Its state is on the disk that can fail."""
    scripted.env, scripted.state = disk.env, disk.root / "state"
    scripted.configure("disk_stall_seconds = 0.5\n")
    return scripted


def submission(pulsard, count, stem="t"):
    """The words that submit files which no real search would take."""
    names = [f"{stem}{number}" for number in range(count)]
    for name in ("bank", *names):
        (pulsard.folder / name).touch()
    return ["submit", "-t", "bank", *names]


def task_names(count):
    return [f"t{number}-{number + 1}" for number in range(count)]


@contextmanager
def running(pulsard, *words, **options):
    argv, env = pulsard.argv(*words), os.environ | pulsard.env
    with subprocess.Popen(argv, cwd=pulsard.folder, env=env, stdout=PIPE, stderr=PIPE, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def waiting(pulsard, count):
    """A `submit --wait` that has queued its tasks."""
    with running(pulsard, *submission(pulsard, count), "--wait", text=True) as process:
        assert all(process.stdout.readline().startswith("queued") for _ in range(count))
        yield process


@contextmanager
def asleep(process):
    """It misses all that happens meanwhile. With no daemon it might be stopped with the state's lock."""
    process.send_signal(signal.SIGSTOP)
    yield
    process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(("folders", "each"), [(1, 100), (60, 1)])
def test_tasks_aimed_at_a_full_disk_hold_up_no_other(pulsard, disk, folders, each):
    unit, pulsard.env = make_unit(pulsard.folder, samples=1 << 12, templates=2), disk.env
    names = [f"t{number}.bin4" for number in range(each)]
    for name in names:
        (pulsard.folder / name).symlink_to(unit.series)
    pulsard.start(*ON_CPU).command("pause")
    for folder in [*(disk.root / str(number) for number in range(folders)), "healthy"]:
        pulsard.command(
            "submit", *unit.flags, "--out-dir", folder, *names[: 1 if folder == "healthy" else None]
        )
    with disk.being("full"):
        pulsard.command("resume")
        wait_for(lambda: counted(pulsard) == 1, "the task for the healthy disk")
        assert (pulsard.folder / "healthy" / "t0.cand").exists()
        assert folders <= pulsard.log().count(": waiting: ") < folders + 20  # few of a folder's are tried
    pulsard.command("task", "t0-1", "retry")  # its success ends the waits of all
    wait_for(lambda: counted(pulsard) == folders * each + 1, "the other tasks")


CHANGES = {
    "cancel": ("task", "t0-1", "cancel"),
    "suspend": ("task", "t0-1", "suspend"),
    "project": ("project", "local", "suspend"),
    "drain": ("drain",),
    "set": ("set", "tasks_per_gpu", "2"),
    "submit": ("submit", "-t", "bank", "bank"),
}


@pytest.mark.parametrize(("fault", "first"), [*(("full", name) for name in CHANGES), ("stalled", "cancel")])
def test_every_command_is_answered_while_the_state_cannot_be_written(on_disk, disk, fault, first):
    on_disk.start().command("pause")
    on_disk.command(*submission(on_disk, 1))
    on_disk.env = {}
    with disk.being(fault):
        met = on_disk.command(*CHANGES[first], check=False)  # it is the first to meet the fault
        assert met.returncode == 1 and "cannot write" in met.stderr and "the change is made" in met.stderr
        for words in (*CHANGES.values(), ("report",), ("compare",)) if first == "cancel" else ():
            refused = on_disk.command(*words, check=False)
            assert refused.returncode == 1 and "cannot write" in refused.stderr, words
            assert "the change is made" not in refused.stderr
        assert on_disk.status()["trouble"] and ask(on_disk, "/metrics")
    if first == "cancel":
        wait_for(lambda: not on_disk.status()["trouble"], "the disk to recover")
        assert [record["state"] for record in on_disk.report()] == ["aborted"]


def test_a_command_is_answered_while_the_daemon_waits_for_its_disk_to_start(on_disk, disk):
    on_disk.command(*submission(on_disk, 1))
    with disk.being("full"), running(on_disk, "run", text=True) as daemon:
        assert "trying again" in daemon.stderr.readline()
        refused = on_disk.command("task", "t0-1", "cancel", check=False)
        assert refused.returncode == 1 and "state.db" in refused.stderr


def test_the_journals_stay_small_beside_a_small_state(scripted):
    scripted.start().command(*submission(scripted, 1, "first"), "--wait")
    for number in range(100):  # a commit each, however slow the machine
        scripted.command("set", "max_transfers", 1 + number % 2)
    sizes = [path.stat().st_size for path in scripted.state.glob("*-wal")]
    assert len(sizes) == 2 and max(sizes) < 400_000


@pytest.mark.parametrize("cancelled", [0, 1])
def test_a_wait_ends_rightly_though_its_records_are_gone(scripted, cancelled):
    scripted.configure("keep_records = 100\n")
    scripted.start().command("pause")
    with waiting(scripted, 150) as waiter:
        with asleep(waiter):
            if cancelled:
                scripted.command("task", "t0-1", "cancel")
            scripted.command("resume")
            wait_for(lambda: counted(scripted) == 150 - cancelled, "the tasks")
            assert scripted.stop() == 0
        assert waiter.wait(PATIENCE_S) == cancelled
        assert ("1 of 150 tasks failed" in waiter.stderr.read()) == bool(cancelled)


def test_a_wait_outlasts_a_full_disk(on_disk, disk):
    on_disk.start().command("pause")
    with waiting(on_disk, 1) as waiter:
        with disk.being("full"), running(on_disk, "resume"):
            assert "cannot write" in waiter.stderr.readline()
        assert waiter.wait(PATIENCE_S) == 0


def test_a_wait_fails_if_the_state_has_lost_its_tasks(scripted):
    scripted.start().command("pause")
    with waiting(scripted, 2) as waiter:
        with asleep(waiter):
            assert scripted.stop() == 0
            shutil.rmtree(scripted.state)
        assert waiter.wait(PATIENCE_S) == 1
        assert "no longer knows of 2" in waiter.stderr.read()


@pytest.mark.parametrize("daemon", [False, True])
@pytest.mark.parametrize("form", ["--csv", "--json"])
def test_a_report_is_printed_as_it_is_read(scripted, form, daemon):
    if daemon:
        scripted.start().command("pause")
    scripted.command(*submission(scripted, 502))
    *early, late = task_names(502)
    scripted.command("task", *early, "cancel")
    with running(scripted, "report", form, pipesize=4096, bufsize=0) as report:
        start = report.stdout.read(1)
        scripted.command("task", late, "cancel")  # the full pipe keeps the report on its first page
        text = (start + report.stdout.read()).decode()
        assert report.wait() == 0
    if form == "--json":
        assert [record["task"] for record in json.loads(text)] == [*early, late]
        assert text.startswith('[\n  {\n    "task": ') and text.endswith("\n  }\n]\n")
    else:
        assert [line.partition(",")[0] for line in text.splitlines()] == ["task", *early, late]


def test_a_submission_past_the_limit_of_the_queue_is_refused_whole(scripted):
    scripted.configure("max_local_tasks = 3\n")
    scripted.command(*submission(scripted, 2))
    refused = scripted.command(*submission(scripted, 2, "more"), check=False)
    assert refused.returncode == 1 and "limit of 3 (max_local_tasks)" in refused.stderr
    assert scripted.status()["counts"]["ready"] == 2
    scripted.command("task", "t0-1", "cancel")
    scripted.command(*submission(scripted, 2, "more"))
    assert "max_local_tasks" in scripted.command("task", "t0-1", "retry", check=False).stderr
