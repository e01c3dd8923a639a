"""The parts of bench-astronomy that make beams with known contents, and count what the search lists.

The pulsars are made here, without `simulate`, and have no harmonics above the Nyquist frequency.
"""

import json
import math
import re
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Random = np.random.Generator
Row = dict[str, float]
Orbit = tuple[float, float, float]
ISOLATED = (1000.0, 0.0, 0.0)
START_MJD = 60000.25


@dataclass
class Bench:
    build: Path
    folder: Path
    backend: str
    scale: float
    seed: int
    baseline: Path | None

    def command(self, *words: object) -> str:
        program = str(self.build / "pulsard-search")
        done = subprocess.run([program, *map(str, words)], check=False, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        return done.stdout

    def search(self, series: list[Path], *flags: object) -> list[list[list[float]]]:
        """Each series' candidates. The series are removed."""
        pairs = [word for path in series for word in ("-i", path, "-o", path.with_suffix(".cand"))]
        self.command(*pairs, "--backend", self.backend, *flags)
        results = []
        for path in series:
            lines = path.with_suffix(".cand").read_text().splitlines()
            results.append([list(map(float, line.split())) for line in lines if line and line[0] != "%"])
            path.with_suffix(".cand").unlink()
            path.unlink()
        return results

    def random(self, *keys: int) -> Random:
        return np.random.default_rng([self.seed, *keys])

    def count(self, usual: int) -> int:
        return max(round(usual * self.scale), 1)


def share(hits: int, count: int) -> str:
    deviation = math.sqrt(hits * (1 - hits / count))
    return f"{hits} of {count}: {100 * hits / count:.1f} ± {100 * deviation / count:.1f} %"


def write_series(path: Path, values: Floats, interval: float) -> Path:
    values.astype("<f4").tofile(path)
    path.with_suffix(".inf").write_text(
        f"Number of bins = {len(values)}\nWidth of each time series bin = {interval}\n"
        f"Epoch of observation (MJD) = {START_MJD}\nBarycentered? = 1\n"
        "J2000 Right Ascension = 17:48:04.8\nJ2000 Declination = -24:46:45.0\n"
    )
    return path


def write_noise(
    path: Path, samples: int, interval: float, knee_hz: float, slope: float, random: Random
) -> Path:
    """Under the knee, the power rises as this power of the period. The ends do not meet."""
    noise = random.standard_normal(samples)
    if knee_hz:
        length = 2 << (samples - 1).bit_length()
        frequencies = np.maximum(np.fft.rfftfreq(length, interval), 0.5 / (samples * interval))
        spectrum = np.fft.rfft(random.standard_normal(length)) * (knee_hz / frequencies) ** (slope / 2)
        noise += np.fft.irfft(spectrum)[:samples]
    return write_series(path, 1e4 + 100 * noise, interval)


def pulse_train(turns: Floats, width: float) -> Floats:
    harmonics = np.arange(1, min(0.5 / float(np.diff(turns).max()), 2 / width))
    spectrum = np.exp(-2 * (math.pi * harmonics * width / 2.3548) ** 2)
    profile = np.fft.irfft(np.concatenate([[0], spectrum]), 1 << 14)
    train: Floats = np.interp(turns % 1, np.arange(1 << 14) / (1 << 14), profile, period=1)
    return train


def inspect_series(bench: Bench, series: Path, search: list[object], inspect: list[object]) -> list[Row]:
    result = series.with_suffix(".cand")
    result.unlink(missing_ok=True)
    bench.command("-i", series, "-o", result, "--backend", bench.backend, *search)
    rows: list[Row] = json.loads(bench.command("inspect", "--json", result, *inspect))
    return rows


def pulsar(turns: Floats, width: float, strength: float) -> Floats:
    """Gaussian pulses, of a width in turns, and a signal-to-noise ratio against a deviation of 1."""
    pulses = pulse_train(turns, width)
    return pulses * float(strength / np.linalg.norm(pulses))


def own_times(times: Floats, orbit: Orbit) -> Floats:
    period, radius, phase = orbit
    own = times
    for _ in range(3 if radius else 0):
        own = times + radius * (np.sin(2 * math.pi * own / period + phase) - math.sin(phase))
    return own


def log_uniform(random: Random, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def false_alarms(bench: Bench) -> None:
    """The share of files of pure noise that have a candidate, with no flag."""
    for case, (samples, interval, knee_hz, slope) in enumerate(
        [
            (65521, 250e-6, 0, 0),
            (65521, 4e-3, 0, 0),
            (65521, 250e-6, 5, 2),
            (65521, 4e-3, 1, 1),
            (65521, 4e-3, 0.1, 3),
            (65521, 4e-3, 3, 3.5),
            (65521, 4e-3, 1, 5),
        ]
    ):
        hits, count = 0, bench.count(300)
        for first in range(0, count, 100):
            series = [
                write_noise(
                    bench.folder / f"{n}.dat", samples, interval, knee_hz, slope, bench.random(case, n)
                )
                for n in range(first, min(first + 100, count))
            ]
            hits += sum(bool(result) for result in bench.search(series))
        print(f"{interval * 1e6:g} µs, slope {slope} under {knee_hz} Hz: {share(hits, count)}", flush=True)


def ghosts(bench: Bench) -> None:
    """The share of single pulsars for which `inspect` lists a second signal with a log FA under -3."""
    count, haunted, misplaced = bench.count(200), 0, 0
    for n in range(count):
        random = bench.random(n)
        spin, width, strength = (
            log_uniform(random, *ends) for ends in [(0.05, 900), (0.02, 0.3), (10, 1000)]
        )
        interval = 4e-3 if spin < 2 else 256e-6
        times = interval * np.arange(1 << 16)
        values = random.standard_normal(len(times)) + pulsar(spin * times + random.random(), width, strength)
        rows = inspect_series(bench, write_series(bench.folder / "one.dat", values, interval), [], [])
        ghost = any(row["log_false_alarms"] < -3 for row in rows[1:])
        wrong = bool(rows and abs(rows[0]["frequency_hz"] - spin) > 1 / times[-1])
        haunted, misplaced = haunted + ghost, misplaced + wrong
        if ghost or wrong:
            ratios = [round(row["frequency_hz"] / spin, 3) for row in rows[:5]]
            print(f"{n}: {spin:.3f} Hz, width {width:.3f}, strength {strength:.0f}: at {ratios} times that")
    print(f"{share(haunted, count)}; the first row has another spin for {misplaced}")


def slow(bench: Bench) -> None:
    """The share of pulsars of 2 to 20 s, in 524 s of red noise, that are listed first at their spin."""
    count, listed, times = bench.count(100), 0, 8e-3 * np.arange(1 << 16)
    for n in range(count):
        random = bench.random(n)
        series = write_noise(bench.folder / "slow.dat", len(times), 8e-3, 0.1, 3, random)
        spin, width = 1 / log_uniform(random, 2, 20), random.uniform(0.02, 0.05)
        values = np.fromfile(series, "<f4") + 100 * pulsar(spin * times + random.random(), width, 20)
        rows = inspect_series(bench, write_series(series, values, 8e-3), [], [])
        listed += int(bool(rows) and abs(rows[0]["frequency_hz"] - spin) < 1 / times[-1])
    print(share(listed, count))


CROWD_INTERVAL = 500e-6
CROWD_TIMES = CROWD_INTERVAL * np.arange(1 << 16)


def bright_pulsars(random: Random, orbits: Iterator[Orbit]) -> Floats:
    """One or two."""
    values = np.zeros(len(CROWD_TIMES))
    for _ in range(random.integers(1, 3)):
        turns = log_uniform(random, 1, 300) * own_times(CROWD_TIMES, next(orbits)) + random.random()
        values += pulsar(turns, log_uniform(random, 0.02, 0.2), log_uniform(random, 100, 1000))
    return values


def mains(random: Random) -> Floats:
    """Its frequency wanders by 0.02 Hz, and its strength by a fifth."""
    wander, swell = (np.sin(CROWD_TIMES / random.uniform(2, 10) + random.uniform(0, 6)) for _ in range(2))
    turns = (50 + 0.02 * wander).cumsum() * CROWD_INTERVAL
    hum: Floats = pulsar(turns, 0.1, log_uniform(random, 100, 1000)) * (1 + 0.2 * swell)
    return hum


def draw_orbits(random: Random) -> Iterator[Orbit]:
    while True:
        yield random.uniform(330, 660), random.uniform(0, 0.19), random.uniform(0, 2 * math.pi)


def count_crowds(bench: Bench, title: str, bright: Callable[[Random], Floats], bank: Path | None) -> None:
    beams, listed, extra = bench.count(50), 0, 0
    for n in range(beams):
        random = bench.random(n)
        values = random.standard_normal(len(CROWD_TIMES)) + bright(random)
        orbits, centres = draw_orbits(random), []
        for spin in random.uniform(20, 200 if bank else 400, 10):
            turns = spin * own_times(CROWD_TIMES, next(orbits) if bank else ISOLATED)
            values += pulsar(turns + random.random(), 0.2 if bank else 0.1, 16)
            centres.append((turns[-1] - turns[0]) / CROWD_TIMES[-1])
        series = write_series(bench.folder / "ten.dat", values, CROWD_INTERVAL)
        rows = inspect_series(bench, series, ["-t", bank] if bank else [], [])
        found = np.array([row["f0_hz"] for row in rows if row["log_false_alarms"] < -3])
        own = sum(int(any(abs(found - centre) < 0.05)) for centre in centres)
        listed, extra = listed + own, max(extra, len(found) - own)
    print(f"{title}: {share(listed, 10 * beams)}; at most {extra} other rows", flush=True)


def crowds(bench: Bench) -> None:
    """The share that `inspect` lists, of ten pulsars in a beam at a signal-to-noise of 16."""
    count_crowds(bench, "alone", lambda random: np.zeros(1), None)
    count_crowds(bench, "beside pulsars", lambda random: bright_pulsars(random, iter([ISOLATED] * 2)), None)
    count_crowds(bench, "beside binaries", lambda random: bright_pulsars(random, draw_orbits(random)), None)
    count_crowds(bench, "beside mains", mains, None)


def binary_crowds(bench: Bench) -> None:
    """The same for ten binaries, with a bank."""
    bank = bench.folder / "bank"
    region = ["--period-min", 330, "--period-max", 660, "--companion-mass", 1.6, "--coverage", 0.99]
    bench.command("bank", "-o", bank, "--duration", CROWD_TIMES[-1], "-f", 600, *region)
    print(f"{len(np.loadtxt(bank))} templates")
    count_crowds(bench, "beside pulsars", lambda random: bright_pulsars(random, iter([ISOLATED] * 2)), bank)
    count_crowds(bench, "beside binaries", lambda random: bright_pulsars(random, draw_orbits(random)), bank)


def fold_binaries(bench: Bench, turns_of: Callable[[Row, Floats], Floats]) -> None:
    times, kept, bank = 2e-3 * np.arange(1 << 16), [], bench.folder / "bank"
    for n in range(bench.count(50)):
        random = bench.random(n)
        spin, width, period, radius, phase = random.uniform([5, 0.05, 1200, 0, 0], [100, 0.3, 6000, 1, 6.28])
        truth = spin * own_times(times, (period, radius, phase))
        values = random.standard_normal(len(times)) + pulsar(truth, width, 20)
        bank.write_text(f"{period} {radius} {phase}\n")
        series = write_series(bench.folder / "binary.dat", values, 2e-3)
        row = inspect_series(bench, series, ["-t", bank], ["-o", bench.folder / "report", "--plots", 1])[0]
        kept.append(folded_peak(values, turns_of(row, times), width) / folded_peak(values, truth, width))
    print(f"least {min(kept):.2f}, median {np.median(kept):.2f}, of {len(kept)}")


def folded_peak(values: Floats, turns: Floats, width: float) -> float:
    profile = np.bincount((turns % 1 * 256).astype(int) % 256, values, 256)
    shape = pulse_train(np.arange(256) / 256, width)
    return float(np.fft.irfft(np.fft.rfft(profile) * np.fft.rfft(shape).conj()).max())


def folding(bench: Bench) -> None:
    """The share of its signal-to-noise that a binary keeps when it is folded with its row's F0, F1 and F2."""

    def turns_of(row: Row, times: Floats) -> Floats:
        terms = [row["f2_hz_s2"] / 6, row["f1_hz_s"] / 2, row["f0_hz"], 0]
        return np.asarray(np.polyval(terms, times - row["epoch_s"]), float)

    fold_binaries(bench, turns_of)


def timing(bench: Bench) -> None:
    """The same when it is folded with the phases that PINT computes from its .par file."""
    import_module("astropy.utils.data").conf.allow_internet = False
    import_module("astropy.utils.iers").conf.auto_download = False
    import_module("pint.logging").setup(level="ERROR")
    models, arrivals = import_module("pint.models"), import_module("pint.toa")

    def turns_of(_: Row, times: Floats) -> Floats:
        some = np.linspace(0, times[-1], 33)
        days = (np.full(len(some), START_MJD), some / 86400)
        toas = arrivals.get_TOAs_array(days, "@", ephem="builtin", include_bipm=False)
        phase = models.get_model(bench.folder / "report/candidate-1.par").phase(toas, abs_phase=False)
        turns = np.asarray((phase.int - phase.int[0] + phase.frac).value, float)
        return np.asarray(np.polynomial.Polynomial.fit(some, turns, 8)(times), float)

    fold_binaries(bench, turns_of)


def speed(bench: Bench) -> None:
    """The instructions that a beam with no bright signal takes, over those with the build in --baseline."""
    if not bench.baseline:
        raise SystemExit("the part `speed` needs --baseline")
    bank, output = bench.folder / "bank", bench.folder / "out"
    orbits = draw_orbits(bench.random())
    np.savetxt(bank, [ISOLATED, *(next(orbits) for _ in range(29))])
    for samples, knee_hz, flags in [
        (1 << 16, 0, []),
        (1 << 20, 0, []),
        (1 << 20, 1, []),
        (1 << 16, 0, ["-t", bank]),
    ]:
        series = write_noise(bench.folder / "beam.dat", samples, 250e-6, knee_hz, 2, bench.random())
        values = np.fromfile(series, "<f4") + 100 * pulsar(203 * 250e-6 * np.arange(float(samples)), 0.1, 16)
        write_series(series, values, 250e-6)
        counts = []
        for build in (bench.build, bench.baseline):
            output.unlink(missing_ok=True)
            tool = [
                "valgrind",
                "--tool=cachegrind",
                "--cache-sim=no",
                f"--cachegrind-out-file={output}.counts",
            ]
            words = [*tool, build / "pulsard-search", "-i", series, "-o", output, "--backend", "cpu", *flags]
            said = subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stderr
            counts.append(int(re.findall(r"refs: +([\d,]+)", said)[0].replace(",", "")))
        templates = 30 if flags else 1
        print(
            f"{samples} samples, knee at {knee_hz} Hz, {templates} templates: {counts[0] / counts[1]:.3f}",
            flush=True,
        )


BEAM_PARTS = [false_alarms, ghosts, slow, crowds, binary_crowds, folding, timing, speed]
