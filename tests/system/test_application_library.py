"""The library of preload/ in projects' confined applications, on PoCL in the guise of a card."""

import os
import re
import shutil
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest
from applications import (
    SUCCESS,
    on_machine,
    open_gate,
    processes,
    program,
    running,
    said,
    serve,
    spare_self_tests,
)
from browser import Browser
from cards import NvidiaMachine
from confinement import compile_c
from daemon import free_port, wait_for
from loopback import File
from samples import make_unit
from shared_layout import Seat
from timer import mapped, orders_of, variable_of

GPU = {"gpu": "NVIDIA", "plan_class": "opencl", "gpu_usage": 0.5}

# For the wrapper's shell. kernels_app prints its checksum, its launches and its kernels' seconds.
PREAMBLE = """say() {{ echo "$*" >> $(grep -o '[.][.][^<]*' out); }}
compute() {{ words=$({kernels} ${{1:-plain}} 20) && say sum $words; }}
PROJECT={folder}
await() {{ until [ -e $PROJECT/gate ]; do sleep 0.1; done; }}
endless() {{ {kernels} $1 1000 & await; }}
"""


class Host:
    def __init__(self, pulsard, project, build, folder):
        self.pulsard, self.project = pulsard, project
        self.machine = spare_self_tests(NvidiaMachine(build, folder, computes=True))
        self.kernels = shutil.copy(build / "tests/apps/kernels_app", self.machine.folder)

    def configure(self, settings="", environment=""):
        """The applications get a driver that works, and the cache of kernels that other tests have filled."""
        scenario = self.machine.folder / "for-applications"
        text = (self.machine.folder / "scenario").read_text()
        scenario.write_text(text.replace("clBuildProgram=hang\n", ""))
        cache = Path(self.machine.env["POCL_CACHE_DIR"])
        cache.mkdir(parents=True, exist_ok=True)
        granted = f'project "{self.project.url}" {{ app_write_paths = "{self.machine.folder}:{cache}" }}\n'
        words = f"PULSARD_MOCK={scenario} POCL_CACHE_DIR={cache} {environment}"
        on_machine(self.pulsard, self.machine, granted + settings, words)

    def serve(self, settings="", environment="", name="wrapper_app"):
        self.configure(settings, environment)
        serve(self.pulsard, self.project, name, **GPU, extra={"avg_ncpus": 1})

    def add(self, name, script, app="app"):
        preamble = PREAMBLE.format(kernels=self.kernels, folder=self.project.folder(self.pulsard))
        (self.machine.folder / name).write_text(f"{preamble}{script}\n")
        self.project.add_job(name, app, f"'. {self.machine.folder / name}'")

    def on_timed_card(self, words):
        """A script that runs timed_app, on the mock card that keeps exact time."""
        build, folder = self.pulsard.program.parent, self.machine.folder
        if not (folder / "timed_app").exists():
            shutil.copy(build / "tests/apps/timed_app", folder)
        return f"MOCK_CARD={folder}/card {folder}/timed_app {build}/tests/mocks/timed_card.so kernels {words}"

    def finish(self):
        """The records by name, once every task has succeeded."""
        if not self.pulsard.process or self.pulsard.process.poll() is not None:
            self.pulsard.start()
            self.pulsard.command("project", self.project.url, "update")
        open_gate(self.pulsard, self.project)
        wait_for(
            lambda: not (self.project.unsent or self.project.in_progress or self.pulsard.status()["tasks"])
        )
        assert set(self.project.outcomes().values()) == {SUCCESS}
        assert self.pulsard.stop() == 0
        return {row["task"].removesuffix("_0"): row for row in self.pulsard.report()}

    def measured(self, count=1):
        """The running tasks by name, once the library is at work in so many."""

        def tasks():
            found = {task["task"][:-2]: task for task in running(self.pulsard) if task.get("profile")}
            return len(found) == count and found

        return wait_for(tasks, "launches")

    def checksums(self, name):
        return [line.split()[0] for line in said(self.project, name, "sum")]


@pytest.fixture
def host(pulsard, project, build, tmp_path):
    return Host(pulsard, project, build, tmp_path)


