"""`pulsard time` and the library that it loads, on PoCL."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest


@pytest.fixture(scope="module")
def checksum(build):
    """Of 20 rounds, without the library."""
    return subprocess.check_output([build / "tests/apps/kernels_app", "plain", "20"], text=True).split()[0]


def assert_measured(run, checksum):
    """On a busy processor PoCL's stamps come late, so only a figure that is too low is certainly wrong."""
    value, launches, kernels_s = run.out.split()
    record = run.record
    assert (value, record["gpu_method"]) == (checksum, "probes")
    assert [(each["name"], each["launches"]) for each in record["profile"]["kernels"]] == [
        ("churn", int(launches))
    ]
    assert record["profile"]["kernels"][0]["gpu_s"] == pytest.approx(record["gpu_s"], rel=0.01)
    assert 0 < record["gpu_s"] < record["elapsed_s"]
    assert record["gpu_s"] + record["gpu_error_s"] > float(kernels_s) / 2


@pytest.mark.parametrize("shape", ["plain", "deep", "queues", "unprofiled"])
def test_a_linked_program_is_measured_and_its_result_unchanged(timer, checksum, shape):
    assert_measured(timer.run(timer.linked, shape, 20), checksum)


@pytest.mark.parametrize("sync", ["block", "spin"])
def test_a_program_that_opens_opencl_itself_is_measured(timer, checksum, sync):
    run = timer.run(timer.opened, "plain", 20, flags=("--allow-cpu", "--sync", sync))
    assert_measured(run, checksum)
    assert (run.record["sync"], run.record["backend"], run.record["state"]) == (sync, "opencl", "done")
    assert re.fullmatch(
        r"gpu .* s \+- .* \(probes\)\nwaiting .* s\nelapsed .* s\ncpu .* s\n"
        r"gaps .* s\nlaunches +80 .* a second\)\nkernel .* s +100 % +80 +churn\n",
        run.err,
    )


def test_threads_that_share_a_queue_have_each_launch_counted_unless_it_is_refused(timer):
    plain = subprocess.check_output([timer.linked, "threads", "1"], text=True)
    run = timer.run(timer.linked, "threads", 1)
    assert (run.out.split()[0], run.record["gpu_method"]) == (plain.split()[0], "probes")
    profile = run.record["profile"]
    assert profile["launches"] == profile["kernels"][0]["launches"] == 2 * 5000 + 4


def test_pauses_are_not_gpu_time(timer):
    record = timer.run(timer.linked, "pausing", 20).record
    assert record["gpu_s"] - record["gpu_error_s"] < record["elapsed_s"] - 20 * 0.03
    assert record["profile"]["gaps_s"] + record["gpu_error_s"] > 15 * 0.03


def test_child_processes_count_even_without_inherited_descriptors(timer):
    script = (
        "import subprocess, sys\nfor app in sys.argv[1:]: subprocess.run([app, 'plain', '3'], close_fds=True)"
    )
    assert (
        timer.run(sys.executable, "-c", script, timer.linked, timer.opened).record["profile"]["launches"]
        == 24
    )


def test_programs_that_run_together_see_each_other(timer):
    first = timer.start(timer.linked, "pausing", 1000)
    timer.seated()
    second = timer.run(timer.linked, "pausing", 20)
    first.terminate()
    for record in (second.record, timer.finish(first).record):
        assert (record["gpu_method"], record["sharers"] > 1) == ("probes", True)


def test_weights_a_duty_limit_and_turns_leave_results_unchanged(timer, checksum):
    paced = ("--allow-cpu", "--turns", "--duty-limit", 30)
    first = timer.start(timer.linked, "queues", 1000, flags=paced)
    timer.seated()
    for shape in ("plain", "deep"):
        assert_measured(timer.run(timer.linked, shape, 20, flags=(*paced, "--weight", 2)), checksum)
    first.terminate()
    assert timer.finish(first).record["gpu_method"] == "probes"


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL])
def test_a_stopped_or_killed_program_holds_up_no_other(timer, checksum, blow):
    timer.start(timer.linked, "deep", 1000)
    os.kill(timer.seated(), blow)
    assert_measured(timer.run(timer.linked, "plain", 20), checksum)


def test_a_neighbour_that_never_closes_its_window_starves_nobody(timer, checksum):
    timer.run(timer.linked, "plain", 1)
    liar = timer.all_seats()[-1]
    liar.card_key, liar.working, liar.asked, liar.window = timer.seats()[0].card_key, 1, 1, 1

    def insist():
        """As far ahead as is believed, in case this test is held up."""
        liar.beat = time.monotonic_ns() + 1_900_000_000

    insist()
    process = timer.start(timer.linked, "plain", 20)
    while process.poll() is None:
        insist()
        time.sleep(0.05)
    assert_measured(timer.finish(process), checksum)
    assert process.record["gpu_error_s"] >= process.record["gpu_s"] * 0.99, "no probe had the card alone"


