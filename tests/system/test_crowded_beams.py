"""Every pulsar in a beam is listed once: beside bright signals, among many, in red noise, and known ones."""

import json
import subprocess

import numpy as np
import pytest
import searching
from astronomy import INTERVAL, command, search, write_dat
from searching import BACKENDS, read_checkpoint, run, wait_for

TIMES = INTERVAL * np.arange(1 << 15)
DURATION = len(TIMES) * INTERVAL
FAINT = [83.17, 131.9, 203.01, 347.3]
ORBIT = (60, 0.05, 1.3)


def pulses(turns, strength, width=0.1):
    shape = np.exp(-0.5 * (((turns + 0.5) % 1 - 0.5) / (width / 2.3548)) ** 2)
    return (shape - shape.mean()) * strength / np.linalg.norm(shape - shape.mean())


def in_orbit(period, radius, phase):
    own = TIMES
    for _ in range(5):
        own = TIMES + radius * (np.sin(2 * np.pi * own / period + phase) - np.sin(phase))
    return own


def beam(path, bright=0, faint=FAINT):
    noise = np.random.default_rng(1).standard_normal(len(TIMES))
    return write_dat(path, noise + bright + sum(pulses(spin * TIMES, 16, 0.15) for spin in faint))


def rows(build, result, *flags):
    every = json.loads(command(build, "inspect", "--json", result, *flags).stdout)
    return [row for row in every if row["log_false_alarms"] < -3]


def spins(build, result):
    return sorted(row["frequency_hz"] for row in rows(build, result))


def header(result):
    return json.loads(result.read_text().split("% Search:")[1].splitlines()[0])


def write_bank(path, orbits):
    path.write_text("".join("{} {} {}\n".format(*orbit) for orbit in orbits))
    return path


def near_orbits(count):
    return [(ORBIT[0], ORBIT[1] * step / count, ORBIT[2]) for step in range(1, count + 1)]


BRIGHT = {
    "one": ([11.317], lambda: pulses(11.317 * TIMES, 1000, 0.03)),
    "two": ([7.71, 58.3], lambda: pulses(7.71 * TIMES, 300, 0.02) + pulses(58.3 * TIMES, 600)),
    "near": ([23.87, 26.21], lambda: pulses(23.87 * TIMES, 866, 0.03) + pulses(26.21 * TIMES, 786, 0.09)),
    "at a multiple": ([16.935], lambda: pulses(16.935 * TIMES, 300, 0.03)),
    "changing": (
        [36.7],
        lambda: pulses(36.7 * TIMES, 400, 0.04) * (1 - TIMES / 10)
        + pulses(36.7 * TIMES, 400, 0.06) * TIMES / 10,
    ),
    "mains": ([50], lambda: pulses(50 * TIMES + 0.05 * np.sin(TIMES), 500) * (1 + 0.3 * np.cos(TIMES / 2))),
}


@pytest.mark.parametrize("name", BRIGHT)
def test_bright_signals_hide_nothing(build, tmp_path, name):
    bright, make = BRIGHT[name]
    search(build, beam(tmp_path / "a.dat", make()), output=tmp_path / "a.cand")
    assert spins(build, tmp_path / "a.cand") == pytest.approx(sorted(bright + FAINT), abs=0.05)
    assert sorted(header(tmp_path / "a.cand")["removed"]) == pytest.approx(bright, abs=0.05)
    assert command(build, "inspect", tmp_path / "a.cand").stderr == ""


def test_bright_pulsars_in_a_simple_ratio_hide_nothing(build, tmp_path):
    """The best line is the second harmonic of one and half the spin of the other."""
    bright = pulses(6.131 * TIMES, 849, 0.19) + pulses(24.651 * TIMES, 253, 0.13)
    search(build, beam(tmp_path / "a.dat", bright), output=tmp_path / "a.cand")
    assert [spin for spin in spins(build, tmp_path / "a.cand") if spin > 50] == pytest.approx(FAINT, abs=0.05)


def test_a_bright_binary_hides_nothing_even_without_its_template(build, tmp_path):
    series = beam(tmp_path / "a.dat", pulses(241 * in_orbit(*ORBIT), 500, 0.2))
    search(build, series, output=tmp_path / "a.cand")
    found = spins(build, tmp_path / "a.cand")
    assert found.pop(3) == pytest.approx(241, rel=0.006)
    assert found == pytest.approx(FAINT, abs=0.05)


@pytest.mark.parametrize("backend", BACKENDS[1:])
@pytest.mark.parametrize("strength", [0, 300])
def test_back_ends_agree_on_a_crowd(build, tmp_path, backend, strength):
    series = beam(tmp_path / "a.dat", pulses(11.317 * TIMES, strength, 0.03))
    bank = write_bank(tmp_path / "bank", [(60, 1e-3 * step, 0.5) for step in range(6)])
    assert len(search(build, series, "-t", bank, output=tmp_path / "cpu.cand")) > 100
    search(build, series, "-t", bank, backend=backend, output=tmp_path / "gpu.cand")
    command(build, "validate", tmp_path / "cpu.cand", tmp_path / "gpu.cand")


