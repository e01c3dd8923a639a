"""pulsard deletes and replaces only what it made."""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from daemon import ON_CPU
from samples import make_unit, read_result
from searching import command, run

MINE = b"a user's own\n"
STORED = Path(__file__).parent / "stored"
CHECKPOINT = (STORED / "checkpoint-1").read_bytes()


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(MINE)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def unit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_unit(tmp_path, samples=1 << 14)


@pytest.mark.parametrize("words", [["run", "--until-idle"], ["status"]])
@pytest.mark.parametrize(
    "names", ["checkpoints/2024-model.pt", "slots/0/a", "transfers/invoice.pdf", "token lock", "notes.txt"]
)
def test_a_folder_that_was_never_a_state_is_refused(pulsard, words, names):
    plant(pulsard.state, *names.split())
    before = contents(pulsard.state)
    assert "is not a state folder" in pulsard.command(*words, check=False).stderr
    assert contents(pulsard.state) == before


def test_another_program_s_database_does_not_make_a_state(pulsard):
    pulsard.state.mkdir()
    with closing(sqlite3.connect(pulsard.state / "state.db")) as database:
        database.executescript("PRAGMA user_version = 1; CREATE TABLE tasks (name)")
    before = contents(pulsard.state)
    assert "is not a state folder" in pulsard.command("status", check=False).stderr
    assert contents(pulsard.state) == before


def test_a_mount_point_and_a_first_start_that_was_killed_become_a_state(pulsard):
    plant(pulsard.state, "lost+found/#12", ".snapshot/a", "lock", "state.db.pulsard.tmp")
    (pulsard.state / "checkpoints").mkdir()
    assert pulsard.report() == []


def test_a_folder_that_holds_only_the_preferences_override_becomes_a_state(pulsard):
    pulsard.state.mkdir()
    text = "<global_preferences><disk_max_used_gb>7</disk_max_used_gb></global_preferences>"
    (pulsard.state / "global_prefs_override.xml").write_text(text)
    assert pulsard.report() == []
    assert (pulsard.state / "global_prefs_override.xml").read_text() == text


def test_a_receipt_whose_writer_was_killed_is_swept(pulsard, tmp_path):
    pulsard.env["XDG_STATE_HOME"] = str(tmp_path)
    plant(tmp_path / "pulsard-receipts", "a.json.pulsard.tmp", "notes.tmp")
    pulsard.command("collect")
    assert os.listdir(tmp_path / "pulsard-receipts") == ["notes.tmp"]


def test_the_start_sweeps_only_names_of_its_own(pulsard):
    pulsard.status()
    names = ["checkpoints/2024-model.pt", "slots/0/a", "slots/1st/a", "transfers/a.pdf", "transfers/b/a.pdf"]
    ours = ["checkpoints/7.tmp", "checkpoints/7.pulsard.tmp", "slots/7/a", "transfers/b/a.plain"]
    plant(pulsard.state, *names, *ours)
    pulsard.run_until_idle(*ON_CPU)
    assert [name for name in names + ours if (pulsard.state / name).exists()] == names


@pytest.mark.parametrize(
    ("flag", "name"), [("-c", "x"), ("-c", "x.previous"), ("--times", "x"), ("--trace", "x")]
)
@pytest.mark.parametrize(
    "data",
    [(STORED / "result-1.cand").read_bytes(), bytes(1 << 17), bytes(600) + MINE],
    ids=["result", "silence", "padded"],
)
def test_the_search_replaces_no_file_of_another_kind(build, unit, tmp_path, flag, name, data):
    (tmp_path / name).write_bytes(data)
    before = contents(tmp_path)
    (line,) = run(build, [*unit.arguments("out"), flag, "x"], code=4).stderr.splitlines()
    assert f"{flag}: writing would replace {name}," in line
    assert contents(tmp_path) == before


