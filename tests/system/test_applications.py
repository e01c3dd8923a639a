"""Projects' own applications, signed and served by the loopback project, and run in slots."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from applications import (
    SUCCESS,
    configure,
    let_leave,
    open_gate,
    processes,
    restart_aged,
    running,
    said,
    serve,
    wait_for_checkpoint,
    wait_past,
)
from daemon import ON_CPU, is_alive, parent_of, wait_for
from loopback import KEY, File

HALFWAY_GATE = "--steps 4 --gate 2"

# It leaves a child in a session of its own, which has no parent and heeds no polite signal.
DETACHED = "(trap '' TERM HUP INT; setsid sleep 600 >/dev/null &) ; touch started"


def test_a_task_gets_its_files_words_and_environment(pulsard, project):
    pulsard.env = {"PROXY_PASSWORD": "secret", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    configure(pulsard, """app "app" { app_environment = "SWAN_SYNC=1 GREETING='a b'" app_nice = 3 }""")
    project.preferences = "<project_specific><colour>red & blue</colour></project_specific>"
    table = File("table_1", b"signed\n", "deep/table", ref={"copy_file": True})
    serve(pulsard, project, files=[table], number=107, extra={"cmdline": "--last"})
    script = "cat deep/table copied in init_data.xml; env; echo made > made"
    script += "; ls -l /proc/$PPID/fd; echo nice $(nice)"
    inputs = [File("a_in", b"linked", "in"), File("a_copy", b"a copy\n", "copied", ref={"copy_file": True})]
    outputs = [File("a_0_out", open_name="out"), File("a_0_made", open_name="made", ref={"copy_file": True})]
    project.add_job("a", "app", f"--shell '{script}' \"two words\" back\\slash #1", inputs, outputs)
    (record,) = pulsard.run_until_idle(*ON_CPU)

    assert project.outcomes() == {"a_0": SUCCESS}
    assert said(project, "a", "args") == [f"--shell|{script}|two words|back\\slash|#1|--last"]
    heard = [said(project, "a", word) for word in ("task", "version", "standalone", "nice")]
    assert heard == [["a_0"], ["107"], ["0"], [str(max(3, os.nice(0)))]]
    output = project.uploads["a_0_out"].decode()
    assert (
        f"signed\na copy\n<soft_link>../../projects/{project.folder(pulsard).name}/a_in</soft_link>" in output
    )
    assert {"SWAN_SYNC=1", "GREETING=a b", "CUDA_DEVICE_ORDER=PCI_BUS_ID"} < set(output.splitlines())
    assert "<colour>red & blue</colour>" in output
    assert "secret" not in output
    assert "stderr.txt" in output
    assert not re.search("socket:|landlock|signalfd", output), "it inherits no descriptor of its keeper's"
    assert KEY not in output
    assert project.uploads["a_0_made"] == b"made\n"
    assert "called boinc_finish(0)" in project.log_of("a_0")
    assert (record["state"], record["app"], record["app_version"]) == ("done", "app", "1.07")
    assert (record["gpu_s"], record["gpu_method"]) == (None, "unavailable")
    assert 0 < record["cpu_s"] < record["elapsed_s"]
    assert not list(pulsard.state.glob("slots/*"))


def test_each_task_has_a_private_temporary_folder(pulsard, project):
    serve(pulsard, project)
    for name in "ab":
        project.add_job(
            name,
            "app",
            "--shell 'echo temporary $(mktemp) $(find $TMPDIR -type f | wc -l); chmod 500 $TMPDIR'",
        )
    pulsard.run_until_idle(*ON_CPU, "--tasks-per-gpu", "2")
    (first, first_count), (second, second_count) = (
        said(project, job, "temporary")[0].split() for job in "ab"
    )
    assert first_count == second_count == "1"
    assert Path(first).parent != Path(second).parent
    assert Path(first).is_relative_to(pulsard.state)
    assert not Path(first).parent.exists()


def test_the_next_task_starts_while_the_last_sleeps_in_boinc_finish(pulsard, project):
    serve(pulsard, project)
    project.add_job("a", "app", "--gate 0 --linger")
    project.add_job("b", "app", "--gate 0 --linger")
    pulsard.start(*ON_CPU)
    (first,) = wait_for(lambda: running(pulsard))
    wait_for(lambda: len(pulsard.status()["tasks"]) == 2)
    open_gate(pulsard, project)
    wait_for(lambda: len(processes(pulsard)) == 2 or project.reported)
    assert is_alive(first["pid"])
    let_leave(pulsard, project)
    wait_for(lambda: len(project.reported) == 2)
    times = sorted(
        (float(said(project, job, "began")[0]), float(said(project, job, "end")[0])) for job in "ab"
    )
    assert times[0][1] <= times[1][0], "they never computed together"
    assert set(project.outcomes().values()) == {SUCCESS}


def test_the_ways_in_which_an_application_ends(pulsard, project):
    serve(pulsard, project)
    for action in ("leave", "later", "crash", "fail"):
        project.add_job(action, "app", f"--at 1 {action}")
    project.add_job("empty", "app", outputs=[File("e_0", open_name="out"), File("e_1", open_name="never")])
    report = {row["task"]: row for row in pulsard.run_until_idle(*ON_CPU, "--tasks-per-gpu", "5")}
    assert project.outcomes() == {
        "leave_0": SUCCESS,
        "later_0": SUCCESS,
        "crash_0": (3, 193),  # the library catches the signal
        "fail_0": (3, 42),
        "empty_0": (3, 0),
    }
    assert said(project, "leave", "start") == said(project, "later", "start") == ["0", "1"]
    first, second = map(float, said(project, "later", "began"))
    assert second - first >= 2
    assert "later: GPU memory is short" in pulsard.log()
    assert "status 42" in report["fail_0"]["error"]


def test_a_program_that_cannot_run_fails_its_task(pulsard, project):
    project.add_version("app", [File("broken", b"#!/no/such/interpreter\n")])
    project.attach(pulsard, builtin=False)
    project.add_job("a", "app")
    (record,) = pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": (3, -185)}
    assert "broken" in record["error"]


def test_suspend_and_restart_go_on_from_the_checkpoint(pulsard, project):
    serve(pulsard, project)
    project.add_job("a", "app", HALFWAY_GATE)
    pulsard.start(*ON_CPU)
    wait_for_checkpoint(pulsard, 0.5)
    pulsard.command("task", "a_0", "suspend")
    wait_for(lambda: not processes(pulsard) and not running(pulsard))
    pulsard.command("task", "a_0", "resume")
    output = project.folder(pulsard) / "a_0_out"
    wait_for(lambda: output.read_text().count("earlier_cpu") == 2)
    assert pulsard.stop() == 0
    wait_for(lambda: not processes(pulsard))
    open_gate(pulsard, project)
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": SUCCESS}
    assert said(project, "a", "start") == ["0", "2", "2"]
    assert float(said(project, "a", "earlier_cpu")[1]) > 0


@pytest.mark.parametrize("words", ["--steps 4 --gate 2", "--steps 4 --at 2 deaf"])
def test_cancelling_ends_the_application(pulsard, project, words):
    serve(pulsard, project)
    project.add_job("a", "app", words)
    pulsard.start(*ON_CPU, "--until-idle")
    wait_for_checkpoint(pulsard, 0.5)
    pulsard.command("task", "a_0", "cancel")
    assert pulsard.wait() == 0
    assert project.outcomes() == {"a_0": (6, 203)}
    assert not processes(pulsard)


def test_a_wrappers_children_end_with_it_and_count_as_its_time(pulsard, project):
    serve(pulsard, project, "wrapper_app")
    burn = "(ulimit -t 2; while :; do :; done) || true"  # counted in ticks, so it may end early
    project.add_job("a", "app", f'"{DETACHED}; {burn}"')
    (record,) = pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": SUCCESS}
    assert record["cpu_s"] >= 0.9
    assert not processes(pulsard)


@pytest.mark.parametrize("victims", ["daemon", "keeper", "keeper daemon"])
def test_a_kill_leaves_no_process_and_no_wait_for_a_lock(pulsard, project, victims):
    serve(pulsard, project, "wrapper_app")
    project.add_job("a", "app", f'"[ -e started ] && exit; {DETACHED}; sleep 600"')
    pulsard.start(*ON_CPU)
    wait_for(lambda: list(pulsard.state.glob("slots/*/started")))
    (task,) = wait_for(lambda: running(pulsard))
    old = processes(pulsard)
    assert len(old) >= 3
    if victims == "keeper daemon":
        pulsard.process.send_signal(signal.SIGSTOP)  # so that it cannot clean up
    if "keeper" in victims:
        os.kill(parent_of(task["pid"]), signal.SIGKILL)
    if "daemon" in victims:
        pulsard.kill()
        if victims == "daemon":
            wait_for(lambda: not processes(pulsard), "the tree to end with no daemon")
        pulsard.start(*ON_CPU)
    wait_for(lambda: project.reported)
    assert project.outcomes() == {"a_0": SUCCESS}
    assert not any(map(is_alive, old))
    assert "lockfile" not in project.log_of("a_0")


def test_a_result_finished_after_the_daemons_death_is_not_computed_again(pulsard, project):
    serve(pulsard, project)
    project.add_job("a", "app", "--linger")
    pulsard.start(*ON_CPU)
    wait_for(lambda: any(task["state"] == "finishing" for task in running(pulsard)))
    pulsard.kill()
    let_leave(pulsard, project)
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": SUCCESS}
    assert said(project, "a", "start") == ["0"]


def test_a_task_without_progress_is_restarted_from_its_checkpoint(pulsard, project):
    configure(pulsard, "app_stall_seconds = 3")
    serve(pulsard, project)
    project.add_job("hung", "app", "--steps 4 --at 2 hang")
    project.add_job("slow", "app", "--steps 25 --step-s 0.2")
    pulsard.run_until_idle(*ON_CPU, "--tasks-per-gpu", "2")
    assert project.outcomes() == {"hung_0": SUCCESS, "slow_0": SUCCESS}
    assert said(project, "hung", "start") == ["0", "2"]
    assert said(project, "slow", "start") == ["0"]
    assert "hung_0: it made no progress for 3 s" in pulsard.log()


def test_a_task_that_may_be_busy_is_not_restarted(pulsard, project):
    configure(pulsard, "app_stall_seconds = 2")
    serve(pulsard, project, "wrapper_app")
    gate = project.folder(pulsard) / "gate"
    project.add_job("writes", "app", f"'until [ -e {gate} ]; do echo > saved; sleep 0.5; done'")
    project.add_job("computes", "app", f"'until [ -e {gate} ]; do :; done'")
    pulsard.start(*ON_CPU, "--tasks-per-gpu", "2", "--until-idle")
    wait_past(pulsard, 6, 2)
    open_gate(pulsard, project)
    assert pulsard.wait() == 0
    assert [len(said(project, job, "began")) for job in ("writes", "computes")] == [1, 1]
    assert re.findall(r"(\w+): its application has shown no progress", pulsard.log()) == ["computes_0"]


def test_no_number_of_hangs_fails_a_task(pulsard, project):
    configure(pulsard, "app_stall_seconds = 0.02")
    serve(pulsard, project, "wrapper_app")
    project.add_job("a", "app", "'echo >> starts; [ $(wc -l < starts) -gt 5 ] || sleep 600'")
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": SUCCESS}
    assert len(said(project, "a", "began")) >= 6


def serve_slow_saver(pulsard, project):
    """It does not heed the order to quit, and has saved its work once the gate is open."""
    folder = project.folder(pulsard)
    script = f"#!/bin/sh\ntouch begun\nuntil [ -e {folder}/gate ]; do sleep 0.1; done\ntouch {folder}/saved\n"
    project.add_version("app", [File("saver", script.encode())])
    project.attach(pulsard, builtin=False)
    project.add_job("a", "app")
    pulsard.start(*ON_CPU)
    wait_for(lambda: running(pulsard) and list(pulsard.state.glob("slots/*/begun")))
    return folder / "saved"


@pytest.mark.parametrize("cause", ["pause", "stop", "kill"])
def test_an_application_has_time_to_save(pulsard, project, cause):
    saved = serve_slow_saver(pulsard, project)
    {"pause": lambda: pulsard.command("pause"), "stop": pulsard.process.terminate, "kill": pulsard.kill}[
        cause
    ]()
    time.sleep(6 if cause == "pause" else 2.5)
    if cause == "stop":
        assert pulsard.process.poll() is None, "a service manager kills whatever the daemon leaves behind"
    open_gate(pulsard, project)
    wait_for(lambda: not processes(pulsard))
    assert saved.exists()


def test_an_application_that_never_quits_is_killed_with_a_warning(pulsard, project):
    configure(pulsard, "app_quit_seconds = 0.2")
    saved = serve_slow_saver(pulsard, project)
    assert pulsard.stop() == 0
    assert not processes(pulsard) and not saved.exists()
    assert "a_0: its application did not leave in time, and was killed; app_quit_seconds" in pulsard.log()


def test_no_work_is_asked_for_when_an_application_leaves_unfinished(pulsard, project):
    """It leaves once by itself, and once because the daemon stops."""
    serve(pulsard, project)
    project.delay_s = 0
    project.add_job("a", "app", "--steps 4 --at 0 leave --gate 0", fpops=1e14)
    project.add_job("spare", "app", fpops=1e14)
    project.per_reply = 1
    pulsard.start(*ON_CPU)
    wait_for(lambda: "before it had finished" in pulsard.log() and running(pulsard))
    assert pulsard.stop() == 0
    assert [job.name for job in project.unsent] == ["spare"]


def test_the_wait_after_a_failed_task_does_not_grow_from_one_contact_to_the_next(pulsard, project):
    configure(pulsard, "retry_seconds = 0.1\nwork_buffer_hours = 0")
    serve(pulsard, project, "wrapper_app")
    project.delay_s, project.per_reply = 0, 1
    for number in range(16):
        project.add_job(f"t{number}", "app", "false")
    pulsard.start(*ON_CPU)
    wait_for(lambda: len(project.reported) == 16)
    assert set(project.outcomes().values()) == {(3, 195)}


def test_a_time_limit_under_two_minutes_becomes_twelve_hours(pulsard, project):
    serve(pulsard, project, flops=1e9)
    project.add_job("sound", "app", "--gate 0", bounds={"rsc_fpops_bound": 120e9})
    project.add_job("mistaken", "app", "--gate 0", bounds={"rsc_fpops_bound": 119e9})
    flags = (*ON_CPU, "--tasks-per-gpu", "2")
    pulsard.start(*flags)
    wait_past(pulsard, 0, 2)
    restart_aged(pulsard, 11 * 3600, *flags)
    wait_for(lambda: pulsard.report() and all(t["elapsed_s"] > 11 * 3600 + 2 for t in running(pulsard)))
    assert [row["task"] for row in pulsard.report()] == ["sound_0"]
    restart_aged(pulsard, 25 * 3600, *flags, "--until-idle")
    assert pulsard.wait() == 0
    assert project.outcomes() == {"sound_0": (3, 197), "mistaken_0": (3, 197)}
    assert "the limit is 43200 s" in pulsard.log()


def test_limits_on_disk_and_memory(pulsard, project):
    configure(pulsard, "app_memory_mb = 100")
    serve(pulsard, project, flops=1e9)
    fill = f"--gate 0 --shell 'truncate -s {shutil.disk_usage(pulsard.folder).total * 2} $TMPDIR/big'"
    project.add_job("disk", "app", fill, bounds={"rsc_disk_bound": 1e6})
    project.add_job("memory", "app", "--gate 0 --eat-mb 120")
    project.add_job("modest", "app", "--steps 30 --eat-mb 20", bounds={"rsc_memory_bound": 1e6})
    report = {row["task"]: row for row in pulsard.run_until_idle(*ON_CPU, "--tasks-per-gpu", "4")}
    assert project.outcomes() == {
        "disk_0": (3, 196),
        "memory_0": (3, 198),
        "modest_0": SUCCESS,
    }
    assert "MB of disk, and the limit is 1.0 MB" in report["disk_0"]["error"]


def test_a_task_that_shares_its_device_is_not_killed_for_overrunning(pulsard, project):
    limit_s = 200
    serve(pulsard, project, flops=1e9)
    for name in "abcd":
        project.add_job(name, "app", "--gate 0", bounds={"rsc_fpops_bound": limit_s * 1e9})
    flags = (*ON_CPU, "--tasks-per-gpu", "4", "--until-idle")
    pulsard.start(*flags)
    wait_past(pulsard, 2, 4)
    restart_aged(pulsard, 1.5 * limit_s, *flags)
    wait_past(pulsard, 1.5 * limit_s + 1, 4)
    open_gate(pulsard, project)
    assert pulsard.wait() == 0
    assert list(project.outcomes().values()) == [SUCCESS] * 4
    assert all(row["sharers"] > 2 and row["elapsed_s"] > limit_s for row in pulsard.report())


def test_a_duty_limit_suspends_and_resumes_the_application(pulsard, project):
    configure(pulsard, "duty_limit = 40\ncheckpoint_seconds = 4")
    serve(pulsard, project)
    project.add_job("a", "app", "--gate 0")
    pulsard.start(*ON_CPU)
    (task,) = wait_for(lambda: running(pulsard))
    (channels,) = pulsard.state.glob("slots/*/boinc_mmap_file")
    for command in (b"<suspend/>", b"<resume/>"):
        wait_for(lambda taken=b"\0" + command: channels.read_bytes().startswith(taken), command)
    assert is_alive(task["pid"])


def test_nothing_that_it_prints_damages_the_report_or_the_state(pulsard, project):
    serve(pulsard, project, "wrapper_app")
    noise = (
        b"</" * 100_000
        + b"]]></stderr_txt></stderr_out></result><b \0\1\x1b[2J\xff\xfe caf\xc3\xa9 & the end\n"
    )
    project.add_job("a", "app", "'cat noise >&2'", [File("noise", noise, ref={"copy_file": True})])
    project.add_job("b", "app", "true")
    project.misbehave("upload", lambda handler, _: project.closing.wait())
    pulsard.start(*ON_CPU)
    wait_for(lambda: len(pulsard.report()) == 2)
    pulsard.kill()
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": SUCCESS, "b_0": SUCCESS}
    log = project.log_of("a_0")
    assert re.search("caf(é|&#233;) & the end", log)
    assert len(log.encode()) < 64 << 10


def test_an_opencl_application_compiles_and_runs_while_confined(pulsard, project):
    serve(pulsard, project, "opencl_app")
    project.add_job("a", "app")
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": SUCCESS}, project.log_of("a_0")
    assert said(project, "a", "answer") == ["144"]
    assert list(project.folder(pulsard).glob(".cache/**/*.so")), "the compiled kernel is kept for the next"
