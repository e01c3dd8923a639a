"""The daemon and the real search, on mock drivers that fail in the middle of a task."""

import os
import signal
import subprocess
import time

import mocks
import pytest
from daemon import ON_CPU, wait_for
from mocks import Card, Machine, Sleeper, cuda_build
from samples import assert_same_candidates, make_unit, read_result
from worker import Worker

TEMPLATES = 12
SETTINGS = "fft = fused\ncheckpoint_seconds = 0.01\n"


@pytest.fixture(scope="module")
def unit(build, tmp_path_factory):
    """Padded to 2^20, as the known-answer search is, so that PoCL has no other kernels to compile."""
    folder = tmp_path_factory.mktemp("unit")
    made = make_unit(folder, samples=1 << 19, templates=TEMPLATES, amplitude=0.1)
    made.words = [*made.flags, "-P", "2"]
    made.command = [build / "pulsard-search", "-i", made.series, *made.words]
    subprocess.run([*made.command, "-o", folder / "expected", "--backend", "cpu"], check=True)
    made.expected = read_result(folder / "expected")
    return made


@pytest.fixture
def machine(build, pulsard):
    card = Card(capability=cuda_build(build).newest_capability)
    made = Machine(build, pulsard.folder, [card])
    pulsard.env |= made.env
    return made


def set_faults(machine, faults):
    machine.cards[0].faults = faults
    machine.save()


def start(pulsard, unit, *flags, settings=""):
    pulsard.configure(SETTINGS + settings)
    pulsard.command("submit", *unit.words, "--out-dir", pulsard.folder, unit.series)
    pulsard.start(*flags)


def fraction(pulsard):
    return max((task["fraction"] for task in pulsard.status()["tasks"]), default=0)


def start_slowly(pulsard, unit, settings=""):
    """Returns the worker's pid once there is a checkpoint. The duty limit leaves time for a fault."""
    pulsard.command("set", "duty_limit", "30")
    start(pulsard, unit, settings=settings)
    wait_for(lambda: list(pulsard.state.glob("checkpoints/[0-9]")), "a checkpoint", timeout=600)
    (worker,) = pulsard.workers()
    return worker


def outcome(pulsard, unit):
    """Returns the record, having checked the result."""
    pulsard.command("set", "duty_limit", "100")
    wait_for(lambda: any(end in pulsard.log() for end in (": done", ": failed")), "the task", timeout=600)
    (record,) = wait_for(pulsard.report, "its record")
    assert record["state"] == "done"
    (result,) = pulsard.folder.glob("*.cand")
    assert_same_candidates(unit.expected, read_result(result))
    return record


def cuda_refusal(pulsard):
    return pulsard.json("devices")["devices"][0]["backends"][0]["refusal"]


def test_error_222_costs_no_task_and_names_both_drivers(pulsard, machine, unit):
    set_faults(machine, mocks.CUDA_PTX_TOO_NEW)
    start(pulsard, unit)
    assert outcome(pulsard, unit)["backend"] == "opencl"
    assert pulsard.status()["devices"][0]["backend"] == "opencl"
    assert "supports CUDA 13.9, and this build's PTX needs" in cuda_refusal(pulsard)


def test_a_hang_that_spins_goes_on_from_its_checkpoint_on_opencl(pulsard, machine, unit):
    worker = start_slowly(pulsard, unit)
    set_faults(machine, {"cuLaunchKernel": "hang busily"})
    wait_for(lambda: (0, "fault") in machine.events(), "the hang")
    pulsard.command("set", "stall_seconds", "0.5")
    wait_for(lambda: worker not in pulsard.workers(), "the worker to go")
    pulsard.command("set", "stall_seconds", "600")
    assert fraction(pulsard) > 0
    assert outcome(pulsard, unit)["backend"] == "opencl"
    assert "no task made progress" in cuda_refusal(pulsard)


def test_a_search_on_its_own_gives_up_a_card_that_hangs(machine, unit):
    bank, checkpoint = machine.folder / "long", machine.folder / "c"
    bank.write_text(unit.bank.read_text() * 200)
    command = [*unit.command, "-o", machine.folder / "out", "-t", bank, "--backend", "cuda", "--fft", "fused"]
    command += ["-c", checkpoint, "--checkpoint-seconds", "0", "--stall-seconds", "1"]
    with subprocess.Popen(command, env=machine.env, stderr=subprocess.PIPE, text=True) as search:
        wait_for(checkpoint.exists, "a checkpoint", timeout=600)
        set_faults(machine, mocks.CUDA_HANG)
        assert "no progress for 1 s" in search.communicate()[1]
    assert search.returncode == 1001 % 256
    assert checkpoint.exists()


def test_a_search_on_its_own_ends_if_the_card_hangs_at_the_start(machine, unit):
    set_faults(machine, mocks.CUDA_HANG)
    command = [*unit.command, "-o", machine.folder / "out", "--startup-seconds", "1"]
    search = subprocess.run(command, env=machine.env, capture_output=True, text=True, timeout=60, check=False)
    assert "opening the device has not ended in 1 s" in search.stderr
    assert search.returncode == 1001 % 256