DAMAGED = {
    "empty": b"",
    "cut in its first word": CHECKPOINT[:5],
    "cut in its checksum": CHECKPOINT[:22],
    "cut": CHECKPOINT[:300],
    "zeroed": bytes(len(CHECKPOINT)),
    "without its first sector": bytes(512) + CHECKPOINT[512:],
    "without its end": CHECKPOINT[:512].ljust(len(CHECKPOINT), b"\0"),
    "flipped": b"q" + CHECKPOINT[1:],
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_checkpoint_costs_only_a_restart(build, unit, tmp_path, damage):
    for name in ("c", "c.previous"):
        (tmp_path / name).write_bytes(DAMAGED[damage])
    assert "starts from the beginning" in run(build, [*unit.arguments("out"), "-c", "c"]).stderr
    assert read_result(tmp_path / "out") and not list(tmp_path.glob("c*"))


def test_earlier_times_and_traces_are_rewritten_and_a_user_s_tmp_files_stay(build, unit, tmp_path):
    names = ["one.tmp", "c.tmp", "times.tmp"]
    plant(tmp_path, *names)
    seen = set()
    for output in ("one", "two"):
        run(build, [*unit.arguments(output), "-c", "c", "--times", "times", "--trace", "trace"])
        seen |= {(tmp_path / name).read_bytes() for name in ("times", "trace")}
    assert len(seen) == 4
    assert [(tmp_path / name).read_bytes() for name in names] == [MINE] * 3
    run(build, [*unit.arguments("n" * 251), "--trace", os.devnull])


@pytest.mark.parametrize("name", ["trace", "trace.2"])
def test_the_daemon_traces_over_no_file_of_a_user_s(pulsard, tmp_path, name):
    plant(tmp_path, name)
    done = pulsard.command("run", "--until-idle", "--trace", "trace", check=False)
    assert done.returncode == 1 and f"{name}, which is not a trace" in done.stderr


def test_the_search_writes_through_links(build, unit, tmp_path):
    (tmp_path / "far").mkdir()
    names = ["c", "out", "times"]
    for name in names:
        (tmp_path / name).symlink_to(f"far/{name}")
    run(build, [*unit.arguments("out"), "-c", "c", "--checkpoint-seconds", 0, "--times", "times"])
    assert all((tmp_path / name).is_symlink() for name in names)
    assert sorted(os.listdir(tmp_path / "far")) == ["out", "times"]


@pytest.mark.parametrize("words", [["simulate"], ["bank", "--from", STORED / "sample.bank"]])
def test_a_link_that_leads_nowhere_is_no_free_name(build, tmp_path, words):
    (tmp_path / "a.tim").symlink_to("unmounted/a.tim")
    assert "exists already" in run(build, [*words, "-o", tmp_path / "a.tim"], None, 3).stderr
    assert (tmp_path / "a.tim").is_symlink()


def test_a_file_that_appears_during_the_work_is_kept(build, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    words = ["bank", "--from", tmp_path / "pipe", "-o", tmp_path / "new"]
    with subprocess.Popen(command(build, words, None)) as process, open(tmp_path / "pipe", "w") as pipe:
        plant(tmp_path, "new")
        pipe.write("1000 0 0\n")
    assert process.returncode == 3 and (tmp_path / "new").read_bytes() == MINE
    assert sorted(os.listdir(tmp_path)) == ["new", "pipe"]


@pytest.fixture
def inspect(build, unit):
    run(build, unit.arguments("sample.cand"))
    return ["inspect", "sample.cand", "--series", unit.series, "-o", "site"]


@pytest.mark.parametrize(
    "name",
    [
        "index.html",
        "candidates.csv",
        "candidates.json",
        "candidate-1.svg",
        "candidate-1.par",
        "prepfold.sh",
        "psrfold.candfile",
    ],
)
def test_inspect_replaces_no_file_of_a_user_s(build, inspect, tmp_path, name):
    plant(tmp_path / "site", name)
    assert f"would replace site/{name}," in run(build, inspect, None, 4).stderr
    assert contents(tmp_path / "site") == {tmp_path / "site" / name: MINE}


def test_inspect_rewrites_and_removes_only_its_own(build, inspect, tmp_path):
    site = tmp_path / "site"
    plant(site, "candidate-90.svg", "candidate-90.par", "candidate-91.par.pulsard.tmp")
    run(build, inspect, None)
    run(build, inspect, None)
    with open(site / "candidate-1.par", "a") as refined:
        refined.write("F1 -1e-15\n")
    run(build, [*inspect, "--plots", 0], None)
    kept = sorted(path.name for path in site.glob("candidate-*"))
    assert kept == ["candidate-1.par", "candidate-90.par", "candidate-90.svg"]


@pytest.mark.parametrize(
    ("info", "kept"),
    [
        (None, ""),
        ("<app_info><file_info><name>mine</name></file_info></app_info>", "app_info.xml mine"),
        ("<app_info><file_in", "app_info.xml mine fetched"),
    ],
)
def test_a_detach_leaves_the_volunteers_files(pulsard, project, info, kept):
    project.attach(pulsard)
    folder = project.folder(pulsard)
    plant(folder, "app_config.xml", "mine", "fetched")
    if info:
        (folder / "app_info.xml").write_text(info)
    pulsard.command("project", project.url, "detach")
    assert {path.name for path in folder.iterdir()} == {"app_config.xml", *kept.split()}


def test_merge_keeps_a_file_that_appears_while_it_reads(build, unit):
    run(build, unit.arguments("part"))
    os.mkfifo("pipe")
    words = [build / "pulsard-search", "merge", "-o", "whole", "pipe"]
    with subprocess.Popen(words) as merge, Path("pipe").open("wb") as pipe:
        Path("whole").write_bytes(MINE)
        pipe.write(Path("part").read_bytes())
    assert merge.returncode == 3 and Path("whole").read_bytes() == MINE
