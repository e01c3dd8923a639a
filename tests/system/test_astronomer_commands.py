"""bank, simulate, inspect, validate and merge."""

import csv
import json
import math
import re
import subprocess
import sys
from decimal import Decimal
from xml.etree import ElementTree

import numpy as np
import pytest
import samples
from astronomy import INTERVAL, SPIN_HZ, command, search, signal, write_dat

SVG = "{http://www.w3.org/2000/svg}"
SPIN, ORBIT = 311.7, (55.0, 0.018, 0.5)


def ranked(build, *words):
    return json.loads(command(build, "inspect", "--json", *words).stdout)


def read_parameters(path):
    return dict(line.split() for line in path.read_text().splitlines() if line[0] != "#")


def test_a_binary_is_found_only_with_a_generated_bank(build, tmp_path):
    series, bank = tmp_path / "binary.dat", tmp_path / "bank"
    orbit = ["--period", ORBIT[0], "--radius", ORBIT[1], "--phase", ORBIT[2]]
    command(
        build,
        "simulate",
        "-o",
        series,
        "--samples",
        40009,
        "--interval",
        500,
        "--frequency",
        SPIN,
        "--width",
        0.4,
        "--strength",
        11,
        *orbit,
    )
    assert all(abs(line.frequency - SPIN) > 3 for line in search(build, series))

    region = ["-i", series, "-f", 320, "--period-min", 50, "--period-max", 100, "--companion-mass", 0.4]
    estimate = command(build, "bank", "--estimate", *region, "--backend", "cpu").stdout
    command(build, "bank", "-o", bank, *region)
    assert f"templates: {len(np.loadtxt(bank))}\n" in estimate and re.search(
        r"run time: about [\d.]+ \w+ for", estimate
    )
    best = search(build, series, "-t", bank, output=tmp_path / "binary.cand")[0]
    assert best.significance > 14 and best.frequency == pytest.approx(SPIN, abs=0.3)

    # Only this stretch of the orbit is measured, so orbits match if they count the same turns over it.
    times = np.linspace(0, 20, 200)

    def turns(spin, period, radius, phase):
        return spin * (times + radius * np.sin(2 * np.pi * times / period + phase))

    assert np.std(turns(*best[:4]) - turns(SPIN, *ORBIT)) < 0.12
    assert ranked(build, tmp_path, "-o", tmp_path / "report")[0]["orbit_period_s"] == pytest.approx(
        best.period
    )
    par = read_parameters(tmp_path / "report" / "candidate-1.par")
    node = float((Decimal(par["T0"]) - Decimal(par["PEPOCH"])) * 86400)
    arrival = times - ORBIT[1] * (np.sin(2 * np.pi * times / ORBIT[0] + ORBIT[2]) - np.sin(ORBIT[2]))
    emitted = arrival
    for _ in range(4):
        emitted = arrival - float(par["A1"]) * np.sin(
            2 * np.pi * (emitted - node) / (86400 * float(par["PB"]))
        )
    assert np.std(float(par["F0"]) * emitted - SPIN * times) < 0.12


