"""An astronomer's series, zap lists and banks, and the defaults that go with them."""

import contextlib
import json
import math
import os
import pty
import re
import subprocess

import numpy as np
import pytest
import samples
from astronomy import INTERVAL, SPIN_HZ, command, search, signal, write_dat, write_tim
from daemon import ON_CPU
from searching import BACKENDS, run

BYTES = np.rint(128 + 20 * signal())
SAVINGS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no last newline": str.rstrip,
    "comments": lambda text: "# by hand\n\n" + text.replace("\n", "\n\n# note\n"),
    "title": lambda text: "B1804-08, Parkes\n" + text,
    "tabs": lambda text: re.sub(r" +", "\t", text),
}


@pytest.fixture
def series(tmp_path):
    return write_dat(tmp_path / "a.dat", signal())


def refusal(build, series, *flags, code, backend="cpu"):
    output = series.parent / "refused"
    (line,) = run(build, ["-i", series, "-o", output, *flags], backend, code).stderr.splitlines()
    assert not output.exists()
    return line


@pytest.mark.parametrize(
    ("dtype", "offset", "keys"),
    [("<f4", 4e5, {}), (">f4", 0, {}), ("<u2", 40000, {}), (">u2", 40000, {}), ("<u1", 0, {"nsamples": 5}),
     ("<u1", 0, {"signed": 0}), ("<u1", 0, {"signed": 1}),
     ("<i1", -128, {"signed": 1}), ("<i1", -128, {"signed": -1})],
)  # fmt: skip
def test_every_kind_of_tim_gives_the_dats_result(build, tmp_path, dtype, offset, keys):
    expected = search(build, write_dat(tmp_path / "a.dat", BYTES))
    assert expected[0].frequency == pytest.approx(SPIN_HZ, abs=0.05)
    samples.assert_same_candidates(
        expected, search(build, write_tim(tmp_path / "a.tim", BYTES + offset, dtype, **keys))
    )


def test_the_sign_can_be_overridden(build, tmp_path):
    right = search(build, write_tim(tmp_path / "a.tim", BYTES, "<u1"))
    unmarked = write_tim(tmp_path / "b.tim", BYTES - 128, "<i1")
    assert search(build, unmarked) != right
    samples.assert_same_candidates(right, search(build, unmarked, "--signed", "yes"))


def test_filler_between_stretches_does_not_count(build, tmp_path):
    values = signal() + 1000
    values[5000:6000] = values[19000:] = 0
    path = write_dat(tmp_path / "gaps.dat", values)
    pairs = "".join(
        f" On/Off bin pair #  1 =  {pair}\n" for pair in ("0   , 4999", "6000, 18999", "20010, 20010")
    )
    path.with_suffix(".inf").write_text(pairs + path.with_suffix(".inf").read_text())
    values[values == 0] = values[values != 0].mean()
    samples.assert_same_candidates(
        search(build, write_dat(tmp_path / "level.dat", values)), search(build, path)
    )


@pytest.mark.parametrize(
    ("part", "value"), [(np.s_[-3000:], 0), (np.s_[-3:], 0), (np.s_[5000:5400], 0), (np.s_[:500], -1)]
)
def test_filler_that_is_not_marked_does_not_count(build, tmp_path, part, value):
    values = signal() + 1000
    values[part] = np.delete(values, part).mean()
    expected = search(build, write_dat(tmp_path / "level.dat", values))
    values[part] = value
    samples.assert_same_candidates(expected, search(build, write_tim(tmp_path / "a.tim", values)))


def test_zeros_between_photons_are_data(build, tmp_path):
    counts = np.random.default_rng(1).poisson(0.02 * (signal() - signal(amplitude=0)))
    path = write_dat(tmp_path / "a.dat", counts)
    assert "filler" not in run(build, ["-i", path, "-o", tmp_path / "out"]).stderr
    assert samples.read_result(tmp_path / "out")[0].frequency == pytest.approx(SPIN_HZ, abs=0.05)