@pytest.fixture(scope="module")
def checksum(build):
    return subprocess.check_output([build / "tests/apps/kernels_app", "plain", "20"], text=True).split()[0]


def assert_measured(host, record, checksum, runs=1):
    """On a busy processor PoCL's stamps come late, so only a figure that is too low is certainly wrong."""
    name = record["task"].removesuffix("_0")
    kernels_s = sum(float(line.split()[2]) for line in said(host.project, name, "sum"))
    assert (record["gpu_method"], host.checksums(name)) == ("probes", [checksum] * runs)
    assert 0 < record["gpu_s"] <= record["elapsed_s"]
    assert record["gpu_s"] + record["gpu_error_s"] > kernels_s / 2


def test_a_confined_boinc_application_gets_its_gpu_time_from_the_library(host):
    host.serve(name="opencl_app")
    host.project.add_job("a", "app")
    record = host.finish()["a"]
    assert said(host.project, "a", "answer") == ["144"]
    assert (record["gpu_method"], record["sync"], record.get("gpu_note")) == ("probes", "block", None)
    assert 0 < record["gpu_s"] < record["elapsed_s"]
    assert [kernel["name"] for kernel in record["profile"]["kernels"]] == ["square"]


def test_a_wrappers_children_count_and_the_owners_library_stays(host, checksum):
    host.serve(environment="LD_PRELOAD=libz.so.1")
    host.add("a", "compute; compute deep; say $(grep -c libz /proc/$$/maps) libz; say board $PULSARD_BOARD")
    record = host.finish()["a"]
    assert_measured(host, record, checksum, runs=2)
    assert (record["profile"]["launches"], said(host.project, "a", "0")) == (160, [])
    assert not Path(said(host.project, "a", "board")[0]).parents[1].exists()


def test_without_the_library_the_record_says_why(host, checksum):
    host.project.add_version("off", [File("off_app", program(host.pulsard, "wrapper_app"))], **GPU)
    host.serve("app off { preload = off }")
    host.add("off", "compute; say preload $LD_PRELOAD", "off")
    host.add("aside", "compute gated")
    records = host.finish()
    assert said(host.project, "off", "preload") == [""]
    for name, reason in (("off", "turned off"), ("aside", "signals from the host")):
        assert (records[name]["gpu_s"], host.checksums(name)) == (None, [checksum])
        assert reason in records[name]["gpu_note"]
        assert reason in host.pulsard.command("report").stdout


FINISHES = {
    "static": ('#include <stdio.h>\nint main() { return !fopen("boinc_finish_called", "w"); }', ["-static"]),
    "32-bit": (
        'void _start() { __asm__("int $0x80; movl $1, %%eax; movl $0, %%ebx; int $0x80"'
        ' :: "a"(8), "b"("boinc_finish_called"), "c"(0600)); }',
        ["-m32", "-nostdlib", "-pie", "-fno-stack-protector"],
    ),
}


@pytest.mark.parametrize("kind", FINISHES)
def test_a_program_that_cannot_take_the_library_runs_cleanly(host, tmp_path, kind):
    if kind == "32-bit" and not Path("/lib/ld-linux.so.2").exists():
        pytest.skip("there is no loader for 32-bit programs")
    source, flags = FINISHES[kind]
    compile_c(source, tmp_path / "made", *flags)
    host.configure()
    host.project.add_version("app", [File("made", (tmp_path / "made").read_bytes())], **GPU)
    host.project.attach(host.pulsard, builtin=False)
    host.project.add_job("a", "app", outputs=[])
    assert "loaded into" in host.finish()["a"]["gpu_note"]
    assert "ld.so" not in host.project.log_of("a_0")


def test_a_version_that_fails_only_with_the_library_runs_without_from_then_on(host, checksum):
    script = "say start; [ -z $PULSARD_LEDGER ] && compute"
    host.serve()
    host.add("first", script)
    assert "failed with the library" in host.finish()["first"]["gpu_note"]
    assert "is tested" not in host.pulsard.log()
    host.add("second", script)
    assert "an earlier task" in host.finish()["second"]["gpu_note"]
    assert [len(said(host.project, name, "start")) for name in ("first", "second")] == [2, 1]
    assert host.checksums("first") == host.checksums("second") == [checksum]
    host.configure("preload = on")
    host.add("third", "compute")
    assert_measured(host, host.finish()["third"], checksum)


