"""Weights, mixing rules, memory and the automatic count, on scripted cards."""

import pytest
from daemon import ON_CPU, wait_for
from samples import assert_same_candidates, make_unit, read_result


def test_two_of_one_and_at_most_one_of_another_on_each_card(host):
    host.env["CARD_COUNT"] = "3"
    host.configure("tasks_per_gpu = 3\napp b { max_per_gpu = 1 }\napp a { min_per_gpu = 2 }\n")
    host.submit("b", 12)
    host.start().expect("b", "b", "b")
    assert all("max_per_gpu" in device["spare_reason"] for device in host.status()["devices"])
    host.submit("a", 15)
    for turn in range(6):
        host.expect("aab", "aab", "aab")
        host.finish([task for task in host.running() if task["app"] == "ab"[turn % 2]][turn // 2])
    host.expect("aab", "aab", "aab")


def test_never_together_and_only_on_one_card(host):
    host.env["CARD_COUNT"] = "3"
    host.configure(
        'tasks_per_gpu = 2\napp a { use_gpus = "GPU-0, 0000:01:00.0" }\n'
        "app b {\n never_with = a\n use_gpus = gpu-0\n}\n"
    )
    host.submit("a", 10)
    host.start().expect("aa", "aa", "")
    assert "use_gpus" in host.reasons()[2]
    host.command("set", "use_gpus", "GPU-1", "--app", "a")
    host.expect("", "aa", "")
    host.submit("b", 1)
    host.expect("b", "aa", "")
    host.command("set", "use_gpus", "--unset", "--app", "a")
    wait_for(lambda: "never_with" in host.status()["devices"][0]["spare_reason"], "the reason")
    assert host.mix() == ["b", "aa", ""]


def test_a_limit_for_the_host_and_a_count_for_one_application_on_one_card(host):
    host.env["CARD_COUNT"] = "2"
    host.configure("gpu GPU-1 { app a { tasks_per_gpu = 4 } }\n")
    host.submit("a", 8)
    host.start().expect("a", "aaaa")
    host.command("set", "max_concurrent", "2", "--project", "local")
    wait_for(lambda: "".join(host.mix()) == "aa", "two tasks")
    assert "max_concurrent" in " ".join(task["waiting"] or "" for task in host.status()["tasks"])


def test_a_failed_allocation_defers_the_task(host):
    host.env["ROOM"] = "2"
    host.submit("a", 4)
    host.start("--tasks-per-gpu", "4")
    wait_for(lambda: "no room" in "".join(task["waiting"] or "" for task in host.status()["tasks"]), "a wait")
    for left in "aa", "aa", "aa", "a":
        host.expect(left)
        host.finish(host.running()[0])
    assert [record["state"] for record in host.report()] == ["done"] * 4


@pytest.mark.parametrize(("room", "count", "verdict"), [(99, 4, "gained less"), (3, 3, "memory")])
def test_auto_stops_at_the_plateau_or_when_memory_is_full(host, room, count, verdict):
    host.env["ROOM"] = str(room)
    host.configure("auto_seconds = 0.6\n")
    host.submit("a", 12)
    host.start("--tasks-per-gpu", "auto")
    (tuning,) = wait_for(lambda: [each for each in host.status()["tuning"] if each["settled"]], "a verdict")
    assert tuning["count"] == count
    assert verdict in tuning["verdict"]
    speedups = [trial["speedup"] for trial in tuning["trials"]]
    assert speedups == pytest.approx([1, 2, 3, 4, 4][: 5 if count == 4 else 3], rel=0.02)
    host.expect("a" * count)
    assert "3 at once: throughput" in host.command("status").stdout
    assert host.stop() == 0
    host.configure("auto_seconds = 600\n")
    host.start("--tasks-per-gpu", "auto").expect("a" * count)
    assert host.status()["tuning"][0]["trials"][:2] == tuning["trials"][:2]
    assert host.stop() == 0
    host.command("set", "tasks_per_gpu", "auto")
    host.start().expect("a")
    assert not host.status()["tuning"][0]["trials"][1:]
    host.command("set", "tasks_per_gpu", "2")
    assert host.status()["tuning"] == []


def test_weights_and_sync_change_for_running_tasks_and_spinning_reserves_a_core(host):
    host.configure("tasks_per_gpu = 2\napp b { sync = spin }\n")
    host.submit("a", 4)
    host.submit("b", 4)
    host.start().expect("ab")
    wait_for(lambda: [host.last_run(app).get("sync") for app in "ab"] == ["block", "spin"], "both to run")
    assert host.status()["cores"]["reserved"] == 1
    before = {task["id"] for task in host.running()}
    host.command("set", "weight", "2.5", "--app", "a")
    host.command("set", "sync", "spin", "--app", "a")
    wait_for(lambda: host.last_run("a")["sync"] == "spin", "the change")
    assert [host.last_run(app)["weight"] for app in "ab"] == [2.5, 1]
    assert {task["id"]: task["cpus"] for task in host.running()} == dict.fromkeys(before, 1)


def test_changes_and_pauses_lose_no_work_in_the_real_search(pulsard, tmp_path):
    unit = make_unit(tmp_path, templates=150)
    twin = tmp_path / f"twin{unit.series.suffix}"
    twin.write_bytes(unit.series.read_bytes())
    pulsard.command("submit", *unit.flags, unit.series, twin)
    pulsard.start(*ON_CPU, "--tasks-per-gpu", "2", "--until-idle")
    wait_for(lambda: sum(bool(task["started"]) for task in pulsard.status()["tasks"]) == 2, "both to start")
    pulsard.command("set", "tasks_per_gpu", "1")
    pulsard.command("pause", "--wait")
    assert pulsard.status()["counts"]["ready"] == 2
    pulsard.command("resume")
    assert pulsard.wait() == 0
    assert_same_candidates(*(read_result(record["output"]) for record in pulsard.report()))