@pytest.mark.parametrize(
    ("count", "padded"), [(16, 48), (20011, 61440), (330_000, 1 << 20), (500_009, 3 << 19)]
)
def test_padding_is_a_fast_length_near_three_times(build, tmp_path, count, padded):
    path = write_dat(tmp_path / "a.dat", signal(count))
    said = run(build, ["-i", path, "-o", tmp_path / "out", "-z"]).stderr
    length = int(re.search(r"M (\d+),", said)[1])
    assert length == padded


def test_a_slow_pulsar_in_red_noise_is_found_unless_fmin_is_above_it(build, tmp_path):
    drift = 0.005 * np.random.default_rng(2).standard_normal(100_003).cumsum()
    path = write_dat(tmp_path / "a.dat", signal(100_003, spin=0.83) + drift + 4e4)
    assert search(build, path)[0].frequency == pytest.approx(0.83, abs=0.015)
    assert min(line.frequency for line in search(build, path, "--fmin", 2)) > 1.99


@pytest.mark.parametrize(
    ("spin", "sharpness"), [(1.37, 2000), (2.9, 500), (7.7, 1000), (7.7, 1), (346.5, 5), (716.4, 1)]
)
def test_a_bright_pulsars_fundamental_comes_first(build, tmp_path, spin, sharpness):
    best, *others = search(
        build, write_dat(tmp_path / "a.dat", signal(65521, 30, spin=spin, sharpness=sharpness))
    )
    assert best.frequency == pytest.approx(spin, abs=0.03)
    total, terms = best.power * best.harmonics**0.5, best.harmonics
    tail = sum(total**k / math.factorial(k) for k in range(terms))
    assert best.significance == pytest.approx((total - math.log(tail)) / math.log(10), rel=1e-6)
    assert best.significance > 330
    significances = [line.significance for line in (best, *others)]
    assert significances == sorted(significances, reverse=True)


def test_harmonics_that_beat_their_fundamental_survive_a_merge(build, tmp_path):
    path = write_dat(tmp_path / "a.dat", signal(65521, 30, spin=346.5, sharpness=5))
    search(build, path, "--no-whitening", output=tmp_path / "whole")
    subprocess.run([build / "pulsard-search", "merge", "-o", "again", "whole"], cwd=tmp_path, check=True)
    assert "% Harmonic: " in (tmp_path / "whole").read_text()
    assert (tmp_path / "again").read_text() == (tmp_path / "whole").read_text()


def test_noise_seldom_gives_a_candidate(build, tmp_path):
    """About 3 of 100 should; tools/bench-astronomy measures the rate."""
    paths = [write_dat(tmp_path / f"{seed}.dat", signal(amplitude=0, seed=seed)) for seed in range(100)]
    run(build, [word for path in paths for word in ("-i", path, "-o", path.with_suffix(".cand"))])
    assert 1 <= sum(bool(samples.read_result(path.with_suffix(".cand"))) for path in paths) <= 9


