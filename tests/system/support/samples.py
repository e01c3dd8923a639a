"""Small synthetic work units, and the reading and comparing of result files."""

import gzip
import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

HEADER_SIZE = 1168
INTERVAL_US = 250.0
SPIN_HZ = 123.4
ORBIT = (40.0, 0.05, 1.0)  # period, radius, phase
BANDS = [(49.5, 50.5), (99.8, 100.2), (50.2, 51.0)]


def pulsar_numbers(samples, bits=4, seed=1, amplitude=0.5, interval_us=INTERVAL_US):
    """The stored numbers for noise plus a pulsar in ORBIT, whose pulses are `amplitude` deviations high."""
    period, radius, phase = ORBIT
    time = arrival = np.arange(samples) * interval_us * 1e-6
    for _ in range(6):
        time = arrival + radius * (np.sin(2 * np.pi * time / period + phase) - np.sin(phase))
    pulses = np.exp(8 * (np.cos(2 * np.pi * SPIN_HZ * time) - 1))
    signal = np.random.default_rng(seed).standard_normal(samples) + amplitude * pulses
    signal = (signal - signal.mean()) / signal.std()
    if bits == 4:
        return np.clip(np.rint(7.5 + 2 * signal), 0, 15).astype(np.int8)
    return np.clip(np.rint(20 * signal), -128, 127).astype(np.int8)


def series_bytes(numbers, bits=4, interval_us=INTERVAL_US, scale=2.0):
    """An Einstein@Home series, not compressed."""
    header = bytearray(HEADER_SIZE)
    struct.pack_into("<dd", header, 0, interval_us, interval_us * 1e-6 * len(numbers))
    struct.pack_into("<d8xI", header, 112, scale, len(numbers))
    stored = numbers.astype(np.uint8)
    if bits == 4:
        stored = stored[:-1:2] << 4 | stored[1::2]
    return bytes(header) + stored.tobytes()


def make_bank(templates, seed=1):
    """The isolated case, ORBIT, and then random orbits."""
    random = np.random.default_rng(seed)
    others = random.uniform((30, 0, 0), (90, 0.08, 2 * np.pi), (templates, 3))
    return [(1000.0, 0.0, 0.0), ORBIT, *map(tuple, others.tolist())][:templates]


def table_text(rows):
    return "".join(" ".join(map(repr, row)) + "\n" for row in rows)


@dataclass
class WorkUnit:
    series: Path
    bank: Path
    zap: Path

    @property
    def flags(self):
        """Everything but the input and the output, for `pulsard-search` or `pulsard submit`."""
        return ["-t", str(self.bank), "-l", str(self.zap), "-W", "-P", "3", "-f", "400", "-A", "0.5"]

    def arguments(self, output):
        return ["-i", str(self.series), "-o", str(output), *self.flags]


def make_unit(folder, name="sample", samples=1 << 16, templates=8, bits=4, seed=1, amplitude=0.5):
    """Writes NAME.bin4 (or .binary), NAME.bank and NAME.zap. The best candidate is at SPIN_HZ, in ORBIT.

    On the cpu back end a template takes a few milliseconds at the default length.
    """
    suffix = ".bin4" if bits == 4 else ".binary"
    unit = WorkUnit(*(Path(folder) / (name + end) for end in (suffix, ".bank", ".zap")))
    numbers = pulsar_numbers(samples, bits, seed, amplitude)
    unit.series.write_bytes(gzip.compress(series_bytes(numbers, bits), 1, mtime=0))
    unit.bank.write_text(table_text(make_bank(templates)))
    unit.zap.write_text(table_text(BANDS))
    return unit


class Candidate(NamedTuple):
    frequency: float
    period: float
    radius: float
    phase: float
    power: float
    significance: float
    harmonics: int


def parse_result(text):
    lines = text.splitlines()
    assert lines[-1] == "%DONE%", "the result has no end marker"
    rows = [line.split() for line in lines if line and not line.startswith("%")]
    return [Candidate(*map(float, row[:6]), int(row[6])) for row in rows]


def read_result(path):
    return parse_result(Path(path).read_text())


def assert_pulsar_found(candidates):
    best = candidates[0]
    assert abs(best.frequency - SPIN_HZ) < 0.05, best
    assert np.allclose(best[1:4], ORBIT), best


def assert_same_candidates(expected, got, tolerance=1e-3):
    """Two transforms round differently, so two lines may differ, if only as near-ties."""

    def as_strong(a, b):
        return math.isclose(min(a.significance, 320), min(b.significance, 320), rel_tol=tolerance)

    def same(a, b):
        orbits_equal = np.allclose(a[1:4], b[1:4], rtol=0, atol=1e-9)
        powers_equal = math.isclose(a.power, b.power, rel_tol=tolerance)
        return a.harmonics == b.harmonics and orbits_equal and powers_equal and as_strong(a, b)

    left, right = ({f"{line.frequency:.7f}": line for line in lines} for lines in (expected, got))
    assert len(right) == len(got), "a frequency is listed twice"
    significances = [line.significance for line in got]
    assert significances == sorted(significances, reverse=True), "not sorted by significance"
    pairs = [(left.get(key), right.get(key)) for key in left.keys() | right.keys()]
    differing = [(a, b) for a, b in pairs if not (a and b and same(a, b))]
    assert len(differing) <= 2, f"{len(differing)} lines differ, such as {differing[0]}"
    for a, b in differing:
        assert expected, f"no candidate was expected, but there is {b}"
        assert as_strong(a or expected[-1], b or expected[-1]), f"expected {a}, got {b}"