@pytest.mark.parametrize("strength", [0, 300])
def test_parts_of_a_bank_merge_into_the_whole(build, tmp_path, strength):
    series = beam(tmp_path / "a.dat", pulses(41.3 * in_orbit(*ORBIT), strength))
    orbits = [(1000, 0, 0), *near_orbits(9)]
    for name, part in {"first": orbits[:5], "second": orbits[5:], "whole": orbits}.items():
        search(build, series, "-t", write_bank(tmp_path / name, part), output=tmp_path / f"{name}.cand")
    merged, whole = tmp_path / "merged.cand", tmp_path / "whole.cand"
    command(build, "merge", "-o", merged, tmp_path / "first.cand", tmp_path / "second.cand")
    assert spins(build, merged) == pytest.approx(sorted(FAINT + [41.3] * bool(strength)), abs=0.05)
    assert ("the same" in command(build, "validate", merged, whole).stdout) == (strength == 0)
    command(build, "validate", "--strict", merged, whole, code=int(strength > 0))
    whole.write_text(whole.read_text().replace("\n203.0", "\n204.0"))
    command(build, "validate", merged, whole, code=1)


@pytest.mark.parametrize("strength", [0, 300])
def test_an_empty_result_does_not_pass_by_calling_itself_merged(build, tmp_path, strength):
    right, wrong = tmp_path / "right.cand", tmp_path / "wrong.cand"
    search(build, beam(tmp_path / "a.dat", pulses(41.3 * TIMES, strength)), output=right)
    claims = json.dumps(header(right) | {"merged": True, "threshold": 1e6})
    wrong.write_text(f"{right.read_text().split('% Search:')[0]}% Search: {claims}\n\n%DONE%\n")
    command(build, "validate", wrong)
    command(build, "validate", right, wrong, code=1)


def test_a_search_that_is_stopped_in_its_second_pass_gives_the_same_result(build, tmp_path):
    series = beam(tmp_path / "a.dat", pulses(41.3 * in_orbit(*ORBIT), 300))
    flags = ["-t", write_bank(tmp_path / "bank", [(1000, 0, 0), *near_orbits(400)])]
    arguments = ["-i", series, "-o", tmp_path / "out", "-c", tmp_path / "c", *flags]
    with subprocess.Popen(searching.command(build, arguments)) as process:
        wait_for(lambda: read_checkpoint(tmp_path / "c").get("removed"), "the second pass")
        process.terminate()
    assert process.returncode == 8
    assert "starts" not in run(build, arguments).stderr
    assert search(build, series, *flags, output=tmp_path / "out") == search(build, series, *flags)


def test_the_daemon_makes_the_passes_too(build, pulsard, tmp_path):
    series = beam(tmp_path / "a.dat", BRIGHT["two"][1]())
    (tmp_path / "known.par").write_text(f"F0 {FAINT[0]}\n")
    pulsard.command("submit", "--known", tmp_path / "known.par", "--out-dir", tmp_path, series)
    pulsard.run_until_idle("--allow-cpu", "--backend", "cpu")
    assert spins(build, tmp_path / "a.cand") == pytest.approx([7.71, 58.3, *FAINT[1:]], abs=0.05)


def test_a_full_list_is_told_of(build, tmp_path):
    series = beam(tmp_path / "a.dat", BRIGHT["one"][1]())
    search(build, series, "--no-whitening", output=tmp_path / "a.cand")
    assert header(tmp_path / "a.cand")["cut"] > 50
    said = command(build, "inspect", tmp_path / "a.cand", "-o", tmp_path / "report").stderr
    assert "a.cand is full" in said and "pulsars may be missing" in said
    assert "pulsars may be missing" in (tmp_path / "report/index.html").read_text()


def test_a_fast_pulsar_is_not_listed_at_a_fraction_of_its_spin(build, tmp_path):
    """A fifth of the spin reaches three harmonics under the Nyquist frequency, and the spin itself two."""
    turns = 590.3 * TIMES
    three = sum(0.1 * np.cos(2 * np.pi * k * turns) for k in (1, 2, 3))
    search(build, beam(tmp_path / "a.dat", three + pulses(31 * TIMES, 28), []), output=tmp_path / "a.cand")
    assert spins(build, tmp_path / "a.cand") == pytest.approx([31, 590.3], abs=0.05)


