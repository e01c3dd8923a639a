"""Projects' own applications through kills, power cuts and bad disks."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest
from application_kills import cut_power, kill_applications, on_disk, outputs_of
from applications import SUCCESS, configure, open_gate, processes, running, said, serve, wait_for_checkpoint
from daemon import ON_CPU, is_alive, parent_of, wait_for
from disk import Disk
from loopback import File

HALFWAY = "--steps 4 --at 2 hang"


def test_random_kills_and_power_cuts_lose_no_applications_task(build, tmp_path):
    assert kill_applications(build, tmp_path, count=6, seed=1) >= 3


@pytest.mark.parametrize("moment", ["checkpoint", "finish"])
def test_a_power_cut_keeps_an_applications_work(pulsard, project, build, tmp_path, moment):
    disk = on_disk(pulsard, Disk(build, tmp_path, remembers=True))
    serve(pulsard, project)
    words = HALFWAY if moment == "checkpoint" else ""
    project.add_job("a", "app", f"{words} --shell 'echo more >> made'", outputs=outputs_of("a"))
    if moment == "finish":
        project.misbehave("upload", *[lambda handler, _: project.closing.wait()] * 2)
    pulsard.start(*ON_CPU)
    if moment == "checkpoint":
        wait_for_checkpoint(pulsard, 0.5)
    else:
        wait_for(lambda: project.count("upload") == 2, "the uploads")
    cut_power(pulsard, disk)
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": SUCCESS}
    starts = ["0", "2"] if moment == "checkpoint" else ["0"]
    assert said(project, "a", "start") == starts
    assert project.uploads["a_0_made"] == b"more\n" * len(starts)


@pytest.mark.parametrize("victim", ["daemon", "keepers"])
def test_applications_go_on_side_by_side_after_a_kill(pulsard, project, victim):
    serve(pulsard, project)
    for name in "ab":
        project.add_job(name, "app", "--gate 1")
    flags = *ON_CPU, "--tasks-per-gpu", "2"
    pulsard.start(*flags)
    wait_for(lambda: [task["fraction"] for task in running(pulsard)] == [0.5, 0.5], "both checkpoints")
    before = {task["pid"] for task in running(pulsard)}
    if victim == "daemon":
        pulsard.command("project", project.url, "no-new-work")  # answered once all is on disk
        pulsard.kill()
        pulsard.start(*flags)
    else:
        for pid in before:
            os.kill(parent_of(pid), signal.SIGKILL)
    wait_for(lambda: len({task["pid"] for task in running(pulsard)} - before) == 2, "both to go on")


def test_a_start_that_was_never_committed_keeps_its_output(pulsard, project):
    serve(pulsard, project)
    project.add_job("a", "app", HALFWAY)
    pulsard.start(*ON_CPU)
    wait_for_checkpoint(pulsard, 0.5)
    assert pulsard.stop() == 0
    with closing(sqlite3.connect(pulsard.state / "state.db")) as database:
        database.executescript(
            "UPDATE tasks SET data = json_set(json_remove(data, '$.started'), '$.phase', 'fetching');"
            "UPDATE seal SET frame = 'edited'"
        )
    pulsard.run_until_idle(*ON_CPU)
    assert said(project, "a", "start") == ["0", "2"]


def test_a_slot_that_a_kill_has_spoilt_is_emptied_once(pulsard, project):
    """Neither can go on from what its first start left, and one cannot start at all after that."""
    serve(pulsard, project, "wrapper_app")
    folder = project.folder(pulsard)
    script = f"[ -e torn ] && exit 1; touch torn; [ -e {folder}/gate ] || pause=600"
    script += f"; mkdir {folder}/$$-begun; sleep ${{pause:-0}}"
    project.add_job("a", "app", f"'{script}'")
    project.add_job("b", "app", f"'{script}; exit 1'")
    pulsard.start(*ON_CPU, "--until-idle", "--tasks-per-gpu", "2")
    wait_for(lambda: len(list(folder.glob("*-begun"))) == len(running(pulsard)) == 2, "both starts")
    open_gate(pulsard, project)
    for task in running(pulsard):
        os.kill(task["pid"], signal.SIGKILL)
    assert pulsard.wait() == 0
    assert project.outcomes() == {"a_0": SUCCESS, "b_0": (3, 195)}
    assert len(said(project, "a", "began")) == 1, "its output is that of the last start alone"
    assert len(list(folder.glob("*-begun"))) == 4


def test_processes_left_by_a_killed_keeper_end_though_their_task_does_not_run(pulsard, project):
    configure(pulsard, "containment = off")  # traced processes would die with their keeper
    serve(pulsard, project, "wrapper_app")
    project.add_job("a", "app", "'touch started; sleep 600'")
    pulsard.start(*ON_CPU)
    wait_for(lambda: list(pulsard.state.glob("slots/*/started")))
    (task,) = wait_for(lambda: running(pulsard))
    pulsard.process.send_signal(signal.SIGSTOP)
    os.kill(parent_of(task["pid"]), signal.SIGKILL)
    pulsard.kill()
    left = processes(pulsard)
    try:
        assert left
        pulsard.command("pause")
        pulsard.start(*ON_CPU)
        assert not any(map(is_alive, left))
    finally:
        for pid in processes(pulsard):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("fault", ["full", "read-only", "failing"])
def test_a_slot_that_cannot_be_filled_is_waited_for(pulsard, project, build, tmp_path, fault):
    disk = on_disk(pulsard, Disk(build, tmp_path), "slots")
    serve(pulsard, project)
    project.add_job("a", "app", inputs=[File("in", b"x", ref={"copy_file": True})])
    with disk.being(fault):
        pulsard.start(*ON_CPU)
        wait_for(lambda: "cannot write to their disk" in pulsard.command("status").stdout or project.reported)
        assert pulsard.stop() == 0
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": SUCCESS}


def end_on_a_full_disk(pulsard, disk, release):
    """Releases the application while the disk is full, and then works off what is left with room."""
    with disk.being("full"):
        release()
        wait_for(lambda: "a_0: waiting" in pulsard.log() or pulsard.report())
        assert pulsard.stop() == 0
    pulsard.run_until_idle(*ON_CPU)


@pytest.mark.parametrize("ending", ["exit 0", "exit 1"])
def test_no_end_on_a_full_disk_is_believed(pulsard, project, build, tmp_path, ending):
    disk = on_disk(pulsard, Disk(build, tmp_path), "slots")
    serve(pulsard, project, "wrapper_app")
    folder = project.folder(pulsard)
    script = f"touch begun; until [ -e {folder}/gate ]; do sleep 0.05; done; echo whole > made || {ending}"
    project.add_job("a", "app", f"'{script}'", outputs=outputs_of("a"))
    pulsard.start(*ON_CPU)
    wait_for(lambda: list(pulsard.state.glob("slots/*/begun")))
    end_on_a_full_disk(pulsard, disk, lambda: open_gate(pulsard, project))
    assert (project.outcomes(), project.uploads["a_0_made"]) == ({"a_0": SUCCESS}, b"whole\n")


def test_a_checkpoint_does_not_vouch_for_an_output_that_a_full_disk_cut_short(
    pulsard, project, build, tmp_path
):
    """As a wrapper does, it notes that its step is done, and does not take it again."""
    disk = on_disk(pulsard, Disk(build, tmp_path), "slots")
    serve(pulsard, project, "wrapper_app")
    folder = project.folder(pulsard)
    script = f"[ -e stepped ] && exit; printf half > made; touch stepped; until [ -e {folder}/gate ]; "
    script += "do sleep 0.05; done; echo -rest >> made; true"
    project.add_job("a", "app", f"'{script}'", outputs=outputs_of("a"))
    pulsard.start(*ON_CPU)
    wait_for(lambda: list(pulsard.state.glob("slots/*/stepped")))
    end_on_a_full_disk(pulsard, disk, lambda: open_gate(pulsard, project))
    assert (project.outcomes(), project.uploads["a_0_made"]) == ({"a_0": SUCCESS}, b"half-rest\n")


def test_a_result_that_cannot_be_collected_is_not_computed_again(pulsard, project, build, tmp_path):
    disk = on_disk(pulsard, Disk(build, tmp_path), "projects/127")
    serve(pulsard, project, "wrapper_app")
    script = "echo once >> made; until [ -e gate ]; do sleep 0.05; done"
    project.add_job("a", "app", f"'{script}'", outputs=outputs_of("a"))
    pulsard.start(*ON_CPU)
    (made,) = wait_for(lambda: list(pulsard.state.glob("slots/*/made")))
    end_on_a_full_disk(pulsard, disk, made.with_name("gate").touch)
    assert (project.outcomes(), project.uploads["a_0_made"]) == ({"a_0": SUCCESS}, b"once\n")


@pytest.mark.parametrize(("fault", "words"), [("full", "No space left"), ("read-only", "Read-only")])
def test_transfers_wait_for_a_bad_disk(pulsard, project, build, tmp_path, fault, words):
    disk = on_disk(pulsard, Disk(build, tmp_path), "transfers")
    serve(pulsard, project)
    packed = File("a_0_out", open_name="out", info={"gzip_when_done": True})
    project.add_job("a", "app", "--gate 0", outputs=[packed])

    def complaint(name):
        return any(
            each["name"] == name and words in (each["problem"] or "")
            for each in pulsard.status()["projects"][1]["transfers"]
        )

    with disk.being(fault):
        pulsard.start(*ON_CPU, "--until-idle")
        wait_for(lambda: complaint("plain_app"), "the download's problem")
    wait_for(lambda: running(pulsard))
    with disk.being(fault):
        open_gate(pulsard, project)
        wait_for(lambda: complaint("a_0_out"), "the upload's problem")
    assert pulsard.wait() == 0
    assert project.outcomes() == {"a_0": SUCCESS}
