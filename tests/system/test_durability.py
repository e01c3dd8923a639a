"""Kills, power cuts, damaged files and failing disks. kills.py and soak.py have the long runs."""

import random
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing

import faults
import kills
import pytest
import soak
from daemon import ON_CPU, wait_for
from loopback import KEY
from samples import make_unit, read_result
from trial import Trial, counted, soon


def flip(data, place, bit=0):
    return data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :]


DAMAGES = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "flipped": lambda data: flip(data, data.index(KEY.encode() if KEY.encode() in data else b"hits") + 3),
}


def spoil(path, damage):
    path.write_bytes(damage(path.read_bytes()))


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return [line for line in database.iterdump() if '"seal"' not in line]


@pytest.fixture
def trial(build, tmp_path):
    with Trial(build, tmp_path, settings={"disk_stall_seconds": 0.3}) as made:
        yield made


def test_random_kills_and_power_cuts_lose_and_double_nothing(build, tmp_path):
    assert kills.kill_at_random(build, tmp_path, count=12, seed=1)["tasks"] >= 5


@pytest.mark.parametrize("step", [2, 19, 36, 47])
def test_a_power_cut_before_a_durable_write(build, tmp_path, step):
    assert kills.kill_at_write(build, tmp_path, step)


def test_a_short_soak_keeps_its_descriptors_records_and_counters(build, tmp_path):
    figures = soak.soak(build, tmp_path, ["worker", "network", "stalled"], 40)
    assert figures[-1]["descriptors"] <= figures[0]["descriptors"] + 8  # connections come and go


def test_damage_to_any_one_database_loses_nothing(trial):
    trial.add(1, 1)
    trial.finish()
    trial.add(1, 1)
    state = trial.pulsard.state
    whole = dump(state / "state.db")
    for name in ("state.db", "mirror.db", "accounts.db"):
        for damage in DAMAGES.values():
            spoil(state / name, damage)
            assert f"{name} is damaged" in trial.pulsard.command("status").stderr
            assert dump(state / "state.db") == dump(state / "mirror.db") == whole
    trial.finish()
    assert len(trial.project.hosts) == 1


def test_no_flipped_bit_changes_the_state(trial):
    trial.add(3, 0)
    database, chance = trial.pulsard.state / "state.db", random.Random(1)
    whole, data = dump(database), database.read_bytes()
    header = [(18, 2), (19, 2), (47, 3), (59, 1), (63, 1), (60, 6)]  # versions of the file and the layout
    used = [place for place, byte in enumerate(data) if byte]
    for place, bit in header + [(chance.choice(used), chance.randrange(8)) for _ in range(25)]:
        database.write_bytes(flip(data, place, bit))
        trial.pulsard.command("status")
        assert dump(database) == whole, (place, bit)


def test_a_damaged_journal_takes_back_no_commit(trial):
    trial.add(1, 2)
    trial.launch()
    soon(lambda: len(trial.project.reported) == 2 and counted(trial.pulsard) == 3, "the tasks")
    trial.note_records()
    trial.kill()
    spoil(trial.pulsard.state / "state.db-wal", lambda data: flip(data, 100))
    trial.finish()
    assert len(trial.project.hosts) == 1


def test_the_account_outlasts_both_databases(trial):
    trial.add(0, 2)
    trial.finish()
    trial.add(0, 1)
    trial.project.misbehave("download", faults.stall(reached := threading.Event()))
    trial.launch()
    wait_for(reached.is_set, "a download")
    trial.kill()
    for path in [*trial.pulsard.state.glob("state.db*"), *trial.pulsard.state.glob("mirror.db*")]:
        spoil(path, DAMAGES["zeroed"])

    (record,) = trial.pulsard.run_until_idle(*ON_CPU)
    assert (record["task"], record["state"]) == ("p2_0", "done") and record["id"] > 3
    assert "accounts and settings are restored" in trial.pulsard.log()
    assert len(trial.project.reported) == 3 and len(trial.project.hosts) == 1
    trial.check_sequence_numbers()


def test_state_with_no_whole_copy_is_refused_untouched(pulsard):
    pulsard.status()
    for path in pulsard.state.glob("*.db"):
        path.write_bytes(b"rubbish" * 100)
    result = pulsard.command("run", check=False)
    assert result.returncode == 1 and "no copy is whole" in result.stderr
    assert [path.read_bytes() for path in pulsard.state.glob("*.db")] == [b"rubbish" * 100] * 3


def test_a_damaged_checkpoint_gives_way_to_the_one_before(build, tmp_path):
    unit = make_unit(tmp_path, samples=1 << 14, templates=4000)  # still running when it is stopped
    search = [build / "pulsard-search", "--backend", "cpu", *unit.arguments("out"), "-c", "c"]
    with subprocess.Popen([*search, "--checkpoint-seconds", "0"], cwd=tmp_path) as process:
        soon((tmp_path / "c.previous").exists, "two checkpoints")
        process.terminate()
    results = []
    for name, damage in ({"whole": bytes} | DAMAGES).items():
        (tmp_path / name).mkdir()
        shutil.copy(tmp_path / "c.previous", tmp_path / name)
        (tmp_path / name / "c").write_bytes(damage((tmp_path / "c").read_bytes()))
        said = subprocess.run(search, cwd=tmp_path / name, check=True, capture_output=True, text=True).stderr
        assert ("goes on from the one before" in said) == (name != "whole")
        assert [path.name for path in (tmp_path / name).iterdir()] == ["out"]
        results.append(read_result(tmp_path / name / "out"))
    assert results == results[:1] * len(results)


@pytest.mark.parametrize(
    ("fault", "words"),
    [("full", "full"), ("read-only", "Read-only"), ("failing", "Input/output"), ("stalled", "not answered")],
)
def test_a_bad_disk_pauses_the_work_and_fails_nothing(build, tmp_path, fault, words):
    with Trial(build, tmp_path, settings={"disk_stall_seconds": 0.3}, templates=100) as trial:
        trial.add(2, 1)
        trial.launch()
        soon(lambda: any(trial.pulsard.state.glob("checkpoints/*")), "a checkpoint")
        with trial.suffering(fault):
            wait_for(lambda: words in (trial.pulsard.status()["devices"][0]["idle_reason"] or ""), "a reason")
            assert words in trial.pulsard.command("status").stdout
            assert words in trial.pulsard.command("report", check=False).stderr
            assert counted(trial.pulsard) is not None
        wait_for(lambda: counted(trial.pulsard) >= 2, "the work to go on")
        assert trial.pulsard.stop() == 0
        trial.finish()


def test_a_disk_that_is_full_at_the_start_is_waited_for(trial):
    trial.add(1, 0)
    with trial.disk.being("full"):
        trial.launch("--until-idle")
        wait_for(lambda: "trying again" in trial.pulsard.log(), "the complaint")
    assert trial.pulsard.wait() == 0
    assert read_result(trial.out / "l0.cand") == trial.right


def test_cancelling_the_last_task_is_answered_before_the_idle_exit(trial):
    trial.add(1, 0)
    trial.pulsard.command("pause")
    trial.pulsard.start("--until-idle", *ON_CPU)
    trial.pulsard.command("task", "l0-1", "cancel")
    assert trial.pulsard.wait() == 0
    assert [record["state"] for record in trial.pulsard.report()] == ["aborted"]