@pytest.mark.parametrize(("count", "fused"), [(20011, False), (330_007, True)])
def test_opencl_agrees_with_the_processor(build, tmp_path, count, fused):
    series = write_dat(tmp_path / "a.dat", signal(count, 0.1))
    (tmp_path / "bank").write_text("1000 0 0\n20 0.004 1\n")
    (tmp_path / "z.birds").write_text("50 0.5 3\n")
    flags = ["-t", tmp_path / "bank", "-l", tmp_path / "z.birds", "-A", 1]
    flags += ["--times", tmp_path / "times"]
    samples.assert_same_candidates(*(search(build, series, *flags, backend=each) for each in BACKENDS))
    assert (json.loads((tmp_path / "times").read_text())["fft"] == "fused") == fused


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("z.zaplist", "74.6 4\n149.2 8\n", []),
        ("z.txt", "B 74.6 4\nB149.2 8\n", ["--velocity", 0.01]),
        ("z.zaplist", "74.00793650793651 4\n148.01587301587302 8\n", ["--velocity", 0.008]),
        ("z.birds", "74.6 4 2 1 0\n", []),
        ("z.txt", "74.6,4,2,1\n", []),
        ("z.birds", "Freq Width\n74.6 4\n149.2 8 1 0 1\n", []),
        ("z.birds", "#grow #harm width freq\n1 2 4 74.6\n", []),
        ("z.birds", "Source,Width (Hz),Frequency (Hz)\nair pump,4,74.6\nits echo,8,149.2\n", []),
        ("z.txt", ",high,low\n0,76.6,72.6\n1,153.2,145.2\n", []),
        ("z.birds", "# width and frequency are guesses\n74.6 4 2 1\n", []),
        ("z.birds", "Beam 7 birds\nCentre frequency  Full width\n74.6 4\n149.2 8\n", []),
        ("z.txt", "74.6 2\n149.2 4\n", ["--zap-kind", "peasoup"]),
    ],
)
def test_each_kind_of_zap_list_removes_its_bands(build, series, tmp_path, name, text, flags):
    (tmp_path / "ends").write_text("72.6 76.6\n145.2 153.2\n")
    (tmp_path / name).write_text(text)
    expected = search(build, series, "-l", tmp_path / "ends")
    assert search(build, series, "-l", tmp_path / name, *flags) == expected != search(build, series)


@pytest.mark.parametrize(
    ("text", "flags", "told"),
    [("50 0.1\n", [], True), ("50 0.1\n", ["--zap-kind", "birds"], False), ("50 0.1 2\n", [], False)],
)
def test_a_list_that_could_be_peasoups_is_pointed_out(build, series, tmp_path, text, flags, told):
    (tmp_path / "z.birds").write_text(text)
    said = run(build, ["-i", series, "-o", tmp_path / "out", "-l", tmp_path / "z.birds", *flags]).stderr
    assert ("read as PRESTO's" in said) == told


@pytest.mark.parametrize(
    ("row", "flags"),
    [
        (f"0.25 0.01 {math.pi - 1}", []),
        (f"0.25 0.01 {math.pi} 1 0", []),
        (f"tau psi P_orb\n0.01 1 {8 * math.pi}", []),
        (
            f"# TOBS (h): 0.5\n# ORB_PHASE (rad) ASINI/C (lt-s) ANGULAR_VELOCITY\n{math.pi - 1} 0.01 0.25",
            [],
        ),
        ("0.25 0.01 1", ["--bank-kind", "3d-peasoup"]),
    ],
)
def test_peasoups_banks_name_the_same_orbit(build, series, tmp_path, row, flags):
    (tmp_path / "bank").write_text(row)
    assert search(build, series, "-t", tmp_path / "bank", *flags)[0][1:4] == pytest.approx(
        (8 * math.pi, 0.01, 1)
    )


@pytest.mark.parametrize("saving", SAVINGS)
def test_however_text_is_saved_the_result_is_the_same(build, series, tmp_path, saving):
    bank, zap = tmp_path / "bank", tmp_path / "z.zaplist"
    bank.write_text("0.25 0.001 1\n0.3 0.002 2\n")
    zap.write_text("B 74.6 4\n50 1\n")
    expected = search(build, series, "-t", bank, "-l", zap)
    for path in (bank, zap, series.with_suffix(".inf")):
        path.write_bytes(SAVINGS[saving](path.read_text()).encode())
    assert search(build, series, "-t", bank, "-l", zap) == expected