def test_a_bad_task_has_one_try_with_the_library_and_one_without(host):
    tries = host.machine.folder / "tries"
    host.serve()
    host.add("bad", f"echo ${{PULSARD_LEDGER:+with}}. >> {tries}; false")
    host.pulsard.start()
    (record,) = wait_for(host.pulsard.report, "the record")
    assert (record["state"], record["library_failure"]) == ("failed", "both")
    assert tries.read_text().split() == ["with.", "."]


def test_a_version_that_has_done_well_with_the_library_is_forgiven_one_failure(host):
    host.serve()
    fails, works = "say start; [ -z $PULSARD_LEDGER ]", host.on_timed_card("1 0 a=1000")
    for batch in ({"a": works, "b": works, "c": works}, {"once": fails}, {"twice": fails}, {"last": works}):
        for name, script in batch.items():
            host.add(name, f"say hello; {script}")
        records = host.finish()
    assert [len(said(host.project, name, "start")) for name in ("once", "twice")] == [2, 2]
    assert "an earlier task" in records["last"]["gpu_note"]


def test_a_task_can_spoil_only_its_own_figures(host, checksum):
    host.serve()
    host.add(
        "rogue",
        """for file in $PULSARD_BOARDS/* $PULSARD_BOARDS/../ledger-*; do
            (: 1<>$file) 2>/dev/null && say wrote ${file##*/}
            truncate -s 0 $file 2>/dev/null && say cut ${file##*/}
        done
        say own ${PULSARD_BOARD##*/}
        until [ -e $PROJECT/gate ]; do
            head -c 200000 /dev/urandom 1<>$PULSARD_LEDGER
            head -c 9000 /dev/urandom 1<>$PULSARD_BOARD; sleep 0.1
        done""",
    )
    host.add("honest", "compute pausing")
    host.pulsard.start()
    wait_for(host.pulsard.report)
    records = host.finish()
    assert_measured(host, records["honest"], checksum)
    assert records["rogue"]["gpu_s"] is None
    if "Landlock" not in host.pulsard.log() and tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 2):
        assert said(host.project, "rogue", "wrote") == said(host.project, "rogue", "own")
        assert said(host.project, "rogue", "cut") == []


def test_a_task_that_cuts_its_files_short_harms_no_daemon(host):
    host.serve("app app { containment = off }")
    host.add("a", "exec truncate -s 0 $PULSARD_BOARD $PULSARD_LEDGER")
    record = host.finish()["a"]
    assert "wrote over" in record["gpu_note"] or "failed with the library" in record["gpu_note"]


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL])
def test_a_stopped_or_killed_task_holds_up_no_other(host, checksum, blow):
    host.serve("turns = on")
    hit = host.machine.folder / "hit"
    host.add("victim", f"{host.kernels} plain 1000 & echo $! > {hit}.pid; await")
    host.add("other", f"until [ -e {hit} ]; do sleep 0.1; done; compute")
    host.pulsard.start()
    host.measured()
    os.kill(int(hit.with_suffix(".pid").read_text()), blow)
    hit.touch()
    wait_for(host.pulsard.report)
    assert_measured(host, host.finish()["other"], checksum)


def test_times_add_up_over_a_killed_daemon(host, checksum):
    host.serve()
    host.add("a", "compute; await")
    host.pulsard.start()
    wait_for(
        lambda: host.measured()["a"]["elapsed_s"] > 7 and host.measured()["a"]["profile"]["launches"] == 80
    )
    saved_s = host.measured()["a"]["elapsed_s"] + 6
    wait_for(lambda: host.measured()["a"]["elapsed_s"] > saved_s)
    host.pulsard.kill()
    wait_for(lambda: not processes(host.pulsard), "the tree to end with no daemon")
    record = host.finish()["a"]
    assert_measured(host, record, checksum, runs=2)
    assert (record["profile"]["launches"], record["gpu_error_s"] > 5) == (160, True)


