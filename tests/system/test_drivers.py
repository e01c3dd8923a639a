"""Real OpenCL drivers other than PoCL, against the cpu back end. Each runs only if the environment names it:

PULSARD_TEST_RUSTICL=1      Mesa's rusticl as the system has it, on llvmpipe
PULSARD_TEST_INTEL=PREFIX   Intel's CPU runtime, in a conda-forge prefix with intel-opencl-rt
"""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import samples
import searching

# Padded to 2^20 and whitened, with columns of radix 16; and to 2^22, the least with radix 32.
SEARCHES = {
    "short": (1 << 19, ["-W", "-P", "2"]),
    "long": (1 << 21, ["-P", "2"]),
}


def rusticl(folder):
    if os.environ.get("PULSARD_TEST_RUSTICL") != "1":
        pytest.skip("set PULSARD_TEST_RUSTICL=1 to try Mesa's rusticl")
    vendors = folder / "vendors"
    vendors.mkdir()
    shutil.copy("/etc/OpenCL/vendors/rusticl.icd", vendors)
    return {"OCL_ICD_VENDORS": f"{vendors}/", "RUSTICL_ENABLE": "llvmpipe"}


def intel(folder):
    if not os.environ.get("PULSARD_TEST_INTEL"):
        pytest.skip("set PULSARD_TEST_INTEL to a prefix with intel-opencl-rt to try Intel's CPU runtime")
    prefix = Path(os.environ["PULSARD_TEST_INTEL"]).resolve()
    return {"OCL_ICD_VENDORS": f"{prefix}/etc/OpenCL/vendors/", "LD_LIBRARY_PATH": f"{prefix}/lib"}


@pytest.fixture(scope="module", params=[rusticl, intel])
def environment(request, tmp_path_factory):
    """Only that driver is in view. Its caches and ours start empty, and last for all of its tests."""
    folder = tmp_path_factory.mktemp(request.param.__name__)
    return os.environ | request.param(folder) | {"XDG_CACHE_HOME": str(folder / "cache")}


@pytest.fixture(scope="module")
def reference(build, tmp_path_factory):
    """Gives a length's flags, and the cpu back end's candidates for them."""

    @functools.cache
    def search(length):
        count, flags = SEARCHES[length]
        folder = tmp_path_factory.mktemp(length)
        # The short search's pulsar is faint enough for the screen to vouch for its template.
        unit = samples.make_unit(folder, samples=count, templates=3, amplitude=0.08)
        flags = ["-i", unit.series, "-t", unit.bank, "-l", unit.zap, "-f", "400", "-A", "1", *flags]
        searching.run(build, [*flags, "-o", folder / "out"])
        return flags, samples.read_result(folder / "out")

    return search


# Compiling takes most of the time, so the cases are few. A screened search also runs the fused path, to
# whiten and to confirm.
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "length, fft, method",
    [
        ("short", "screened", "screened"),
        ("short", "library", "VkFFT"),
        ("long", "fused", "fused"),
    ],
)
def test_candidates_are_those_of_the_cpu_back_end(
    build, environment, reference, tmp_path, length, fft, method
):
    flags, expected = reference(length)
    out, times, trace = (tmp_path / name for name in ("out", "times", "trace"))
    flags = [*flags, "-o", out, "--fft", fft, "--times", times, "--trace", trace]
    done = subprocess.run(
        searching.command(build, flags, "opencl"), env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

    record = json.loads(times.read_text())
    assert (record["backend"], record["fft"]) == ("opencl", method), done.stderr
    assert ('"zoom"' in trace.read_text()) == (fft == "screened")
    got = samples.read_result(out)
    assert len(got) == len(expected) == 100
    samples.assert_pulsar_found(got)
    samples.assert_same_candidates(expected, got)