@pytest.mark.parametrize(
    ("flag", "name", "text", "code", "words"),
    [
        ("-l", "z.txt", "50 0.1\n", 3, "unclear.*--zap-kind"),
        ("-l", "z.zaplist", "49 51\n", 3, "unclear.*--zap-kind"),
        ("-l", "z.birds", "P J0437-4715 10\n50 1\n", 3, "line 1.*catalogue"),
        ("-l", "z.birds", "50 1 2.5\n", 3, "line 1.*harmonics"),
        ("-l", "z.birds", "# freq width harmonics\n~50.0 0.2 2\n60.0 0.2 2\n", 3, "line 2: column 1"),
        ("-l", "z.birds", "mains 50 0.2\n60 0.2\n", 3, "line 1: column 1"),
        ("-l", "z.birds", "\u200b50 0.2 from the mains\n60 0.2\n", 3, "line 1: column 1"),
        ("-l", "z.birds", "width,line\n0.2,50\n", 3, "line 1.*which column"),
        ("-l", "z.birds", "width;freq\n0,2;50\n", 3, "line 2.*decimals"),
        ("-l", "z.birds", "width freq\n0,2 50\n", 3, "line 2.*decimals"),
        ("-l", "z.birds", "freq (kHz),width\n0.05,0.2\n", 3, "line 1.*units"),
        ("-t", "bank", "l000 0 0\n900 0.1 3\n", 4, "line 1: column 1"),
        ("-t", "bank", "period_h,radius,phase\n2,0.001,3\n", 4, "line 1.*units"),
        ("-t", "bank", "# pulsard bank --duration 2 -f 9\n900 0.1 3\n", 4, "made for 2 s.*5.003 s"),
        ("-t", "bank", "# COVERAGE: 0.9\n# TOBS (h): 0.0005\n0.01 0.1 3\n", 4, "made for 1.8 s"),
        ("-t", "bank", "0.001 1 3 2 0.3\n", 4, "eccentric"),
        ("-t", "bank", "0.001 1 3\n900 1 3\n", 4, "line 2.*--bank-kind"),
    ],
)
def test_bad_list(build, series, tmp_path, flag, name, text, code, words):
    (tmp_path / name).write_text(text)
    assert re.search(f"{name}.*{words}", refusal(build, series, flag, tmp_path / name, code=code))


@pytest.mark.parametrize(
    ("values", "keys", "code", "words"),
    [
        (BYTES, {"data_type": 1, "nchans": 64}, 2, "filterbank.*dedisperse"),
        (BYTES, {"colour": 3}, 2, 'unknown key "colour".*without it'),
        (BYTES, {"nbits": 2}, 2, "nbits is 2.*8, 16 or 32"),
        (BYTES, {"tsamp": 0.0}, 4, "interval"),
        ([1, 2, np.inf] * 20, {}, 4, "sample 2 is not finite.*replace"),
        ([7] * 99, {}, 4, "every sample is 7"),
        ([], {}, 4, "0 samples"),
    ],
)
def test_bad_tim(build, tmp_path, values, keys, code, words):
    assert re.search(
        f"bad.tim: .*{words}", refusal(build, write_tim(tmp_path / "bad.tim", values, **keys), code=code)
    )


def test_a_header_cut_anywhere_is_refused(build, tmp_path):
    whole = write_tim(tmp_path / "a.tim", []).read_bytes()
    for size in range(0, len(whole), 7):
        (tmp_path / "a.tim").write_bytes(whole[:size])
        assert "a.tim: " in refusal(build, tmp_path / "a.tim", code=2 if size < 16 else 3)


def test_bad_dat(build, series):
    inf = series.with_suffix(".inf")
    assert "-c" in refusal(build, series, "-c", inf, code=4)
    inf.write_text(inf.read_text().replace("20011", "6700000000"))
    assert re.search("a.dat: it holds 20011 .* says 6700000000; copy", refusal(build, series, code=3))
    inf.write_text(inf.read_text().replace(str(INTERVAL), "0,00025"))
    assert "a.inf, line 9" in refusal(build, series, code=4)
    inf.unlink()
    assert "a.inf is missing" in refusal(build, series, code=3)
    assert "sample 0 is not finite" in refusal(build, write_dat(series, [np.nan] * 99), code=4)