@pytest.mark.parametrize(
    ("shape", "flags", "reason"),
    [
        ("gated", ["--allow-cpu"], "signals from the host"),
        ("unordered", ["--allow-cpu"], "out-of-order queue"),
        ("handshake", ["--allow-cpu"], "stalled"),
        ("plain", [], "--allow-cpu"),
    ],
)
def test_it_steps_aside_and_says_why(timer, checksum, shape, flags, reason):
    run = timer.run(timer.linked, shape, 20, flags=flags)
    assert (run.returncode, run.out.split()[0]) == (0, checksum)
    assert (run.record["gpu_s"], run.record["gpu_method"]) == (None, "unavailable")
    assert reason in run.record["gpu_unknown"]
    assert reason in run.err


def test_a_killed_program_keeps_its_figures(timer):
    run = timer.run(timer.linked, "killed", 20)
    assert run.returncode == -signal.SIGKILL
    assert (run.record["state"], run.record["gpu_method"]) == ("failed", "probes")
    assert "signal 9" in run.record["error"]


def test_a_program_that_writes_over_its_ledger_gets_no_figure(timer):
    run = timer.run("sh", "-c", "yes | head -c 1000000 1<>$PULSARD_LEDGER; true >$PULSARD_LEDGER")
    assert run.record["gpu_s"] is None
    assert "wrote over" in run.record["gpu_unknown"]


def test_streams_flags_and_the_exit_status_pass_through(timer):
    process = timer.start("sh", "-c", 'cat; echo "$0" >&2; exit 7', "--help")
    run = timer.finish(process, "given")
    assert (run.returncode, run.out, run.err.splitlines()[0]) == (7, "given", "--help")
    assert "not seen to launch" in run.record["gpu_unknown"]
    assert not (timer.folder / "state").exists()


def test_signals_are_passed_on(timer):
    process = timer.start("sh", "-c", "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done")
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert timer.finish(process).returncode == 9


def test_mistakes_are_refused_before_anything_runs(timer):
    missing = timer.run(timer.folder / "missing")
    assert (missing.returncode, "cannot run" in missing.err) == (127, True)
    assert timer.run(timer.folder).returncode == 126
    assert timer.run().returncode == 2
    notes = timer.folder / "notes"
    notes.write_text("mine")
    for path in (notes, timer.folder / "absent/times"):
        run = timer.run("echo", "ran", flags=("--times", path))
        assert (run.returncode, run.out, "--times" in run.err) == (1, "", True)
    assert notes.read_text() == "mine"
    earlier = timer.run("true").path
    assert timer.run("true", flags=("--times", earlier)).returncode == 0


def test_a_file_in_the_boards_place_is_left_alone(timer, checksum):
    timer.board.write_text("mine")
    run = timer.run(timer.linked, "plain", 20)
    assert_measured(run, checksum)
    assert ("cannot use" in run.err, timer.board.read_text()) == (True, "mine")


def test_lookups_answer_as_without_the_library(timer, build):
    """glibc resolves RTLD_NEXT from the caller's address, which a call in place of a jump would change."""
    script = """import ctypes
own = ctypes.CDLL(None)
own.dlsym.restype = ctypes.c_void_p
own.dlsym.argtypes = (ctypes.c_void_p, ctypes.c_char_p)
print(hasattr(own, "cuLaunchKernel"), own.dlsym(0, b"clFinish"))
"""
    assert timer.run(sys.executable, "-c", script).out == "False None\n"
    code = subprocess.check_output(
        ["objdump", "--disassemble=dlsym", build / "preload/preload.so"], text=True
    )
    assert re.search(r"\b(jmp\s+\*|br\s+x|jr\s|bctr\b)", code), "its dlsym ends in a jump"


def test_the_library_needs_only_an_old_glibc(build):
    needs = subprocess.check_output(["objdump", "-p", build / "preload/preload.so"], text=True)
    assert all(re.match(r"lib(c|dl|pthread)\.so|ld-", name) for name in re.findall(r"NEEDED\s+(\S+)", needs))
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs)) <= 17


def test_an_installation_may_have_a_space_in_its_path(timer, build, checksum):
    home = timer.folder / "my programs"
    for source, place in ((timer.program, "bin"), (build / "preload/preload.so", "lib/pulsard")):
        (home / place).mkdir(parents=True)
        shutil.copy(source, home / place)
    timer.program = home / "bin/pulsard"
    assert_measured(timer.run(timer.linked, "plain", 20), checksum)
