"""The half-precision screen must leave the result as it is, and `bench` must need no data."""

import json
import os
import subprocess

import numpy as np
import pytest
import samples
from mocks import Card, Machine


def search(build, unit, folder, fft, env=None):
    out, trace = folder / f"{fft}.cand", folder / f"{fft}.json"
    flags = ["-P", "2", "-A", "1", "--backend", "opencl", "--fft", fft, "--trace", trace]
    flags += ["--cache-dir", os.devnull]  # to fill a cache, PoCL would compile each kernel a second time
    subprocess.run([build / "pulsard-search", *unit.arguments(out), *flags], env=env, check=True)
    return samples.read_result(out), trace.read_text()


# No pulsar, one that the screen may still vouch for, and one far too bright for it.
@pytest.mark.parametrize("amplitude", [0, 0.08, 3])
def test_the_screen_changes_no_candidate(build, tmp_path, amplitude):
    unit = samples.make_unit(tmp_path, samples=1 << 19, amplitude=amplitude)
    # Near-ties: orbits so close to the pulsar's that their sums differ by less than the screen can tell,
    # and some that are the very same.
    period, radius, phase = samples.ORBIT
    near = [(period, radius, phase + nudge) for nudge in np.linspace(0, 2e-4, 8).tolist()]
    unit.bank.write_text(samples.table_text(samples.make_bank(14)[2:] + near + near[:2]))

    exact, _ = search(build, unit, tmp_path, "fused")
    screened, trace = search(build, unit, tmp_path, "screened")
    assert '"screen"' in trace, "no batch was screened"
    assert '"zoom"' in trace, "the filter bank was given up"
    assert len(exact) == 100
    assert screened == exact


# The fault harms only the templates of a round from the 17th on.
@pytest.mark.parametrize("fault", ["", "KERNEL(byte_examine|suspect % (2 * PAIR_LIMIT)|suspect % 16"])
def test_a_large_card_tries_a_whole_round_of_32_before_it_screens(build, tmp_path, fault):
    unit = samples.make_unit(tmp_path, samples=1 << 19, templates=20, amplitude=0.08)
    machine = Machine(build, tmp_path, [Card(cuda=False, faults={"miscompile": fault})], cuda=None)
    exact, _ = search(build, unit, tmp_path, "fused", machine.env)
    screened, trace = search(build, unit, tmp_path, "screened", machine.env)
    assert ('"zoom"' in trace) == (not fault)
    assert len(exact) == 100
    assert screened == exact


def test_bench_sets_our_transform_beside_the_library(build):
    command = [build / "pulsard", "bench", "--backend", "opencl", "--seconds", "0.01", "--json"]
    command += ["--padding", "4"]
    (device,) = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    (length,) = device["lengths"]
    assert length["padded"] == 4 * length["samples"]
    library, fused = length["paths"]
    assert (library["fft"], fused["fft"], length["problems"]) == ("VkFFT", "fused", [])
    assert fused["agreeing_of_100"] >= 98
    assert {"resample", "columns", "rows", "suspect"} <= fused["stages_us"].keys()
    assert min(fused["block"]["template_us"], fused["spin"]["template_us"], fused["copy_gb_per_s"]) > 0
