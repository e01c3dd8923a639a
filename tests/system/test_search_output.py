"""pulsard-search exits with 0 only if its output holds the result of this very search."""

import contextlib
import fcntl
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from astronomy import write_dat
from samples import WorkUnit, assert_pulsar_found, make_unit, read_result
from searching import command, read_checkpoint, run, wait_for

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def unit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_unit(tmp_path)


def test_the_same_search_again_is_skipped_wherever_its_inputs_are(build, unit):
    run(build, unit.arguments("out"))
    header = Path("out").read_text().split("\n\n")[0].splitlines()
    assert len(header) == 6 and re.fullmatch(r"% ERP git id: \S{1,40}", header[4])
    unit.series = unit.series.rename("moved.bin4")
    assert "skipped" in run(build, unit.arguments("out")).stderr


def test_another_searchs_result_is_refused_and_kept(build, unit, tmp_path):
    run(build, unit.arguments("out"))
    first = Path("out").read_text()
    other = make_unit(tmp_path, "other", seed=2, templates=7)
    other.zap.write_text("50 51\n")
    for arguments in (
        WorkUnit(other.series, unit.bank, unit.zap).arguments("out"),
        WorkUnit(unit.series, other.bank, unit.zap).arguments("out"),
        WorkUnit(unit.series, unit.bank, other.zap).arguments("out"),
        [*unit.arguments("out"), "-f", "300"],
        [word for word in unit.arguments("out") if word != "-W"],
    ):
        assert "comes from another" in run(build, arguments, code=3).stderr
    assert Path("out").read_text() == first


def test_a_corrected_dm_makes_another_result(build, unit):
    values = [(n * n) % 17 for n in range(4096)]
    arguments = ["-i", str(write_dat(Path("x.dat"), values, dm=1)), "-o", "out"]
    run(build, arguments)
    write_dat(Path("x.dat"), values, dm=2)
    assert "comes from another" in run(build, arguments, code=3).stderr


@pytest.mark.parametrize("text", ["", "notes\n", "% User: 0 (unknown)\n\n247.07 40 0.05 1 14.7 7.7 2\n"])
def test_what_is_no_whole_result_is_refused_and_kept(build, unit, text):
    Path("out").write_text(text)
    assert "out exists already" in run(build, unit.arguments("out"), code=3).stderr
    assert Path("out").read_text() == text


def test_a_result_without_a_mark_is_compared(build, unit):
    stored = WorkUnit(*(STORED / f"sample.{end}" for end in ("bin4", "bank", "zap")))
    shutil.copy(STORED / "result-1.cand", "out")
    run(build, stored.arguments("out"))
    assert not list(Path().glob("out.*"))
    said = run(build, unit.arguments("out"), code=3).stderr
    assert_pulsar_found(read_result(re.search(r"kept as (\S+)", said)[1]))
    assert Path("out").read_text() == (STORED / "result-1.cand").read_text()


def test_a_merged_result_does_not_pass_for_its_first_part(build, unit):
    lines = unit.bank.read_text().splitlines(keepends=True)
    for name, part in (("b", lines[1:]), ("a", lines[:1])):
        unit.bank.write_text("".join(part))
        run(build, unit.arguments(name))
    run(build, ["merge", "-o", "out", "a", "b"], None)
    run(build, unit.arguments("out"), code=3)


def test_a_slot_skips_the_official_programs_parts_and_redoes_an_empty_one(build, unit):
    Path("init_data.xml").touch()
    Path("one").write_text("% ERP git id: 0123abcd\n\n%DONE%\n")
    Path("two").touch()
    run(build, [*unit.arguments("one"), "-i", unit.series, "-o", "two"])
    assert read_result("one") == []
    assert_pulsar_found(read_result("two"))


def test_an_output_that_appears_meanwhile_costs_neither_result(build, unit, tmp_path):
    long = make_unit(tmp_path, "long", templates=200, seed=2)
    arguments = [*long.arguments("out"), "-c", "c", "--checkpoint-seconds", "0.01"]
    with subprocess.Popen(command(build, arguments), stderr=subprocess.PIPE, text=True) as search:
        wait_for(lambda: read_checkpoint(Path("c"))["done"], "a checkpoint")
        search.send_signal(signal.SIGSTOP)
        try:
            run(build, unit.arguments("out"))
            first = Path("out").read_text()
        finally:
            search.send_signal(signal.SIGCONT)
        said = search.stderr.read()
    assert search.returncode == 3
    assert Path("out").read_text() == first
    assert_pulsar_found(read_result(re.search(r"kept as (\S+)", said)[1]))


def has_open(process, name):
    with contextlib.suppress(OSError):
        return any(link.readlink().name == name for link in Path(f"/proc/{process.pid}/fd").iterdir())
    return False


def test_of_two_searches_that_end_together_one_is_done(build, unit):
    with open("out.pulsard.tmp", "w") as first:
        fcntl.flock(first, fcntl.LOCK_EX)
        second = subprocess.Popen(command(build, unit.arguments("out")), stderr=subprocess.PIPE, text=True)
        wait_for(lambda: second.poll() is not None or has_open(second, first.name), "the second's turn")
        first.write("%DONE%\n")
        first.flush()
        Path(first.name).rename("out")
    said = second.communicate()[1]
    assert second.returncode == 3
    assert read_result("out") == []
    assert_pulsar_found(read_result(re.search(r"kept as (\S+)", said)[1]))


def test_soft_links_are_plain_files_outside_a_slot(build, unit):
    Path("link.bin4").write_text(f"<soft_link>{unit.series}</soft_link>\n")
    run(build, ["-i", "link.bin4", "-o", "out", *unit.flags], code=3)
    Path("out").write_text("<soft_link>elsewhere</soft_link>\n")
    run(build, unit.arguments("out"), code=3)
    assert not Path("elsewhere").exists()