def test_a_program_without_the_library_widens_the_bound_or_leaves_the_time_to_the_driver(host):
    host.serve()
    host.add("a", "endless pausing")
    host.pulsard.start()
    task = host.measured()["a"]
    assert "gpu_note" not in task
    host.machine.use(1, 0.5)
    wait_for(lambda: "without the library" in running(host.pulsard)[0].get("gpu_note", ""))
    wait_for(
        lambda: (task := running(host.pulsard)[0])["gpu_error_s"] >= task["gpu_s"] and task["wait_s"] > 0
    )
    host.machine.use(task["pid"], 0.5)
    wait_for(lambda: running(host.pulsard)[0]["gpu_method"] == "nvml-samples")


def test_a_neighbour_that_the_driver_sees_before_the_library_is_no_stranger(host):
    host.serve("tasks_per_gpu = 2")
    endless = host.on_timed_card("1000000000 0 a=1000")
    host.add("a", endless)
    host.add("b", f"await; {endless}")
    host.pulsard.start()

    def task(name):
        return next((task for task in running(host.pulsard) if task["task"] == f"{name}_0"), {})

    host.measured()
    host.machine.use(wait_for(lambda: task("b"))["pid"], 1)
    wait_for(lambda: "without the library" in task("a").get("gpu_note", ""))
    open_gate(host.pulsard, host.project)
    then_s = host.measured(2)["a"]["elapsed_s"]
    later = wait_for(lambda: (now := task("a"))["elapsed_s"] > then_s + 4 and now)
    assert "gpu_note" not in later


def test_a_neighbour_is_no_stranger_as_it_starts_or_once_it_has_gone(host):
    """The driver's samples of a process can come before its first launch is known, and after its end."""
    host.serve()
    leave = host.machine.folder / "leave"
    host.add("a", "endless pausing")
    host.add("b", f"compute; until [ -e {leave} ]; do sleep 0.1; done")
    host.pulsard.start()
    (pid,) = wait_for(lambda: [task["pid"] for task in running(host.pulsard) if task["task"] == "b_0"])
    host.machine.use(pid, 0.5)
    wait_for(lambda: host.measured(2)["b"]["elapsed_s"] > 3)
    leave.touch()
    wait_for(host.pulsard.report, "the neighbour's end")
    ended_s = host.measured()["a"]["elapsed_s"]
    wait_for(lambda: host.measured()["a"]["elapsed_s"] > ended_s + 2)
    host.machine.use(pid, None)
    assert host.finish()["a"].get("gpu_note") is None


def test_a_launch_bound_task_shows_in_the_status_the_metrics_and_the_dashboard(host):
    host.serve()
    host.add("a", host.on_timed_card("1000000000 300 " + "'<i>tiny=2' " * 60) + " & await")
    address = f"127.0.0.1:{free_port()}"
    host.pulsard.start("--http", address)
    wait_for(lambda: "a_0 is launch-bound" in host.pulsard.command("status").stdout, "the advice")
    gpu_s = host.measured()["a"]["gpu_s"]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{address}/metrics"
    ) as reply:
        metrics = reply.read().decode()
    assert float(re.search(r"^pulsard_gpu_seconds_total.* (\S+)$", metrics, re.MULTILINE)[1]) >= gpu_s > 0
    with Browser() as browser:
        browser.get(host.pulsard.command("dashboard").stdout.strip())
        browser.shows(".task .name", "a_0")
        browser.each(".task .name", "node.click()")
        for text in ("probes, ±", "between them", "Launches a second", "<i>tiny"):
            browser.shows(".details", text)
        assert browser.complaints() == []


def ordered(task):
    orders = orders_of(task["pid"])
    return orders.sleep, orders.turns, orders.weight, orders.duty


