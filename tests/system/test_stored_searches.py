"""Checkpoints and results of a .tim, as earlier releases stored them. Never make the samples again."""

import json
import shutil
from pathlib import Path

import pytest
from astronomy import command
from samples import assert_same_candidates, read_result
from searching import run

STORED = Path(__file__).parent / "stored"
BANK = "".join(f"60 {step}e-5 1\n" for step in range(600))


def resume(build, folder, name, version):
    (folder / "bank").write_text(BANK)
    shutil.copy(STORED / f"{name}-checkpoint-{version}", folder / "c")
    arguments = [
        "-i",
        STORED / f"{name}.tim",
        "-o",
        folder / "out",
        "-t",
        folder / "bank",
        "-c",
        folder / "c",
    ]
    said = run(build, arguments).stderr
    assert "skipped" in run(build, arguments).stderr
    return said


def spins(build, result):
    rows = json.loads(command(build, "inspect", "--json", result).stdout)
    return [row["frequency_hz"] for row in rows if row["log_false_alarms"] < -3]


@pytest.mark.parametrize(("name", "version"), [("faint", 1), ("bright", 2)])
def test_a_checkpoint_gives_the_result_of_its_release(build, tmp_path, name, version):
    assert "resuming after" in resume(build, tmp_path, name, version)
    stored = STORED / f"{name}-result-{version}.cand"
    assert_same_candidates(read_result(stored), read_result(tmp_path / "out"))
    command(build, "validate", stored, tmp_path / "out")


def test_a_bright_signal_in_an_old_checkpoint_hides_nothing(build, tmp_path):
    assert "resuming after" in resume(build, tmp_path, "bright", 1)
    assert spins(build, tmp_path / "out") == pytest.approx([31.3, 203], abs=0.3)


def test_an_old_result_that_is_full_says_so(build):
    said = command(build, "inspect", STORED / "bright-result-1.cand").stderr
    assert "pulsars may be missing, so search again with this release" in said


def test_an_old_checkpoint_that_took_filler_for_data_is_not_used(build, tmp_path):
    assert "took the filler for data" in resume(build, tmp_path, "filler", 1)
    assert spins(build, tmp_path / "out") == pytest.approx([203], abs=0.3)
