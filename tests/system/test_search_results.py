"""The candidates are right: against a model of the search, and against the official program's results."""

import model
import numpy as np
import pytest
import samples
from model import Flags
from searching import BACKENDS, LONG, run

# samples, bits, the pulses' height, flags
CASES = {
    "as-arecibo": (1 << 14, 4, 0.5, Flags(400, 1, 3, 1000, True)),
    "eight-bit": (1 << 14, 8, 0.5, Flags(500, 1, 1.5, 200, True)),
    "odd-length-and-box": (10007, 4, 0.5, Flags(250, 1, 2, 101, True)),
    "odd-padded-length": (9003, 8, 0.5, Flags(16000, 1, 1, 64, True)),
    "awkward-padding": (12000, 4, 0.5, Flags(130, 0.9, 2.37, 300, True)),
    "most-padding": (4096, 8, 1, Flags(90.5, 1, 10, 400, True)),
    "not-whitened": (1 << 14, 4, 0.5, Flags()),
    "no-edge": (5000, 8, 0.5, Flags(300, 1, 2, 0)),
    "very-bright": (1 << 15, 8, 40, Flags(400, 0.08, 3, 500, True)),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_the_model(build, tmp_path, case, backend):
    count, bits, amplitude, flags = CASES[case]
    numbers = samples.pulsar_numbers(count, bits, amplitude=amplitude)
    scale = 2.0 if bits == 4 else 20.0
    bank = [*samples.make_bank(5), (20.0, 0.06, -2.5), (55.5, 0.1, 100.0)]
    bands = [*samples.BANDS, (0.0, 0.2), (1999.0, 2500.0), (3000.0, 3001.0), (60.0, 60.0)]
    series = tmp_path / ("a.bin4" if bits == 4 else "a.binary")
    series.write_bytes(samples.series_bytes(numbers, bits, scale=scale))
    (tmp_path / "bank").write_text(samples.table_text(bank))
    (tmp_path / "zap").write_text(samples.table_text(bands))
    files = ["-i", series, "-o", tmp_path / "out", "-t", tmp_path / "bank", "-l", tmp_path / "zap"]
    run(build, files + flags.arguments(), backend)

    if bits == 4 and count % 2:
        numbers[-1] = 0
    expected = model.search(numbers, scale, samples.INTERVAL_US, bank, bands, flags)
    assert len(expected) >= 5
    assert (case == "very-bright") <= any(line.significance == 320 for line in expected)
    samples.assert_same_candidates(expected, samples.read_result(tmp_path / "out"))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("preloaded", ["", "tests/mocks/fast_math.so"])
def test_no_library_changes_the_arithmetic(build, tmp_path, monkeypatch, preloaded, backend):
    """The chance of a significance over 307.7 is a subnormal number, which flush-to-zero would lose."""
    flags = Flags(400, 0.08, 3, 500, True)
    numbers = samples.pulsar_numbers(1 << 14, 8, amplitude=1.2)
    (tmp_path / "a.binary").write_bytes(samples.series_bytes(numbers, 8, scale=20.0))
    (tmp_path / "bank").write_text(samples.table_text([samples.ORBIT]))
    (tmp_path / "zap").write_text("")
    monkeypatch.setenv("LD_PRELOAD", preloaded and str(build / preloaded))
    files = [
        "-i",
        tmp_path / "a.binary",
        "-o",
        tmp_path / "out",
        "-t",
        tmp_path / "bank",
        "-l",
        tmp_path / "zap",
    ]
    run(build, files + flags.arguments(), backend)
    expected = model.search(numbers, 20.0, samples.INTERVAL_US, [samples.ORBIT], [], flags)
    assert any(308 < line.significance < 319 for line in expected)
    samples.assert_same_candidates(expected, samples.read_result(tmp_path / "out"))


@pytest.mark.parametrize("backend", BACKENDS)
def test_of_equal_templates_the_first_is_named(build, tmp_path, backend):
    unit = samples.make_unit(tmp_path, samples=1 << 14)
    unit.bank.write_text(samples.table_text([(1000.0 + i, 0.0, 0.0) for i in range(40)]))
    run(build, [*unit.arguments(tmp_path / "out"), "-A", 1], backend)
    assert [line.period for line in samples.read_result(tmp_path / "out")] == [1000] * 100


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", ["empty bank", "silence", "-A0", "-f0"])
def test_an_empty_list_is_a_success(build, tmp_path, case, backend):
    unit = samples.make_unit(tmp_path, samples=1 << 14)
    if case == "empty bank":
        unit.bank.write_text("")
    if case == "silence":
        unit.series.write_bytes(samples.series_bytes(np.zeros(1 << 14)))
        unit.zap.write_text("")
    run(build, unit.arguments(tmp_path / "out") + [case] * case.startswith("-"), backend)
    assert samples.read_result(tmp_path / "out") == []


@pytest.mark.parametrize("suffix", [".bin4", ".binary"])
def test_a_simulated_pulsar_is_found_only_in_its_orbit(build, tmp_path, suffix):
    unit = samples.make_unit(tmp_path)
    unit.series = tmp_path / f"simulated{suffix}"
    period, radius, phase = samples.ORBIT
    pulsar = ["--frequency", samples.SPIN_HZ, "--period", period, "--radius", radius, "--phase", phase]
    run(build, ["simulate", "-o", unit.series, "--samples", 1 << 17, "--strength", 16, *pulsar], None)
    run(build, unit.arguments(tmp_path / "out"))
    found = samples.read_result(tmp_path / "out")
    samples.assert_pulsar_found(found)

    unit.bank.write_text("1000 0 0\n")
    run(build, unit.arguments(tmp_path / "isolated"))
    assert all(line.significance < 9 for line in samples.read_result(tmp_path / "isolated"))
    assert found[0].significance > 20


@pytest.mark.parametrize("backend", ["cpu", pytest.param("opencl", marks=LONG)])
def test_a_series_too_long_for_floats_to_count(build, tmp_path, backend):
    series, bank = tmp_path / "long.binary", tmp_path / "bank"
    pulsar = ["--frequency", 211.3, "--period", 3000, "--radius", 1.5, "--phase", 2.1, "--strength", 30]
    run(build, ["simulate", "-o", series, "--samples", 17_280_000, "--interval", 62.5, *pulsar], None)
    bank.write_text("3000 1.5 2.1\n")
    run(build, ["-i", series, "-o", tmp_path / "out", "-t", bank], backend)
    best = samples.read_result(tmp_path / "out")[0]
    assert best[:4] == pytest.approx((211.3, 3000, 1.5, 2.1), abs=1e-9)
    assert best.power * best.harmonics**0.5 == pytest.approx(30**2 / 2, rel=0.2)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("name", "templates", "false_alarm"),
    [
        ("first20-A1", 20, 1),
        pytest.param("first200", 200, 0.08, marks=LONG),
        pytest.param("first200-A1", 200, 1, marks=LONG),
    ],
)
@pytest.mark.timeout(1800)
def test_agrees_with_the_official_program(build, real_data, tmp_path, name, templates, false_alarm, backend):
    folder = real_data / "arecibo"
    lines = (folder / "stochastic_full.bank").read_text().splitlines(keepends=True)
    (tmp_path / "bank").write_text("".join(lines[:templates]))
    files = ["-i", *folder.glob("*.bin4"), "-l", *folder.glob("*.zap"), "-t", tmp_path / "bank"]
    run(build, [*files, "-o", tmp_path / "out", "-A", false_alarm, "-P", 3, "-f", 400, "-W"], backend)
    expected = samples.read_result(folder / "expected" / f"{name}.cand")
    samples.assert_same_candidates(expected, samples.read_result(tmp_path / "out"))