def test_a_search_too_large_for_the_card(build, tmp_path, monkeypatch):
    monkeypatch.setenv("POCL_MEMORY_LIMIT", "1")
    path = write_tim(tmp_path / "long.tim", np.resize(BYTES.astype("u1"), 14_000_000), "<u1")
    output = tmp_path / "out"
    said = run(build, ["-i", path, "-o", output, "-P", 10], "opencl", 4).stderr
    assert re.search("long.tim: too large for .* MiB.*lower -P", said) and not output.exists()


def test_logical_names_carry_the_inf_along(build, series, tmp_path, monkeypatch):
    expected = search(build, series)
    for suffix, target in ((".dat", "x1"), (".inf", "x2")):
        series.with_suffix(suffix).rename(tmp_path / target)
        (tmp_path / f"in{suffix}").write_text(f"<soft_link>{tmp_path / target}</soft_link>\n")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "init_data.xml").touch()
    run(build, ["-i", "in.dat", "-o", "in.cand"])
    assert samples.read_result(tmp_path / "in.cand") == expected


def test_a_folder_is_submitted_and_a_bad_file_fails_alone(build, pulsard, tmp_path):
    (tmp_path / "data").mkdir()
    paths = [write_dat(tmp_path / "data" / f"DM{i}.dat", signal(4001, 2, seed=i)) for i in range(12)]
    paths[5].with_suffix(".inf").unlink()
    pulsard.start(*ON_CPU)
    reader, writer = pty.openpty()
    words = pulsard.argv("submit", "--wait", "--fmin", 10, "--out-dir", tmp_path / "out", tmp_path / "data")
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=writer) as process:
        os.close(writer)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(reader, 4096):
                shown += piece
    os.close(reader)
    assert process.returncode == 1 and b"DM5.inf is missing" in shown
    assert re.search(rb"\r\[[#-]+\] +\d+\.\d%  \d+ of 12", shown)
    assert len(list((tmp_path / "out").iterdir())) == 11
    assert samples.read_result(tmp_path / "out" / "DM7.cand") == search(build, paths[7], "--fmin", 10)


@pytest.mark.parametrize(
    ("name", "spin", "interference"),
    [
        ("sigpyproc3/GBT_J1807-0847.dat", 6.108, [2.4, 59.93]),
        ("sigpyproc3/GBT_J1807-0847.tim", 6.108, [2.4, 59.93]),
        ("derived/tutorial_DM30_8bit.tim", 4, []),
    ],
)
def test_real_pulsars_come_first(build, real_data, tmp_path, name, spin, interference):
    found = search(build, real_data / "series" / name, output=tmp_path / "out")
    assert found[0].frequency == pytest.approx(spin, abs=0.01)
    others = command(build, "inspect", tmp_path / "out", "--csv", "-o", tmp_path).stdout.splitlines()[2:]
    assert sorted(float(row.split(",")[1]) for row in others) == pytest.approx(interference, abs=0.02)
    folded = re.search(r" -topo .* -f (\S+)", (tmp_path / "prepfold.sh").read_text())
    assert float(folded[1]) == pytest.approx(spin, abs=1e-3)


@pytest.mark.parametrize("suffix", [".dat", ".tim"])
def test_real_interference_is_zapped(build, real_data, tmp_path, suffix):
    path, birds = (
        real_data / f"series/sigpyproc3/Lband_DM0.00{suffix}",
        real_data / "series/presto/Lband.birds",
    )
    assert search(build, path, output=tmp_path / "plain")[0].frequency == pytest.approx(28.8, abs=0.1)
    assert all(
        abs(line.frequency - 28.8) > 1
        for line in search(build, path, "-l", birds, output=tmp_path / "zapped")
    )
