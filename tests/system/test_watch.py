"""pulsard watch, and what compare makes of its records."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cards import DrmMachine, NvidiaMachine
from daemon import wait_for
from loopback import KEY, File, Project
from played_client import PlayedClient, Task
from stock_client import StockClient

READING_CALLS = {"get_results", "get_state", "get_old_results"}


@pytest.fixture
def client():
    played = PlayedClient()
    yield played
    played.close()


@pytest.fixture
def machine(build, tmp_path, pulsard):
    machine = NvidiaMachine(build, tmp_path, count=2)
    pulsard.env = machine.env
    return machine


@pytest.fixture
def spawn():
    """Starts a process that only waits; `through` a shell, it returns the shell's pid and its child's."""
    processes = []

    def start(through=False):
        words = ["sh", "-c", "exec 3<&0; cat <&3 & echo $!; wait"] if through else ["cat"]
        processes.append(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        return (processes[-1].pid, int(processes[-1].stdout.readline())) if through else processes[-1].pid

    yield start
    for process in processes:
        process.communicate()


def watch(pulsard, client):
    return pulsard.start("--boinc", client.address, command="watch")


def shown(pulsard, name, condition=lambda task: True):
    def find():
        return next((t for t in pulsard.status()["tasks"] if t["task"] == name and condition(t)), None)

    return wait_for(find, f"{name} in the status")


def records(pulsard, count):
    wait_for(lambda: len(pulsard.report()) >= count, f"{count} records")
    return {record["task"]: record for record in pulsard.report()}


def has_gpu_s(seconds):
    return lambda task: (task["gpu_s"] or 0) >= seconds


def test_it_measures_each_tree_on_the_card_that_it_uses(pulsard, machine, client, spawn):
    (wrapper, child), plain, game = spawn(through=True), spawn(), spawn()
    client.tasks += [Task("wrapped", wrapper, "a"), Task("plain", plain, "b", 205)]
    for pid, share in ((child, 0.5), (plain, 0.25), (game, 0.25)):
        machine.use(pid, share, card=1)
    watch(pulsard, client)
    shown(pulsard, "wrapped", has_gpu_s(2.5))
    assert "Watching the BOINC client" in pulsard.command("status").stdout
    client.tasks[0].end()
    client.tasks[1].end(exit_status=42)
    client.tasks[1].reported = True
    found = records(pulsard, 2)

    for name, share, state in (("wrapped", 0.5, "done"), ("plain", 0.25, "failed")):
        record = found[name]
        assert (record["state"], record["device_id"]) == (state, machine.cards[1].uuid)
        assert record["gpu_method"].startswith("nvml-samples") and record["watched"]
        assert (
            abs(record["gpu_s"] - share * record["elapsed_s"]) < record["gpu_error_s"] < record["elapsed_s"]
        )
        assert record["energy_j"] == pytest.approx(200 * share * record["elapsed_s"], rel=0.3)
        assert record["sharers"] == pytest.approx(2, abs=0.3) and record["clock_mhz"] == 1500
        assert {"app": "cat", "app_version": None} in record["shared_with"]
    assert {"app": "b", "app_version": "2.05"} in found["wrapped"]["shared_with"]
    assert found["plain"]["gpu_s"] < 0.7 * found["wrapped"]["gpu_s"]
    assert client.calls <= READING_CALLS


@pytest.mark.parametrize("case", ["MIG", "MPS", "container", "no card"])
def test_a_time_that_cannot_be_known_is_null_with_the_reason(pulsard, machine, client, spawn, tmp_path, case):
    client.tasks.append(Task("hidden", spawn()))
    (tmp_path / "nvidia-cuda-mps-server").symlink_to("/bin/cat")
    with subprocess.Popen([tmp_path / "nvidia-cuda-mps-server"], stdin=subprocess.PIPE) as server:
        machine.use({"MPS": server.pid, "container": 2**22 + 1}.get(case, client.tasks[0].pid), 1)
        machine.faults = {"nvmlInit": 9} if case == "no card" else {}
        machine.set(mig=int(case == "MIG"))
        pulsard.env = machine.env | ({"PULSARD_SENSOR_ROOT": str(tmp_path)} if case == "no card" else {})
        watch(pulsard, client)
        shown(pulsard, "hidden", lambda task: case in (task["gpu_unknown"] or ""))
        client.tasks[0].end()
        record = records(pulsard, 1)["hidden"]
    assert record["gpu_s"] is record["gpu_error_s"] is record["wait_s"] is None
    assert record["gpu_method"] == "unavailable" and case in record["gpu_unknown"]
    assert record["elapsed_s"] > 0 and case in pulsard.command("report").stdout


def test_a_task_that_began_long_before_is_not_guessed_at(pulsard, machine, client, spawn):
    client.tasks.append(Task("old", spawn(), started=time.monotonic() - 600))
    machine.use(client.tasks[0].pid, 1)
    watch(pulsard, client)
    task = shown(pulsard, "old", lambda task: "measured for only" in (task["gpu_unknown"] or ""))
    assert task["gpu_s"] is None


def test_it_survives_its_own_death_and_a_senseless_client(pulsard, machine, client, spawn):
    client.tasks += [Task("long", spawn()), Task("brief", spawn())]
    machine.use(client.tasks[0].pid, 1)
    watch(pulsard, client)
    shown(pulsard, "long", lambda task: task["elapsed_s"] > 7.5 and task["gpu_s"])
    pulsard.kill()
    client.tasks[1].end()
    client.garble = b"HTTP/1.1 400 Bad Request\r\n"
    watch(pulsard, client)
    wait_for(lambda: "not a BOINC client" in (pulsard.status()["watch"]["note"] or ""))
    assert shown(pulsard, "long")["gpu_s"] > 3
    client.garble = None
    assert records(pulsard, 1)["brief"]["state"] == "done"
    shown(pulsard, "long", lambda task: task["state"] == "running" and task["gpu_s"])
    client.tasks[0].end()
    record = records(pulsard, 2)["long"]
    assert record["elapsed_s"] == pytest.approx(client.tasks[0].final_s)
    assert abs(record["gpu_s"] - record["elapsed_s"]) <= record["gpu_error_s"]
    assert pulsard.stop() == 0 and len({record["id"] for record in pulsard.report()}) == 2


def test_no_time_is_counted_twice_when_the_client_is_silent_for_a_while(pulsard, machine, client, spawn):
    machine.use(pid := spawn(), 0.4)
    watch(pulsard, client)
    client.tasks.append(Task("steady", pid))
    shown(pulsard, "steady", has_gpu_s(2.5))
    client.garble = b"HTTP/1.1 400 Bad Request\r\n"
    shown(pulsard, "steady", lambda task: task["state"] != "running")
    for _ in range(3):
        client.calls.clear()
        wait_for(lambda: client.calls, "another try")
    client.garble = None
    resumed = shown(pulsard, "steady", lambda task: task["state"] == "running")["elapsed_s"]
    task = shown(pulsard, "steady", lambda task: task["elapsed_s"] > resumed + 2)
    assert task["gpu_s"] == pytest.approx(0.4 * task["elapsed_s"], rel=0.25)


def test_a_driver_clock_that_lags_is_followed(pulsard, machine, client, spawn):
    machine.set(lag_s=3600, utilization=100)
    machine.use(pid := spawn(), 1)
    client.tasks.append(Task("late", pid))
    watch(pulsard, client)
    shown(pulsard, "late", has_gpu_s(1))


@pytest.mark.parametrize("driver", ["amdgpu", "i915", "xe"])
def test_it_reads_the_counters_of_drm_clients(pulsard, client, tmp_path, driver):
    with DrmMachine(tmp_path, driver) as machine:
        pulsard.env = machine.env
        for pid, name, parent in ((100, "wrapper", 1), (101, "a) b", 100), (200, "game", 1), (300, "hip", 1)):
            machine.spawn(pid, name, parent)
        client.tasks += [Task("counted", 100), Task("rocm", 300)]
        for pid, descriptor, number, share in (
            (100, 3, 1, 0.3),
            (101, 3, 1, 0.3),
            (101, 4, 1, 0.3),
            (101, 5, 2, 0.2),
        ):
            machine.open(pid, descriptor, number, share)
        machine.open(200, 3, 3, 0.4)
        machine.open(300, 3, 4, 0)
        (machine.root / "sys/class/kfd/kfd/proc/300/queues/0").mkdir(parents=True)
        watch(pulsard, client)
        shown(pulsard, "counted", has_gpu_s(1))
        assert pulsard.stop() == 0  # the counters are then read again from their start
        watch(pulsard, client)
        shown(pulsard, "counted", lambda task: {"app": "game", "app_version": None} in task["shared_with"])
        shown(pulsard, "counted", has_gpu_s(3))
        for pid in (100, 101, 300):
            machine.end(pid)
        for task in client.tasks:
            task.end()
        found = records(pulsard, 2)
    record = found["counted"]
    assert record["gpu_method"].startswith("fdinfo") and record["device_id"] == machine.PCI
    assert record["gpu_s"] == pytest.approx(record["elapsed_s"] / 2, abs=record["gpu_error_s"] + 0.3)
    assert record["gpu_error_s"] < record["gpu_s"]
    assert found["rocm"]["gpu_s"] is None and "ROCm" in found["rocm"]["gpu_unknown"]


def test_it_runs_nothing_and_stays_on_this_machine(pulsard, client):
    refusal = pulsard.command("watch", "--boinc", "0.0.0.0:31416", check=False)
    assert refusal.returncode and "--boinc" in refusal.stderr and "loopback" in refusal.stderr
    pulsard.configure("allow_cpu = true\n")
    watch(pulsard, client)
    assert not any(device["usable"] for device in pulsard.json("devices")["devices"])


def test_the_service_follows_the_stock_client_through_its_restart(pulsard, machine, build, tmp_path):
    with Project() as project, StockClient(tmp_path / "stock", options="<no_gpus>1</no_gpus>") as stock:
        project.add_version("plain", [File("plain_1.00", (build / "tests/apps/plain_app").read_bytes())])
        project.add_job("wu", "plain", "--steps 4 --step-s 0.1 --gate 2")
        stock.attach(project.url, KEY)
        stock.start()
        pulsard.configure(f'watch = true\nwatch_boinc = "127.0.0.1:{stock.port}"\n')
        pulsard.start()

        def put_on_card():
            pids = wait_for(lambda: [w for w in stock.boinccmd("--get_tasks").split("\n") if " PID: " in w])
            machine.use(pid := int(pids[0].split()[-1]), 0.5)
            return pid

        pid = put_on_card()
        before = shown(pulsard, "wu_0", has_gpu_s(1))
        assert (before["app"], before["app_version"], before["state"]) == ("plain", "1.00", "running")
        machine.use(pid, None)
        stock.stop()
        wait_for(lambda: not pulsard.status()["watch"]["connected"])
        stock.start(port=stock.port)
        shown(pulsard, "wu_0", lambda task: task["elapsed_s"] > before["elapsed_s"] + 2)
        put_on_card()
        shown(pulsard, "wu_0", has_gpu_s(before["gpu_s"] + 2))
        assert pulsard.stop() == 0  # the client will have reported and forgotten the task when it is back
        (stock.project_dir(project.url) / "gate").touch()
        wait_for(lambda: project.reported and "wu_0" not in stock.boinccmd("--get_tasks"))
        pulsard.start()
        record = records(pulsard, 1)["wu_0"]
    assert (record["state"], record["project_url"]) == ("done", project.url)
    assert before["gpu_s"] + 2 <= record["gpu_s"] < 0.5 * record["elapsed_s"] + record["gpu_error_s"] + 0.5
    assert record["fpops_est"] > 0
    assert "Too few" not in (text := pulsard.command("compare").stdout) and "only one group" in text


def test_the_benchmark_runs_on_a_mock_card(build, tmp_path):
    machine = NvidiaMachine(build, tmp_path)
    for name in ("a.bin4", "a.bank", "a.zap"):
        (tmp_path / name).write_text("1000 0 0\n")
    here = Path(__file__).resolve().parent
    flags = ["--parts", "waits", "--waits-tasks", "3", "--waits-gpu-seconds", "0.6", "--turn-seconds", "1e-4"]
    done = subprocess.run(
        [sys.executable, here.parents[1] / "tools/bench-watch", "--build", build, "--data", tmp_path, *flags]
        + ["--search", here / "support/sliced_search.py", "--trial-templates", "50000"],
        env=machine.env | {"MOCK_USERS": os.fspath(machine.cards[0].faults["users"])},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0 and "waits: passed" in done.stdout, done.stdout + done.stderr


def test_compare_calls_a_version_slower_in_words_and_in_json(pulsard):
    assert "Too few tasks" in pulsard.command("compare").stdout
    with contextlib.closing(sqlite3.connect(pulsard.state / "state.db")) as state, state:
        state.execute("UPDATE seal SET frame = 'edited'")
        for number in range(8):
            gpu_s, elapsed_s = (100 + number / 10, 300) if number < 4 else (120 + number / 10, 150)
            record = {
                "task": f"wu_{number}",
                "state": "done",
                "project": "P",
                "app": "a\x1b[2J",
                "device": "Card",
            }
            record |= {"app_version": f"1.0{number // 4}", "gpu_s": gpu_s, "wait_s": elapsed_s - gpu_s}
            record |= {
                "device_id": "GPU-1",
                "elapsed_s": elapsed_s,
                "ended": time.time() + 300 * (number - 9),
            }
            row = (number, record["task"], record["ended"], json.dumps(record))
            state.execute(
                "INSERT INTO records (task, project, name, ended, record) VALUES (?, '', ?, ?, ?)", row
            )
    text = pulsard.command("compare").stdout
    assert "1.01 is slower than 1.00: it needs 20.4 % more" in text and "\x1b" not in text
    assert "different story: 1.01 takes 50.0 % less time" in text
    (comparison,) = pulsard.json("compare")["comparisons"]
    assert [group["card_tasks_per_hour"] for group in comparison["groups"]] == pytest.approx(
        [12, 24], rel=0.01
    )
    assert pulsard.json("compare", "--margin", "25")["comparisons"][0]["verdicts"][0]["verdict"] == "same"
    assert not pulsard.json("compare", "--days", "0.001")["comparisons"]


@pytest.mark.parametrize("flags", [("--by", "colour"), ("--margin", "-1"), ("--days", "soon")])
def test_compare_refuses_bad_flags(pulsard, flags):
    refusal = pulsard.command("compare", *flags, check=False)
    assert refusal.returncode and refusal.stderr.count("\n") == 1 and f"'{flags[1]}'" in refusal.stderr
