"""The worker, on the cpu back end. Tests of GPU faults are in test_devices.py."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from samples import assert_pulsar_found, make_unit, read_result
from worker import PATIENCE_S, Worker

ENDLESS = 20000  # templates that no test waits for


@pytest.fixture
def worker(build, tmp_path):
    with Worker(build, "--cache-dir", tmp_path / "cache") as started:
        started.ready = started.expect("ready")
        yield started


def search_alone(build, unit, output):
    subprocess.run([build / "pulsard-search", "--backend", "cpu", *unit.arguments(output)], check=True)
    return read_result(output)


def test_a_task_goes_through_each_stage(build, worker, tmp_path):
    unit = make_unit(tmp_path)
    worker.start("a", tmp_path, unit)
    ended = worker.expect("ended")
    stages = [message["type"] for message in worker.heard if message["type"] != "progress"]
    assert stages == ["ready", "prepared", "searched", "ended"]
    assert worker.expect("prepared")["work"] == 8 * 3 * 2**16
    assert (ended["outcome"], ended["fraction"], ended["error"]) == ("done", 1, None)
    assert 0 < ended["times"]["gpu_s"] <= ended["times"]["elapsed_s"]
    assert_pulsar_found(read_result(tmp_path / "a.cand"))
    assert read_result(tmp_path / "a.cand") == search_alone(build, unit, tmp_path / "alone.cand")
    assert not list(tmp_path.glob("*.checkpoint*"))


def test_a_prepared_task_waits_and_its_clock_stands_still(worker, tmp_path):
    unit = make_unit(tmp_path)
    worker.prepare("ahead", tmp_path, unit.arguments("ahead.cand"))
    worker.expect("prepared", id="ahead")
    worker.start("other", tmp_path, unit)
    worker.expect("ended", id="other")
    worker.send("stop", id="ahead")
    ended = worker.expect("ended", id="ahead")
    assert (ended["outcome"], ended["times"]["elapsed_s"], ended["times"]["gpu_s"]) == ("stopped", 0, 0)


def test_sharers_times_add_up(worker, tmp_path):
    unit = make_unit(tmp_path, templates=100)
    worker.send("configure", duty=0)
    for name in "abc":
        worker.start(name, tmp_path, unit)
        worker.expect("prepared", id=name)
    worker.send("configure", duty=1)
    times = [worker.expect("ended", id=name, outcome="done")["times"] for name in "abc"]
    assert sum(each["gpu_s"] for each in times) <= max(each["elapsed_s"] for each in times)
    for each in times:
        assert each["gpu_s"] / 2 < each["wait_s"] <= each["elapsed_s"] - each["gpu_s"] + 1e-6
    assert read_result(tmp_path / "a.cand") == read_result(tmp_path / "c.cand")

    ticks = Path(f"/proc/{worker.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    used = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    assert worker.ready["cpu_s"] + sum(each["cpu_s"] for each in times) == pytest.approx(used, abs=0.03)


def test_groups_share_by_weight(worker, tmp_path):
    unit = make_unit(tmp_path, templates=ENDLESS)
    worker.send("configure", duty=0)
    for name, weight in (("light", 1), ("heavy", 3)):
        worker.start(name, tmp_path, unit, group=name, weight=weight)
        worker.expect("prepared", id=name)
    worker.send("configure", duty=1)
    worker.expect("progress", lambda message: message["times"]["gpu_s"] > 0.9, id="heavy")
    worker.send("quit")
    light, heavy = (worker.expect("ended", id=name)["times"]["gpu_s"] for name in ("light", "heavy"))
    assert heavy / (light + heavy) == pytest.approx(0.75, abs=0.05)


def test_stops_and_restarts_leave_the_result_unchanged(build, worker, tmp_path):
    unit = make_unit(tmp_path, templates=300)
    worker.send("configure", checkpoint_s=0.02)
    worker.start("a", tmp_path, unit)
    worker.expect("progress", checkpointed=True)
    worker.send("stop", id="a")
    stopped = worker.expect("ended", outcome="stopped")
    worker.start("a", tmp_path, unit)
    assert worker.expect("prepared")["fraction"] == 0
    assert 0 < worker.expect("prepared")["fraction"] == stopped["fraction"] < 1
    worker.expect("ended", outcome="done")
    assert read_result(tmp_path / "a.cand") == search_alone(build, unit, tmp_path / "alone.cand")


@pytest.mark.parametrize("how", ["quit", "SIGTERM"])
def test_it_leaves_with_checkpoints(build, worker, tmp_path, how):
    unit = make_unit(tmp_path, templates=ENDLESS)
    worker.start("a", tmp_path, unit)
    worker.expect("progress", lambda message: message["fraction"] > 0)
    if how == "quit":
        worker.send("quit")
    else:
        worker.process.send_signal(signal.SIGTERM)
    stopped = worker.expect("ended", outcome="stopped")
    assert worker.process.wait(PATIENCE_S) == 0
    with Worker(build, "--cache-dir", tmp_path / "cache") as successor:
        successor.start("a", tmp_path, unit)
        assert successor.expect("prepared")["fraction"] == stopped["fraction"] > 0


def test_a_read_that_hangs_holds_up_nothing_else(worker, tmp_path):
    stuck = make_unit(tmp_path, "stuck")
    stuck.bank.unlink()
    os.mkfifo(stuck.bank)
    worker.start("stuck", tmp_path, stuck)
    worker.start("fine", tmp_path, make_unit(tmp_path))
    worker.expect("ended", id="fine", outcome="done")
    worker.send("quit")
    worker.expect("ended", id="stuck")
    assert worker.process.wait(PATIENCE_S) == 0


def test_it_dies_with_the_daemon(worker, tmp_path):
    worker.start("a", tmp_path, make_unit(tmp_path, templates=ENDLESS))
    worker.expect("prepared")
    worker.hang_up()
    assert worker.process.wait(PATIENCE_S) == 0


def test_a_bundle_is_one_task_and_skips_what_is_done(worker, tmp_path):
    units = [make_unit(tmp_path, name, seed=seed) for seed, name in enumerate("xyz")]
    pairs = [word for unit in units for word in ("-i", unit.series.name, "-o", f"{unit.series.stem}.cand")]
    (tmp_path / "x.cand").write_text("%DONE%\n")
    worker.prepare("bundle", tmp_path, pairs + units[0].flags)
    worker.run("bundle")
    ended = worker.expect("ended", outcome="done")
    assert [message["type"] for message in worker.heard].count("searched") == 1
    assert worker.expect("prepared")["fraction"] == pytest.approx(1 / 3)
    assert ended["times"]["gpu_s"] <= ended["times"]["elapsed_s"]
    assert read_result(tmp_path / "x.cand") == []
    assert read_result(tmp_path / "y.cand") != read_result(tmp_path / "z.cand") != []

    worker.prepare("again", tmp_path, pairs + units[0].flags)
    assert worker.expect("ended", id="again")["outcome"] == "done"


def test_bad_tasks_fail_alone(worker, tmp_path):
    unit = make_unit(tmp_path, templates=40)
    worker.start("good", tmp_path, unit)
    cases = {
        "missing": (["-i", "absent.bin4", "-o", "out", *unit.flags], 3, "absent.bin4"),
        "flag": ([*unit.arguments("out"), "-P", "99"], 4, "99"),
        "help": (["--help"], 5, "search"),
        "unwritable": (unit.arguments("no/such/folder/out"), 3, "folder"),
        "overlap": (
            [*unit.arguments("r.pulsard.tmp"), "-i", str(unit.series), "-o", "r"],
            4,
            "r.pulsard.tmp",
        ),
    }
    for name, (args, exit_code, named) in cases.items():
        worker.prepare(name, tmp_path, args)
        worker.run(name)
        ended = worker.expect("ended", id=name)
        assert (ended["outcome"], ended["exit_code"]) == ("failed", exit_code)
        assert named in ended["error"]
    assert worker.expect("ended", id="good", outcome="done")["least_bytes"] > unit.series.stat().st_size


def test_the_result_names_its_author(worker, tmp_path):
    author = {"user_id": 7, "user_name": "Jocelyn", "host_id": 9, "host_cpid": "abc"}
    worker.send("prepare", id=1, dir=tmp_path, args=make_unit(tmp_path).arguments("out"), author=author)
    worker.run(1)
    worker.expect("ended", id=1, outcome="done")
    assert (tmp_path / "out").read_text().startswith("% User: 7 (Jocelyn)\n% Host: 9 (abc)\n")


def test_a_device_that_is_not_there_is_refused(build, tmp_path):
    with Worker(build, "--cache-dir", tmp_path, device="0000:99:00.0") as worker:
        assert "0000:99:00.0" in worker.expect("refused")["reason"]
        assert worker.process.wait(PATIENCE_S) != 0


def test_the_trace_shows_each_turn(build, tmp_path, capfd):
    unit = make_unit(tmp_path, templates=30)
    with Worker(build, "--trace", tmp_path / "trace.json", "--cache-dir", tmp_path) as worker:
        for name in "ab":
            worker.start(name, tmp_path, unit)
        for name in "ab":
            worker.expect("ended", id=name)
        worker.send("quit")
        worker.process.wait(PATIENCE_S)
    assert "the time went" in capfd.readouterr().err
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = [event["tid"] for event in events if event.get("args", {}).get("name") == unit.series.name]
    assert len(tracks) == 2
    for track in tracks:
        turns = [event for event in events if event["tid"] == track and event["name"] == "templates"]
        assert sum(turn["args"]["count"] for turn in turns) == 30
    slices = sorted((e["ts"], e["ts"] + e["dur"]) for e in events if e.get("cat") in ("turn", "gap"))
    for before, after in zip(slices, slices[1:], strict=False):
        assert before[1] == pytest.approx(after[0], abs=0.01), "turns and gaps tile the timeline"
