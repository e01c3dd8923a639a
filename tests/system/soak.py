"""Runs many tiny tasks through one daemon, with faults mixed in, and checks that nothing grows.

python tests/system/soak.py --tasks 20000
python tests/system/soak.py --tasks 120000 --faults network    with one worker throughout
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).with_name("support")))

import faults
from samples import parse_result, read_result
from trial import BUILD, SUCCESS, Trial, ask, counted, soon

FAULTS = ("worker", "full", "read-only", "stalled", "network")
REMOTE_PART = 5  # one task in so many is the project's
MIB = 1 << 20


def inflict(trial, fault):
    if fault == "worker":
        soon(trial.kill_workers, "a worker")
    elif fault == "network":
        for kind in ("scheduler", "download", "upload"):
            trial.project.misbehave(kind, faults.cut())
    else:
        with trial.suffering(fault):
            pass


def measure(trial, worker):
    def process(pid):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        cpu_s = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")  # with the children that have gone
        return int(fields[21]) * os.sysconf("SC_PAGESIZE") / MIB, len(os.listdir(f"/proc/{pid}/fd")), cpu_s

    ours, its = process(trial.pulsard.process.pid), process(worker)
    state = sum(path.stat().st_size for path in trial.pulsard.state.glob("*.db*"))
    return {
        "daemon_mib": ours[0],
        "worker_mib": its[0],
        "descriptors": ours[1] + its[1],
        "cpu_s": ours[2] + its[2],
        "state_mib": state / MIB,
        "log_bytes": (trial.pulsard.folder / "daemon.log").stat().st_size,
    }


def check_and_clear(trial, local, remote):
    """So that the test's own folders and memory stay flat too."""
    for name in local:
        assert read_result(trial.out / f"{name}.cand") == trial.right, name
        (trial.out / f"{name}.cand").unlink()
        (trial.pulsard.folder / f"{name}.bin4").unlink()
    with trial.project.lock:
        assert trial.project.outcomes() == {f"{name}_0": SUCCESS for name in remote}
        for name in remote:
            assert parse_result(trial.project.uploads.pop(f"{name}_0_out").decode()) == trial.right, name
            del trial.project.downloads[f"{name}.bin4"]
        trial.check_sequence_numbers()
        for kept in (trial.project.reported, trial.project.calls, trial.project.requests):
            kept.clear()


def run_round(trial, size, fault):
    remote = size // REMOTE_PART
    trial.add(size - remote, remote)
    trial.pulsard.command("project", trial.project.url, "update")
    inflict(trial, fault)
    total, done, end = len(trial.local + trial.remote), 0, time.monotonic() + 240
    while True:
        before, done = done, counted(trial.pulsard)
        assert before <= done <= total and time.monotonic() < end
        if done == total and len(trial.project.reported) == remote:
            break
        time.sleep(0.1)
    check_and_clear(trial, trial.local[remote - size :], trial.remote[-remote:])


def soak(build, folder, plan, size, tell=lambda _: None):
    """Runs a round of `size` tasks for each fault of the plan, and returns the figures after each."""
    rounds = len(plan)
    kept = max(100, rounds * size // 10)
    settings = {"keep_records": kept, "disk_stall_seconds": 0.5, "checkpoint_seconds": 60}
    settings |= {"tasks_per_gpu": 8, "retry_seconds": 0.02}
    with Trial(build, folder, settings=settings, samples=1 << 12, templates=2) as trial:
        trial.project.per_reply = 100
        trial.launch()
        soon(lambda: ask(trial.pulsard, "/api/status"), "the daemon")
        figures = []
        for fault in plan:
            run_round(trial, size, fault)
            figures.append(measure(trial, soon(trial.pulsard.workers, "a worker")[0]) | {"fault": fault})
            tell(figures[-1])
        assert trial.pulsard.stop() == 0
        assert len(trial.pulsard.report()) == min(rounds * size, kept)
        assert not [*trial.pulsard.state.glob("checkpoints/*"), *trial.pulsard.state.glob("slots/*")]
        assert not trial.processes()
        return figures


def spread(values):
    return f"{median(values):6.1f} ({min(values):5.1f} to {max(values):5.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", type=int, default=20000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    arguments, rounds = parser.parse_args(), 20
    size = max(arguments.tasks // rounds, REMOTE_PART)
    plan = random.Random(arguments.seed).sample(arguments.faults, len(arguments.faults))
    plan = (plan * rounds)[:rounds]
    with tempfile.TemporaryDirectory() as folder:
        figures = soak(BUILD, folder, plan, size, lambda row: print(row, flush=True))
    for before, row in zip(figures, figures[1:], strict=False):
        row["cpu_ms_per_task"] = 1000 * (row["cpu_s"] - before["cpu_s"]) / size
        row["log_bytes_per_task"] = (row["log_bytes"] - before["log_bytes"]) / size
    print(
        rounds * size, "tasks, each right and counted once;", dict(Counter(row["fault"] for row in figures))
    )
    grown = []
    for key in (
        "daemon_mib",
        "worker_mib",
        "descriptors",
        "cpu_ms_per_task",
        "state_mib",
        "log_bytes_per_task",
    ):
        early, late = ([row[key] for row in part] for part in (figures[5:10], figures[15:]))
        print(f"{key:20} second quarter {spread(early)}   last quarter {spread(late)}")
        # What the allocator keeps makes the worker's memory swing by more than a quarter.
        grown += [key] * (median(late) > 1.25 * median(early) and min(late) > max(early))
    raise SystemExit(f"grown by over a quarter: {', '.join(grown)}" if grown else 0)


if __name__ == "__main__":
    main()