def test_injections_confirm_a_banks_coverage(build, pytestconfig):
    words = [pytestconfig.rootpath / "tools" / "bench-astronomy", "injections", "--scale", "0.12"]
    said = subprocess.run(
        [sys.executable, *words, "--build", build, "--backend", "cpu"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert int(re.search(r"(\d+) of 12", said.stdout)[1]) >= 9


def test_an_acceleration_is_recovered(build, tmp_path):
    series, bank = tmp_path / "a.tim", tmp_path / "bank"
    command(
        build,
        "simulate",
        "-o",
        series,
        "--bits",
        8,
        "--samples",
        100_000,
        "--interval",
        1000,
        "--width",
        0.4,
        "--accel",
        -7000,
    )
    command(build, "bank", "-o", bank, "-i", series, "-f", 100, "--accel", "-9000:3000")
    found = search(build, series, "-t", bank, output=tmp_path / "a.cand")[0]
    assert found.power * found.harmonics**0.5 > 0.55 * 20**2 / 2
    (best, *_) = ranked(build, tmp_path)
    assert best["acceleration_m_s2"] == pytest.approx(-7000, abs=600)
    assert best["frequency_hz"] == pytest.approx(100, abs=0.01)


@pytest.mark.parametrize("name", ["b.dat", "b.tim"])
def test_a_pulsar_is_injected_at_its_strength(build, tmp_path, name):
    noise = write_dat(tmp_path / "a.dat", 4e5 + 300 * signal(amplitude=0))
    command(build, "simulate", "-i", noise, "-o", tmp_path / name, "--frequency", 91.3, "--strength", 30)
    best = search(build, tmp_path / name, output=tmp_path / "b.cand")[0]
    assert best.frequency == pytest.approx(91.3, abs=0.05)
    assert best.power * best.harmonics**0.5 == pytest.approx(30**2 / 2, rel=0.25)
    command(build, "inspect", tmp_path, "-o", tmp_path)
    par = read_parameters(tmp_path / "candidate-1.par")
    assert (par["PSRJ"], par["RAJ"], par["DECJ"], par["DM"]) == (
        "J0534-0012",
        "05:34:31.9700",
        "-00:12:52.1000",
        "12.5",
    )
    assert abs(Decimal(par["PEPOCH"]) - Decimal("59000.123456789012345")) < (
        1e-14 if name == "b.dat" else 1e-11
    )


@pytest.fixture
def trials(build, tmp_path):
    """Seven DM trials with two pulsars, which are strongest at DMs 20 and 50."""
    for index in range(7):
        first = signal(60000, 0.3 / (1 + 0.3 * (index - 2) ** 2), seed=index)
        second = signal(60000, 0.13 / (1 + (index - 5) ** 2), index, 211.9, 5) - signal(60000, 0, index)
        path = write_dat(tmp_path / f"=<b>&DM{index}.dat", first + second, dm=10 * index)
        search(build, path, "-A", 1e-4, output=path.with_suffix(".cand"))
    return tmp_path


def test_inspect_merges_harmonics_and_trials(build, trials, monkeypatch):
    monkeypatch.chdir(trials)
    names = sorted(path.name for path in trials.glob("*.cand"))
    rows = ranked(build, *names, "-o", "report")
    assert [(round(row["frequency_hz"], 1), row["dm"]) for row in rows] == [(SPIN_HZ, 20), (211.9, 50)]
    assert rows[0]["trials"] >= 3 and rows[0]["lines"] > 20 and rows[0]["log_false_alarms"] < -20
    table = list(csv.DictReader(command(build, "inspect", "--csv", *names).stdout.splitlines()))
    assert [float(row["significance"]) for row in table] == [row["significance"] for row in rows]
    assert table[0]["result"] == "'=<b>&DM2.cand"
    assert "<b>" not in (trials / "report" / "index.html").read_text()

    picture = ElementTree.parse(trials / "report" / "candidate-1.svg")
    heights = [float(dot.get("cy")) for dot in picture.iter(SVG + "circle")]
    assert len(heights) == 7 and np.argmin(heights) == 2
    profile = [
        float(point.split(",")[1]) for point in next(picture.iter(SVG + "polyline")).get("points").split()
    ]
    assert np.argmin(profile) == 32 and np.median(profile) - min(profile) > 150
    assert float(read_parameters(trials / "report" / "candidate-1.par")["F0"]) == pytest.approx(
        SPIN_HZ, abs=0.003
    )


def pulsar(spin, width, strength):
    shape = np.exp(-0.5 * (((spin * INTERVAL * np.arange(1 << 17) + 0.5) % 1 - 0.5) / (width / 2.3548)) ** 2)
    return strength * (shape - shape.mean()) / np.linalg.norm(shape - shape.mean())


@pytest.mark.parametrize(
    ("seed", "pulsars"),
    [
        (26, [(154.642686, 0.05, 12.15)]),
        (1, [(2.259, 0.29, 330)]),
        (1, [(211.3, 0.1, 18), (211.3 * 5 / 7, 0.05, 16)]),
    ],
    ids=["faint", "bright and slow", "two at a fraction"],
)
def test_inspect_lists_each_pulsar_once(build, tmp_path, seed, pulsars):
    values = signal(1 << 17, 0, seed) + sum(pulsar(*each) for each in pulsars)
    search(build, write_dat(tmp_path / "a.dat", values), output=tmp_path / "a.cand")
    listed = sorted(row["frequency_hz"] for row in ranked(build, tmp_path) if row["log_false_alarms"] < -3)
    assert listed == pytest.approx(sorted(spin for spin, _, _ in pulsars), abs=0.02)


def test_inspect_goes_on_without_a_result_or_a_series(build, trials):
    (trials / "cut.cand").write_text("% User\n")
    (trials / "moved").mkdir()
    for path in trials.glob("*DM2.[di]*"):
        path.rename(trials / "moved" / path.name)
    done = command(build, "inspect", trials, "-o", trials / "report", code=2)
    assert " 37.2" in done.stdout and "cut.cand" in done.stderr and "--series" in done.stderr
    assert not (trials / "report" / "candidate-1.par").exists()
    command(build, "inspect", trials, "-o", trials / "report", "--series", trials / "moved", code=2)
    assert (trials / "report" / "candidate-1.par").exists()


def test_inspect_tells_a_series_from_a_result(build, tmp_path):
    command(build, "simulate", "-o", tmp_path / "a.dat", "--samples", 4096)
    assert "a.dat: a series, not a result" in command(build, "inspect", tmp_path / "a.dat", code=2).stderr


def test_inspect_takes_einsteins_results(build, tmp_path):
    unit = samples.make_unit(tmp_path, amplitude=2)
    search(build, unit.series, *unit.flags, output=tmp_path / "sample.cand")
    best = ranked(build, tmp_path, "-o", tmp_path)[0]
    assert best["frequency_hz"] == pytest.approx(samples.SPIN_HZ, abs=0.03) and best["significance"] > 330
    assert float(read_parameters(tmp_path / "candidate-1.par")["A1"]) == pytest.approx(samples.ORBIT[1])


def test_parts_merge_into_the_whole_banks_result(build, tmp_path):
    unit = samples.make_unit(tmp_path, samples=1 << 14, templates=9)
    rows = unit.bank.read_text().splitlines(keepends=True)
    for series in (unit.series, write_dat(tmp_path / "a.dat", signal())):
        whole = search(build, series, *unit.flags, "-A", 1)
        parts = [tmp_path / f"{series.name}.{part}" for part in range(3)]
        for index, part in enumerate(parts):
            (tmp_path / "part").write_text("".join(rows[3 * index : 3 * index + 3]))
            search(build, series, *unit.flags, "-A", 1, "-t", tmp_path / "part", output=part)
        command(build, "merge", "-o", series.with_suffix(".cand"), *parts)
        assert samples.read_result(series.with_suffix(".cand")) == whole and len(whole) >= 100
    assert (
        "other flags"
        in command(build, "merge", "-o", tmp_path / "x", parts[0], tmp_path / "sample.cand", code=1).stderr
    )


def scale(index, column, factor):
    def change(rows):
        rows[index][column] = repr(float(rows[index][column]) * factor)

    return change


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ([], 0),
        ([scale(0, 4, 1.0005)], 0),
        ([scale(3, 1, 2)], 0),
        ([scale(99, 0, 1.001)], 0),
        ([scale(3, 1, 2), scale(4, 1, 2), scale(5, 1, 2)], 1),
        ([scale(0, 4, 1.002)], 1),
        ([scale(0, 0, 1.001)], 1),
        ([lambda rows: rows.pop(0)], 1),
        ([lambda rows: rows.pop()], 1),
        ([list.clear], 1),
        ([list.reverse], 2),
        ([scale(0, 4, math.nan)], 2),
        ([lambda rows: rows.insert(0, rows.pop(0)[:5])], 2),
    ],
)
def test_validate(build, tmp_path, changes, code):
    first, second = tmp_path / "first", tmp_path / "second"
    search(build, write_dat(tmp_path / "a.dat", signal()), "-A", 1, output=first)
    header, body = first.read_text().split("\n\n")
    rows = [line.split() for line in body.splitlines()[:-1]]
    for change in changes:
        change(rows)
    second.write_text(header + "\n\n" + "".join(" ".join(row) + "\n" for row in rows) + "%DONE%\n")
    command(build, "validate", first, second, code=code)
    command(build, "validate", second, first, code=code)
    command(build, "validate", second, code=code // 2 * 2)


def test_a_newer_result_is_refused(build, tmp_path):
    search(build, write_dat(tmp_path / "a.dat", signal()), output=tmp_path / "a.cand")
    (tmp_path / "a.cand").write_text(
        (tmp_path / "a.cand").read_text().replace('"version": 2', '"version": 3')
    )
    assert "newer release" in command(build, "inspect", tmp_path, code=2).stderr


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("bank -o new", 4, "--duration"),
        ("bank -o new --duration 100", 4, "--period-min"),
        ("bank -o new --duration 600 --period-min 11", 4, "in seconds"),
        ("bank -o new --duration 10 --period-min 1", 4, "speed of light"),
        ("bank -o new --duration 1800 --period-min 660", 4, "--accel"),
        ("bank -o new --duration 100 --accel 5:1", 4, "--accel"),
        ("bank -o new --duration 100 --accel 5 --period-min 99", 5, "--accel"),
        ("bank -o a.inf --duration 100 --accel 5", 3, "exists"),
        ("simulate -o a.dat", 3, "a.inf exists"),
        ("simulate -o new.raw", 2, ".tim"),
        ("simulate -o new.dat --bits 8", 5, "--bits"),
        ("inspect .", 3, "no .cand"),
        ("validate a.inf", 2, "line 1"),
    ],
)
def test_bad_flags(build, tmp_path, monkeypatch, words, code, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.inf").write_text("mine\n")
    (line,) = command(build, *words.split(), code=code).stderr.splitlines()
    assert cause in line and [path.read_text() for path in tmp_path.iterdir()] == ["mine\n"]