def test_a_context_lost_in_a_sleep_stays_on_cuda(build, pulsard, machine, unit):
    sleeper, began = Sleeper(build, pulsard), time.monotonic()
    worker = start_slowly(pulsard, unit)
    sleeper.sleep()
    set_faults(machine, {"cuLaunchKernel": f"719 in {worker}"})
    record = outcome(pulsard, unit)
    assert machine.contexts() == [(0, "cuda"), (0, "cuda")]
    assert record["gpu_s"] <= record["elapsed_s"] < time.monotonic() - began


def test_memory_that_runs_out_in_a_batch_ends_the_worker_but_blames_no_back_end(pulsard, machine, unit):
    worker = start_slowly(pulsard, unit)
    set_faults(machine, {"cuLaunchKernel": f"2 in {worker}"})
    wait_for(lambda: worker not in pulsard.workers(), "the worker to go")
    assert "the worker will be tried again" in pulsard.log()
    assert not cuda_refusal(pulsard)
    assert fraction(pulsard) > 0


def test_ten_sleeps_use_no_retry(build, pulsard, unit):
    """Each costs a worker its life before it has made progress, which a task may otherwise do five times."""
    sleeper, began = Sleeper(build, pulsard), time.monotonic()
    pulsard.command("set", "duty_limit", "1")
    pulsard.command("set", "checkpoint_seconds", "3600")
    start(pulsard, unit, *ON_CPU)
    for count in range(1, 11):
        wait_for(lambda count=count: pulsard.log().count(" is ready") == count, "a worker")
        wait_for(lambda: pulsard.status()["counts"]["running"], "the task")
        sleeper.sleep()
        os.kill(pulsard.workers()[0], signal.SIGKILL)
    record = outcome(pulsard, unit)
    assert record["gpu_s"] <= record["elapsed_s"] < time.monotonic() - began


def test_a_card_that_vanishes_takes_its_task_up_again(pulsard, machine, unit):
    start_slowly(pulsard, unit, "probe_seconds = 0.5\n")
    machine.cards[0].present = False
    machine.save()
    wait_for(lambda: "has gone away" in pulsard.log(), "the probe")
    assert fraction(pulsard) > 0
    machine.cards[0].present = True
    machine.save()
    assert outcome(pulsard, unit)["backend"] == "cuda"


def test_wrong_numbers_after_the_self_test_leave_no_result_and_no_checkpoint(build, pulsard, machine, unit):
    folder, args = pulsard.folder, ["-i", unit.series, *unit.words]
    (folder / "long").write_text(unit.bank.read_text() * 100)
    with Worker(
        build, "--fft", "fused", backend="cuda", device=machine.cards[0].uuid, env=machine.env
    ) as worker:
        worker.expect("ready")
        worker.send("configure", checkpoint_s=0.01)
        worker.prepare("long", folder, [*args, "-t", "long", "-o", "long.cand"])
        worker.expect("prepared")
        set_faults(machine, mocks.CUDA_WRONG_NUMBERS)
        worker.run("long")
        worker.expect("progress", lambda message: message["checkpointed"])
        worker.prepare("short", folder, [*args, "-o", "short.cand"])
        worker.run("short")
        assert "miscomputes" in worker.expect("failed")["reason"]
        ends = [worker.expect("ended") for _ in range(2)]
    assert {(end["outcome"], end["fraction"], end["exit_code"]) for end in ends} == {("stopped", 0, 0)}
    assert [*folder.glob("*.cand"), *folder.glob("*.checkpoint*")] == []


def test_a_tainted_checkpoint_is_not_the_next_cards_fault(build, pulsard, machine, unit):
    folder, args = pulsard.folder, ["-i", unit.series, *unit.words, "-o", "a.cand"]
    with Worker(
        build, "--fft", "fused", backend="cuda", device=machine.cards[0].uuid, env=machine.env
    ) as worker:
        worker.expect("ready")
        worker.send("configure", checkpoint_s=0.01, duty=0.5)
        worker.prepare("a", folder, args)
        worker.expect("prepared")
        set_faults(machine, mocks.CUDA_WRONG_NUMBERS)
        worker.run("a")
        # The first orbit has no radius for the mock to get wrong.
        worker.expect("progress", lambda message: message["fraction"] >= 2 / TEMPLATES)
        worker.send("stop", id="a")
        worker.expect("ended", outcome="stopped")
    set_faults(machine, {})
    command = [build / "pulsard-search", *args, "-c", "a.checkpoint", "--backend", "cuda", "--fft", "fused"]
    done = subprocess.run(command, cwd=folder, env=machine.env, stderr=subprocess.PIPE, text=True, check=True)
    assert "its checkpoint holds a wrong candidate" in done.stderr
    assert_same_candidates(unit.expected, read_result(folder / "a.cand"))


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_spinning_gives_the_same_result(machine, unit, backend):
    output = machine.folder / "out"
    flags = ["-o", output, "--backend", backend, "--fft", "fused", "--sync", "spin"]
    subprocess.run([*unit.command, *flags], env=machine.env, check=True)
    assert_same_candidates(unit.expected, read_result(output))
