"""What earlier releases wrote still opens. The samples in stored/ are never made anew; add to them."""

import gzip
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from daemon import ON_CPU
from samples import WorkUnit, assert_same_candidates, read_result
from trial import ask, counted

STORED = Path(__file__).parent / "stored"


def test_state_of_version_1(pulsard):
    pulsard.state.mkdir()
    (pulsard.state / "state.db").write_bytes(gzip.decompress((STORED / "state-1.db.gz").read_bytes()))
    assert pulsard.command("status").stderr == ""
    status = pulsard.status()
    counts = {row["name"]: (row["counts"]["ready"], row["counts"]["fetching"]) for row in status["projects"]}
    assert counts == {"local": (1, 0), "Loopback": (0, 1)}
    assert [(task["task"], task["suspended"]) for task in status["tasks"]] == [("sample-2", True)]
    assert [(record["task"], record["state"]) for record in pulsard.report()] == [("sample-1", "aborted")]
    assert any(
        "tasks_per_gpu" in line and "3" in line for line in pulsard.command("config").stdout.split("\n")
    )


def test_counters_candidates_and_orders_of_version_1(pulsard):
    pulsard.state.mkdir()
    (pulsard.state / "state.db").write_bytes(gzip.decompress((STORED / "state-1-ended.db.gz").read_bytes()))
    pulsard.start(*ON_CPU)
    assert counted(pulsard) == 1
    assert [order["mode"] for order in pulsard.status()["orders"]] == ["pause"]
    best = json.loads(ask(pulsard, "/api/candidates?id=1"))["candidates"][0]
    assert (best["frequency_hz"], best["orbit_period_s"]) == (247.0703125, 40)
    assert pulsard.stop() == 0


def test_outcomes_of_version_2(pulsard):
    pulsard.state.mkdir()
    (pulsard.state / "state.db").write_bytes(gzip.decompress((STORED / "state-2.db.gz").read_bytes()))
    pulsard.start(*ON_CPU)
    assert json.loads(ask(pulsard, "/api/outcomes")) == {"open": 1, "done": 1, "failed": 1}
    assert pulsard.command("stderr", "sample_0").stdout == "out of memory\n"
    assert pulsard.stop() == 0


def test_a_newer_copy_is_not_taken_for_a_damaged_one(pulsard):
    pulsard.status()
    with closing(sqlite3.connect(pulsard.state / "mirror.db")) as mirror:
        mirror.executescript("PRAGMA user_version = 513; UPDATE seal SET version = 513")
    before = {path: path.read_bytes() for path in pulsard.state.glob("*.db")}
    assert "newer release" in pulsard.command("run", check=False).stderr
    assert {path: path.read_bytes() for path in pulsard.state.glob("*.db")} == before


def test_checkpoint_and_result_of_version_1(build, tmp_path):
    unit = WorkUnit(*(STORED / f"sample.{end}" for end in ("bin4", "bank", "zap")))
    shutil.copy(STORED / "checkpoint-1", tmp_path / "c")
    search = [build / "pulsard-search", "--backend", "cpu", *unit.arguments("out"), "-c", "c"]
    said = subprocess.run(search, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    assert "this checkpoint" not in said
    assert_same_candidates(read_result(STORED / "result-1.cand"), read_result(tmp_path / "out"))
    inspect = [build / "pulsard", "inspect", STORED / "result-1.cand"]
    assert (
        "247.07" in subprocess.run(inspect, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    )


def test_receipt_of_version_1(pulsard):
    pulsard.env["XDG_STATE_HOME"] = str(pulsard.folder)
    batch = "0b8f6c1e-52d4-4a7b-9c3e-7f1a2b3c4d5e"
    path = pulsard.folder / "pulsard-receipts" / f"{batch}.json"
    path.parent.mkdir()
    receipt = {"batch": batch, "out_dir": str(pulsard.folder), "outputs": {"a.cand": "a.bin4"}, "first_id": 1}
    receipt["state_dir"] = str(pulsard.state)
    path.write_text(json.dumps(receipt | {"version": 999}))
    assert "newer release" in pulsard.command("collect", check=False).stderr
    path.write_text(json.dumps(receipt | {"version": 1}))
    pulsard.command("collect")
    assert not path.exists()  # nothing of its batch is left to come