def test_settings_reach_running_tasks_and_the_reserved_cores_follow(host):
    host.project.add_version("other", [File("other_app", program(host.pulsard, "wrapper_app"))], **GPU)
    host.serve()
    host.add("a", "compute; await")
    host.add("b", "compute; await", "other")
    host.pulsard.start()
    tasks = host.measured(2)
    assert ordered(tasks["a"]) == (True, False, 1, 1)
    wait_for(lambda: host.measured(2)["a"]["cpus"] < 0.7, "the core to be given back")
    for words in (("sync", "spin"), ("weight", "2", "--app", "app"), ("duty_limit", "50"), ("turns", "on")):
        host.pulsard.command("set", *words)
    wait_for(lambda: ordered(tasks["a"]) == (False, True, 2, 0.5))
    assert ordered(tasks["b"]) == (False, True, 1, 0.5)
    wait_for(lambda: host.pulsard.status()["cores"]["reserved"] == 2)
    wait_for(lambda: host.measured(2)["a"]["sync"] == "spin")


def test_auto_tries_turns_and_keeps_its_verdict(host):
    host.serve("turns = auto\nauto_seconds = 0.1")
    for name in "ab":
        host.add(name, "endless pausing")

    def verdict():
        return next((card["turns"] for card in host.pulsard.status()["devices"] if card["turns"]), {})

    host.pulsard.start()
    task = host.measured(2)["a"]
    wait_for(lambda: ordered(task)[1], "a spell of turns")
    settled = wait_for(lambda: (found := verdict()).get("settled") and found)
    assert settled["turns"] == (settled["speedup"] >= 1.03)
    assert "turns changed the throughput" in host.pulsard.command("status").stdout
    host.pulsard.stop()
    host.pulsard.start()
    assert wait_for(verdict) == settled


def test_our_own_search_takes_a_seat_beside_an_application(host, tmp_path):
    host.serve("tasks_per_gpu = 2\napp app { weight = 2 }")
    host.machine.faults.clear()
    host.machine.save()
    unit = make_unit(tmp_path, templates=20000)
    host.add("a", "endless plain")
    host.pulsard.start()
    boards = Path(variable_of(host.measured()["a"]["pid"], "PULSARD_BOARDS"))
    host.pulsard.command("submit", *unit.flags, unit.series)

    def seats():
        """(card, pid) of those that have had GPU time."""
        firsts = [mapped(Seat, board) for board in boards.iterdir()]
        return [(seat.card_key, seat.pid) for seat in firsts if seat.busy]

    (card, first), (same_card, second) = wait_for(lambda: len(found := seats()) == 2 and found, "two seats")
    assert card == same_card
    assert set(host.pulsard.workers()) & {first, second}
    ours = wait_for(
        lambda: [t for t in host.pulsard.status()["tasks"] if t["backend"] == "opencl" and t["fraction"]]
    )
    assert ours[0]["gpu_s"] <= ours[0]["elapsed_s"]
    task = host.measured()["a"]
    assert (task["gpu_method"], ordered(task)[2]) == ("probes", 2)
    wait_for(lambda: host.measured()["a"]["wait_s"] > 0)


def test_an_application_keeps_to_its_weight_beside_our_own_search(host, tmp_path):
    """On the mock card nothing else holds it back, so it would have at least as much as the search."""
    host.machine.cards[0].pci = "0000:fe:00.0"
    host.machine.save()
    host.serve("tasks_per_gpu = 2\napp app { weight = 0.5 }")
    host.machine.faults.clear()
    host.machine.save()
    unit = make_unit(tmp_path, templates=200000)
    host.add("a", host.on_timed_card("1000000000 0 " + "a=2000 " * 20) + " & await")
    host.pulsard.start()
    boards = Path(variable_of(host.measured()["a"]["pid"], "PULSARD_BOARDS"))
    host.pulsard.command("submit", *unit.flags, unit.series)

    def once_the_search_has_had(seconds):
        def read():
            times = [mapped(Seat, boards / name).busy * 1e-9 for name in "01"]
            return times[1] > seconds and times

        return wait_for(read, "GPU time", 120)

    before, after = once_the_search_has_had(1), once_the_search_has_had(3)
    assert 0.3 < (after[0] - before[0]) / (after[1] - before[1]) < 0.9
