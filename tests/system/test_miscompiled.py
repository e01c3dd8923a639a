"""The real search on a driver whose compiler gets one kernel wrong, or that runs out of memory."""

import json
import os
import subprocess

import pytest
from mocks import Card, Machine, cuda_build
from samples import assert_same_candidates, make_unit, read_result
from worker import Worker

# Padded to 2^20, as in the known-answer search; to 3 * 2^19, which has a `columns` of its own; and to a
# length that only the library takes.
USUAL, OTHER, ODD = "4", "6", "1.25"


def variant(screen, a, b):
    return f"#define SCREEN {screen};#define VARIANT_A {a};#define VARIANT_B {b};"


MIRROR = "THREAD != 1 ? -1.0f : 1.0f|THREAD != 1 ? 1.0f : 1.0f"
# The padding, --fft, what the compiler does (see tests/mocks/opencl.c), and the path that is left.
FAULTS = {
    "one_shape": (OTHER, "fused", f"{variant(0, 16, 3)}|{MIRROR}", "VkFFT"),
    "filter_bank": (USUAL, "screened", "KERNEL(halve|= SERIES_SCALE|= 1.006f * SERIES_SCALE", "screened"),
    "both_screens": (OTHER, "screened", "#define SCREEN 1;|typedef uint32_t real;|", "fused"),
    "whitening": (OTHER, "fused", f"{variant(0, 16, 3)}|done < chunks|done < min(chunks, 2u)", "VkFFT"),
    "lost_sums": (USUAL, "fused", f"{variant(0, 0, 0)}|flags &= 0xffffu;|; else flags &= 0xffffu;", "VkFFT"),
    "no_build": (USUAL, "fused", f"{variant(0, 16, 2)}|uint32_t chunk =|uint32_t =", "VkFFT"),
    "known_answer": (
        USUAL,
        "fused",
        "KERNEL(pad|bin >= args.fundamentals|bin >= args.fundamentals - (args.first_bin > 1) * 9000",
        "VkFFT",
    ),
}


@pytest.fixture(scope="module")
def unit(tmp_path_factory):
    return make_unit(tmp_path_factory.mktemp("unit"), samples=1 << 18, templates=2, amplitude=0.1)


def search(build, machine, unit, padding, *flags):
    """Without our cache, which knows a program by its text before the driver alters it. To fill that cache,
    PoCL would also compile each kernel a second time."""
    folder = machine.folder
    command = [build / "pulsard-search", *unit.arguments(folder / "out"), "-P", padding, *flags]
    command += ["--cache-dir", os.devnull, "--times", folder / "times"]
    return subprocess.run(command, env=machine.env, stderr=subprocess.PIPE, text=True, check=False)


def miscompiling(build, folder, fault):
    return Machine(build, folder, [Card(cuda=False, faults={"miscompile": fault})], cuda=None)


@pytest.mark.timeout(900)  # with an empty cache, PoCL takes minutes to compile the screen
@pytest.mark.parametrize("name", FAULTS)
def test_a_miscompiled_path_gives_way_to_the_next(build, tmp_path, unit, name):
    padding, fft, fault, left = FAULTS[name]
    expected = tmp_path / "expected"
    command = [build / "pulsard-search", *unit.arguments(expected), "-P", padding, "--backend", "cpu"]
    subprocess.run(command, check=True)
    machine = miscompiling(build, tmp_path, fault)
    done = search(build, machine, unit, padding, "--backend", "opencl", "--fft", fft)
    assert (0, "miscompiled") in machine.events()
    assert done.returncode == 0, done.stderr
    assert_same_candidates(read_result(expected), read_result(machine.folder / "out"))
    assert json.loads((machine.folder / "times").read_text())["fft"] == left
    assert done.stderr.count("which is slower") == 1
    assert ("rms error" in done.stderr) == (name == "filter_bank")  # whose every bin is nearly right


@pytest.mark.parametrize(
    "fault", ["power[k] = k ?|power[k] = !k ?", "(*falling).y = -(*falling).y;|"], ids=["search", "whitening"]
)
def test_a_miscompiled_library_path_gives_no_result(build, tmp_path, unit, fault):
    machine = miscompiling(build, tmp_path, f"KERNEL(plain_power|{fault}")
    done = search(build, machine, unit, ODD, "--backend", "opencl", "--fft", "fused")
    assert "a padded length of 327680 gave wrong numbers" in done.stderr
    assert done.returncode != 0
    assert not (machine.folder / "out").exists()


# Two buffers serve the batches, and three more come before VkFFT's own.
@pytest.mark.parametrize("fault", ["-6 after 2", "-5 after 2", "-4 after 5", "-6 after 5"])
def test_lack_of_memory_on_opencl_is_no_fault_of_the_device(build, tmp_path, fault):
    machine = Machine(build, tmp_path, [Card(cuda=False, faults={"clCreateBuffer": fault})], cuda=None)
    refusal = refusal_of(build, machine, "opencl")
    assert refusal["no_memory"]
    assert ("planning the transform" in refusal["reason"]) == fault.endswith("5")


@pytest.mark.parametrize("megabytes", [40, 400])
def test_an_internal_error_of_cufft_is_lack_of_memory_only_on_a_full_card(build, tmp_path, megabytes):
    capability = cuda_build(build).newest_capability
    machine = Machine(build, tmp_path, [Card(capability=capability, memory_bytes=megabytes << 20)])
    machine.faults = {"cufftPlan1d": "5"}
    machine.save()
    assert refusal_of(build, machine, "cuda")["no_memory"] == (megabytes == 40)


def refusal_of(build, machine, backend):
    with Worker(
        build, "--fft", "library", backend=backend, device=machine.cards[0].uuid, env=machine.env
    ) as worker:
        return worker.expect("refused")


def test_a_driver_that_pins_no_more_memory_still_gives_the_result(build, tmp_path, unit):
    capability = cuda_build(build).newest_capability
    # Four buffers serve the batches.
    card = Card(capability=capability, faults={"cuMemAllocHost": "2 after 4"})
    machine, results = Machine(build, tmp_path, [card]), []
    for backend in ("cuda", "cpu"):
        done = search(build, machine, unit, USUAL, "--backend", backend)
        assert done.returncode == 0, done.stderr
        results.append(read_result(machine.folder / "out"))
        (machine.folder / "out").unlink()
    assert_same_candidates(*results)
    assert (0, "fault") in machine.events()
