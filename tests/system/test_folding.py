"""What `inspect` hands on, folded here as the programs that take it would."""

import csv
import json
import re
import shlex
from decimal import Decimal

import numpy as np
import pytest
from astronomy import INTERVAL, command, search, write_dat

TIMES = INTERVAL * np.arange(40000)
START_MJD = Decimal("59000.123456789012345")
SPIN = 301.7
ORBITS = {"isolated": (1000, 0, 0), "gentle": (120, 0.05, 1.3), "tight": (9, 0.012, 0.4)}


def true_turns(period, radius, phase):
    own = TIMES
    for _ in range(9):
        own = TIMES + radius * (np.sin(2 * np.pi * own / period + phase) - np.sin(phase))
    return SPIN * own


def report(build, folder, orbit, barycentred):
    pulses = np.exp(3 * (np.cos(2 * np.pi * true_turns(*orbit)) - 1))
    series = write_dat(folder / "a.dat", np.random.default_rng(1).standard_normal(len(TIMES)) + pulses)
    inf = series.with_suffix(".inf")
    inf.write_text(inf.read_text().replace("0=no)  =  1", f"0=no)  =  {barycentred:d}"))
    (folder / "bank").write_text(" ".join(map(str, orbit)))
    search(build, series, "-t", folder / "bank", output=folder / "a.cand")
    command(build, "inspect", folder / "a.cand", "-o", folder)
    return folder


def seconds(mjd):
    return float((Decimal(mjd) - START_MJD) * 86400)


def curve(epoch, f0, f1, f2):
    return np.polyval([float(f2) / 6, float(f1) / 2, float(f0), 0], TIMES - epoch)


def kepler(f0, period, radius, periastron, angle, eccentricity):
    """With the delay at the time of arrival."""
    anomaly = mean = 2 * np.pi * (TIMES - seconds(periastron)) / period
    for _ in range(9):
        anomaly = mean + eccentricity * np.sin(anomaly)
    along, across = np.cos(anomaly) - eccentricity, np.sqrt(1 - eccentricity**2) * np.sin(anomaly)
    return f0 * (TIMES - radius * (along * np.sin(angle) + across * np.cos(angle)))


def prepfold_turns(line):
    flags = dict(re.findall(r" -(\w+) (-?\d\S*)", line))
    if "-bin" not in shlex.split(line):
        return curve(0, flags["f"], flags["fd"], flags["fdd"])
    f0, period, radius, angle, eccentricity = (float(flags[key]) for key in ("f", "pb", "x", "w", "e"))
    return kepler(f0, period, radius, flags["To"], np.radians(angle), eccentricity)


def psrfold_turns(text):
    row = next(line for line in text.splitlines() if line.startswith("1 ")).split()
    if len(row) == 7:
        return curve(seconds(re.search(r"--pepoch (\S+)", text)[1]), *row[3:6])
    assert len(row) == 12
    return kepler(float(row[3]), 86400 * float(row[6]), float(row[7]), row[8], float(row[9]), float(row[10]))


@pytest.mark.parametrize("name", ORBITS)
def test_a_topocentric_signal_is_handed_on_in_the_telescopes_frame(build, tmp_path, name):
    folder, truth = report(build, tmp_path, ORBITS[name], False), true_turns(*ORBITS[name])
    assert not (folder / "candidate-1.par").exists()
    line = (folder / "prepfold.sh").read_text().splitlines()[2]
    assert " -topo -dm 12.5 " in line and ("-bin" in line) == (name == "tight")
    assert np.std(prepfold_turns(line) - truth) < 0.02
    assert np.std(psrfold_turns((folder / "psrfold.candfile").read_text()) - truth) < 0.02

    row = json.loads((folder / "candidates.json").read_text())[0]
    error = np.std(curve(row["epoch_s"], row["f0_hz"], row["f1_hz_s"], row["f2_hz_s2"]) - truth)
    assert error == pytest.approx(row["fit_error_turns"], abs=0.02) and (error > 0.3) == (name == "tight")
    first = next(csv.DictReader((folder / "candidates.csv").read_text().splitlines()))
    assert float(first["f0_hz"]) == row["f0_hz"] and list(first).index("result") == 14


def test_a_barycentred_signal_gets_no_row_that_psrfold_would_take_for_the_telescopes(build, tmp_path):
    folder = report(build, tmp_path, ORBITS["gentle"], True)
    line = (folder / "prepfold.sh").read_text().splitlines()[2]
    assert "-topo" not in line and np.std(prepfold_turns(line) - true_turns(*ORBITS["gentle"])) < 0.02
    rows = (folder / "psrfold.candfile").read_text().splitlines()
    assert all(row[0] == "#" for row in rows) and "--parfile candidate-1.par" in rows[2]
    assert (folder / "candidate-1.par").exists()
    command(build, "inspect", folder / "a.cand", "-o", folder)
