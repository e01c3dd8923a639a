"""`pulsard preload`: the library in the tasks of the real stock client, and what `watch` makes of it."""

import os
import re
import subprocess
import sys

import pytest
from daemon import wait_for
from loopback import KEY, File
from played_client import PlayedClient, Task
from shared_layout import VERSION, Orders
from stock_client import NO_DISPLAY, StockClient


class Machine:
    """Runs the printed steps in a folder that stands for the root, and plays systemd's part."""

    def __init__(self, pulsard, root):
        self.pulsard, self.root = pulsard, root
        self.drop_in = root / "etc/systemd/system/boinc-client.service.d/10-pulsard.conf"
        self.shared = root / "run/pulsard-boinc"
        pulsard.env = dict(pulsard.env or os.environ) | {"PULSARD_STOCK": str(self.shared)}

    def step(self, *flags, unit=""):
        """Returns the calls to systemctl, and any messages."""
        printed = self.pulsard.command("preload", *flags).stdout
        script = re.sub(r"(?<=[ =>])/(etc|usr/local|run)/", rf"{self.root}/\1/", printed)
        calls = f'systemctl() {{ echo "$@" >&2; echo "{unit}"; cat {self.drop_in} 2>/dev/null || :; }}\n'
        done = subprocess.run(["sh"], input=calls + script, text=True, capture_output=True, check=True)
        return done.stderr.splitlines()

    def environment(self):
        unit = self.drop_in.read_text()
        (self.root / "run" / re.search(r"^RuntimeDirectory=(.*)", unit, re.MULTILINE)[1]).mkdir(parents=True)
        env = dict(re.findall(r"^Environment=(\w+)=(.*)", unit, re.MULTILINE))
        return env | {"LD_PRELOAD": f"{NO_DISPLAY}:{env['LD_PRELOAD']}"}

    def ledgers(self):
        return list(self.shared.glob("task-*"))


@pytest.fixture
def machine(pulsard, tmp_path):
    return Machine(pulsard, tmp_path / "root")


def add_script(project, build, name, script):
    if not project.versions:
        project.add_version("wrap", [File("wrap_1.00", (build / "tests/apps/wrapper_app").read_bytes())])
    project.add_job(name, "wrap", f'"{script}"')


def test_the_step_can_be_repeated_and_undone(machine):
    restart = ["daemon-reload", "try-restart boinc-client.service"]
    machine.step("--sync", "spin")
    assert "PULSARD_STOCK_SPIN=1" in machine.drop_in.read_text()
    assert machine.step() == ["cat boinc-client.service", *restart]
    assert "SPIN" not in machine.drop_in.read_text()
    assert "LD_PRELOAD" in machine.drop_in.read_text()
    assert "keeps its own" in machine.step(unit="Environment=A=1 LD_PRELOAD=/opt/own.so")[1]
    assert "LD_PRELOAD" not in machine.drop_in.read_text()
    theirs = machine.drop_in.with_name("override.conf")
    theirs.write_text("[Service]\n")
    assert machine.step("--undo") == machine.step("--undo") == restart
    assert [path for path in machine.root.rglob("*") if path.is_file() or "pulsard" in path.name] == [theirs]


def test_tasks_stop_spinning_with_no_daemon_and_the_client_is_unharmed(machine, project, build, tmp_path):
    machine.step()
    env = machine.environment() | {"MOCK_CARD": str(tmp_path / "card")}
    found = {}
    for name, added in (("without", {}), ("with", env)):
        with StockClient(tmp_path / name, env=added) as stock:
            found[name] = re.findall(r"OpenCL.*", stock.start().log())
    assert found["with"] == found["without"] != []

    add_script(project, build, "cpu", "ls >&2")
    with StockClient(tmp_path / "with", options="<ncpus>1</ncpus>", env=env) as stock:
        card = f"{build}/tests/apps/timed_app {build}/tests/mocks/timed_card.so"
        add_script(project, build, "gpu", f"{card} kernels 50 0 a=20000 && times >&2")
        stock.attach(project.url, KEY)
        stock.start()
        wait_for(lambda: len(project.reported) == 2, "both tasks")
    assert project.outcomes() == {"cpu_0": (5, 0), "gpu_0": (5, 0)}
    assert len(machine.ledgers()) == 1, "neither the client nor a processor task makes one"
    user_s, system_s = re.findall(r"0m([\d.]+)s 0m([\d.]+)s", project.log_of("gpu_0"))[-1]
    assert float(user_s) + float(system_s) < 0.3, "of the second for which it waited"


def test_watch_gets_a_tasks_time_from_the_library(pulsard, machine, project, build, tmp_path):
    machine.step("--allow-cpu")
    kernels, gates = build / "tests/apps/kernels_app", [tmp_path / name for name in ("first", "second")]
    rounds = (f"{kernels} plain 20 >&2; until test -e {gate}; do sleep 0.1; done" for gate in gates)
    add_script(project, build, "wu", "; ".join(rounds))
    with StockClient(tmp_path / "stock", options="<no_gpus>1</no_gpus>", env=machine.environment()) as stock:
        stock.attach(project.url, KEY)
        stock.start()
        for gate, launches in zip(gates, (80, 160), strict=True):  # a restart counts nothing twice
            pulsard.start("--boinc", f"127.0.0.1:{stock.port}", command="watch")
            wait_for(
                lambda due=launches: any(
                    (task.get("profile") or {}).get("launches") == due for task in pulsard.status()["tasks"]
                ),
                "the task's launches",
            )
            if gate == gates[0]:
                assert pulsard.stop() == 0
            gate.touch()
        (record,) = wait_for(lambda: project.reported and pulsard.report(), "the record")
    checksum = subprocess.check_output([kernels, "plain", "20"], text=True).split()[0]
    kernels_s = sum(map(float, re.findall(rf"{checksum} 80 (\S+)", project.log_of("wu_0"))))
    assert project.log_of("wu_0").count(checksum) == 2
    assert (record["state"], record["gpu_method"].split("+")[0]) == ("done", "probes")
    assert kernels_s / 2 - record["gpu_error_s"] < record["gpu_s"] < record["elapsed_s"]
    assert [(each["name"], each["launches"]) for each in record["profile"]["kernels"]] == [("churn", 160)]


def test_watch_trusts_no_ledger(pulsard, machine):
    machine.shared.mkdir(parents=True)
    cases = {
        "older": (lambda path: path.write_bytes(bytes(Orders(VERSION - 1))), "another release"),
        "short": (lambda path: path.write_bytes(bytes(Orders(VERSION)) + b"\xff" * 4096), "wrote over"),
        "noise": (lambda path: path.write_bytes(bytes(Orders(VERSION)) + b"\x7f" * 2**25), "wrote over"),
        "pipe": (os.mkfifo, None),
    }
    client = PlayedClient()
    idle = [subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) for _ in cases]
    for process, (name, (make, _)) in zip(idle, cases.items(), strict=True):
        make(machine.shared / f"task-{process.pid}-slot-0")
        client.tasks.append(Task(name, process.pid))
    pulsard.start("--boinc", client.address, command="watch")
    tasks = wait_for(lambda: len(found := pulsard.status()["tasks"]) == len(cases) and found, "the tasks")
    for process in idle:
        process.communicate(b"\n")
    client.close()
    for task in tasks:
        reason = cases[task["task"]][1]
        assert task["gpu_s"] is None
        assert reason in task["gpu_note"] if reason else not task.get("gpu_note")
