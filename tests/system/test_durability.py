"""Kills, power cuts, damaged files and failing disks. kills.py and soak.py have the long runs."""

import os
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
from disk import Disk
from loopback import KEY, md5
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


@pytest.mark.parametrize("power", [True, False])
@pytest.mark.parametrize("step", [2, 19, 36, 47])
def test_a_power_cut_or_a_kill_before_a_durable_write(build, tmp_path, step, power):
    assert kills.kill_at_write(build, tmp_path, step, power)


def test_a_checkpoint_whose_writer_was_killed_is_removed_with_the_result(build, tmp_path):
    disk, unit = Disk(build, tmp_path), make_unit(tmp_path, samples=1 << 14, templates=1500)
    search = [build / "pulsard-search", "--backend", "cpu", *unit.arguments("out"), "-c", "c"]
    disk.kill_at(1)
    subprocess.run([*search, "--checkpoint-seconds", "0"], cwd=disk.root, env=os.environ | disk.env)
    assert os.listdir(disk.root) == ["c.pulsard.tmp"]
    subprocess.run(search, cwd=disk.root, check=True)
    assert os.listdir(disk.root) == ["out"]


def test_a_cancelled_task_leaves_no_checkpoint_of_any_kind(trial):
    trial.add(1, 0)
    trial.pulsard.command("pause")
    trial.pulsard.start("--until-idle", *ON_CPU)
    for name in ("1", "1.previous", "1.pulsard.tmp"):
        (trial.pulsard.state / "checkpoints" / name).touch()
    trial.pulsard.command("task", "l0-1", "cancel")
    assert trial.pulsard.wait() == 0
    assert trial.leftovers() == []


def plant(path, data=b"left"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def test_a_download_that_was_killed_once_in_place_leaves_no_packed_copy(trial):
    bank = trial.unit.bank.read_bytes()
    name, folder = f"{md5(bank)[:6]}.bank", trial.project.folder(trial.pulsard)
    trial.add(0, 1)
    trial.pulsard.command("set", "max_transfers", "1")  # so that the bank waits behind the series
    trial.project.misbehave("download", faults.stall(reached := threading.Event()))
    trial.launch()
    wait_for(reached.is_set, "a download")
    trial.pulsard.command("resume")  # answered once all before it is stored
    trial.kill()
    plant(folder / name, bank)
    plant(trial.pulsard.state / "transfers" / folder.name / f"{name}.packed")
    trial.finish()
    assert not any(name in path for _, path, *_ in trial.project.calls)


def test_the_start_removes_what_crashes_have_left(trial):
    trial.add(1, 0)
    transfers = f"transfers/{trial.project.folder(trial.pulsard).name}"
    for name in (
        "slots/1/in",
        "slots/2/in",
        "checkpoints/2.tmp",
        "mirror.db.pulsard.tmp",
        f"{transfers}/gone.plain",
    ):
        plant(trial.pulsard.state / name)
    plant(trial.pulsard.state / "transfers/detached/gone.plain")
    trial.finish()
    assert trial.leftovers() == []


def test_a_detach_without_a_daemon_removes_a_large_folder(pulsard, project):
    project.attach(pulsard)
    for number in range(5000):
        plant(project.folder(pulsard) / str(number) / "file")
    pulsard.command("project", project.url, "detach")
    assert not project.folder(pulsard).exists()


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
    unit = make_unit(tmp_path, samples=1 << 14, templates=1500)  # still running when it is stopped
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


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_disk_that_is_bad_at_the_start_is_waited_for(trial, fault):
    trial.add(1, 0)
    with trial.disk.being(fault):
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