@pytest.mark.parametrize("period", [None, 8.51, 20])
def test_slow_pulsars_in_steep_red_noise(build, tmp_path, period):
    random, times = np.random.default_rng(2), 8e-3 * np.arange(1 << 16)
    slope = (0.1 / np.maximum(np.fft.rfftfreq(2 * len(times), 8e-3), 1e-3)) ** 2
    red = np.fft.irfft(np.fft.rfft(random.standard_normal(2 * len(times))) * slope)[: len(times)]
    values = random.standard_normal(len(times)) + red + (pulses(times / period, 20, 0.02) if period else 0)
    inf = write_dat(tmp_path / "a.dat", values).with_suffix(".inf")
    inf.write_text(inf.read_text().replace(str(INTERVAL), "8e-3"))
    assert bool(search(build, tmp_path / "a.dat", output=tmp_path / "a.cand")) == bool(period)
    assert spins(build, tmp_path / "a.cand") == pytest.approx([1 / period] if period else [], abs=1e-3)


def test_very_steep_red_noise_seldom_gives_a_candidate(build, tmp_path):
    """Its slope at either end is what matters. tools/bench-astronomy measures the rate."""
    random, found = np.random.default_rng(3), 0
    slope = (524 / np.maximum(np.arange(len(TIMES) + 1), 1)) ** 2.5
    for _ in range(16):
        red = np.fft.irfft(np.fft.rfft(random.standard_normal(2 * len(TIMES))) * slope)[: len(TIMES)]
        found += bool(search(build, write_dat(tmp_path / "a.dat", red + random.standard_normal(len(TIMES)))))
    assert found <= 2


# The series starts at MJD 59000.12, by when the first has slowed to 83.17 Hz. The others show 131.9 and
# 203.01 Hz at the ends of their orbits' ranges.
KNOWN = """\
PSRJ   J0001+01
F0     86.626 1 1.0D-10
F1     -4.0D-09
PEPOCH 49000.12
C F0 1.0
PSR    B0002+02
P0     0.0075445
BINARY ELL1
PB     0.1
A1     6.8
EPS1   1e-5
@-----
PSRJ   J0003+03
F0     202.0
BINARY BT
PB     0.2
A1     7.0
E      0.6
"""


def test_known_pulsars_are_named_and_zapped(build, tmp_path):
    series, known = beam(tmp_path / "a.dat", pulses(FAINT[0] * TIMES, 500)), tmp_path / "known.par"
    known.write_text(KNOWN)
    search(build, series, output=tmp_path / "all.cand")
    named = {
        round(row["frequency_hz"]): row["known"]
        for row in rows(build, tmp_path / "all.cand", "--known", known)
    }
    assert named == {83: "J0001+01", 132: "B0002+02", 203: "J0003+03", 347: None}
    assert "B0002+02" in command(build, "inspect", tmp_path / "all.cand", "--known", known).stdout
    search(build, series, "--known", known, output=tmp_path / "new.cand")
    assert spins(build, tmp_path / "new.cand") == pytest.approx(FAINT[3:], abs=0.05)


def test_the_earths_motion_widens_a_known_pulsar_only_at_the_telescope(build, tmp_path):
    values = np.random.default_rng(1).standard_normal(1 << 18) + 0.03 * np.cos(
        2 * np.pi * 900.085 * INTERVAL * np.arange(1 << 18)
    )
    series, known = write_dat(tmp_path / "a.dat", values), tmp_path / "known.par"
    known.write_text("F0 900\n")
    assert search(build, series, "--known", known, "-A", 1e-4)[0].frequency == pytest.approx(
        900.085, abs=0.01
    )
    inf = series.with_suffix(".inf")
    inf.write_text(inf.read_text().replace("0=no)  =  1", "0=no)  =  0"))
    assert search(build, series, "--known", known, "-A", 1e-4) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("50 0.1\n", "is it a .par file?"),
        ("PSR a\nF0 1,5\n", "line 2: F0 is not followed by a number"),
        ("PSR a\nF0 5\nF0 6\n", "line 3: F0 comes twice"),
        ("PSR a\nPEPOCH 50000\n", "neither F0 nor P0"),
        ("F0 5\nBINARY BT\nPB 1\n", "needs both A1 and PB"),
        ("F0 5\nPB 1\nA1 1\nE 1.5\n", "its orbit makes no sense"),
    ],
)
def test_a_faulty_par_file_is_refused(build, tmp_path, text, cause):
    (tmp_path / "known.par").write_text(text)
    arguments = ["-i", beam(tmp_path / "a.dat"), "-o", tmp_path / "out", "--known", tmp_path / "known.par"]
    assert cause in run(build, arguments, code=4).stderr


def test_padding_does_not_count_against_a_bank(build, tmp_path):
    bank, values = tmp_path / "bank", np.random.default_rng(1).standard_normal(len(TIMES))
    command(build, "bank", "--duration", 0.6 * DURATION, "--accel", 1, "-o", bank)
    arguments = ["-i", write_dat(tmp_path / "a.dat", values), "-o", tmp_path / "out", "-t", bank]
    assert "would miss most orbits" in run(build, arguments, code=4).stderr
    values[int(0.6 * len(values)) :] = 0
    write_dat(tmp_path / "a.dat", values)
    assert "was made for" not in run(build, arguments).stderr
