"""Kills projects' own applications, their keepers and the daemon, and cuts the power under them."""

import os
import random
import signal
import time
from contextlib import suppress
from pathlib import Path

from applications import SUCCESS, configure, said, serve
from daemon import ON_CPU, Pulsard
from disk import Disk
from loopback import File, Project, md5
from trial import soon


def on_disk(pulsard, disk, only=""):
    """Puts the state on the disk. With `only`, faults strike just that folder, and commits go on."""
    pulsard.state = disk.root / "state"
    pulsard.env = disk.env | ({"DISK_ROOT": str(pulsard.state / only)} if only else {})
    # Applications lose what they have not had synced, but meet a fault only if they are given the mock.
    given = " ".join(f"{name}={value}" for name, value in pulsard.env.items() if only or name == "DISK_ROOT")
    configure(
        pulsard,
        f'retry_seconds = 0.02\napp_write_paths = "{disk.shadow}"\napp_environment = "{given}"\n'
        f'app_read_paths = "{pulsard.program.parent / "tests" / "mocks"}"',
    )
    return disk


def family(disk):
    """Everything that was given the disk: daemon, workers, keepers and applications."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if f"DISK_ROOT={disk.root}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(int(pid))
    return found


def kill_named(disk, name):
    for pid in family(disk):
        with suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text().startswith(name):
                os.kill(pid, signal.SIGKILL)


def cut_power(pulsard, disk, *survives):
    disk.kill_at(1)
    pulsard.process.send_signal(signal.SIGSTOP)
    kill_named(disk, "pulsard-keeper")
    pulsard.kill()
    soon(lambda: not family(disk), "all processes to go")
    disk.kill_at(None)
    disk.cut_power(*survives)


def outputs_of(job):
    """One that is written in place, and one that is copied from the slot."""
    copied = File(f"{job}_0_made", open_name="made", ref={"copy_file": True})
    return [File(f"{job}_0_out", open_name="out"), copied]


def kill_applications(build, folder, count, seed):
    """Returns the number of tasks."""
    chance, jobs = random.Random(seed), []
    with Pulsard(build, folder) as pulsard, Project() as project:
        disk = on_disk(pulsard, Disk(build, folder, remembers=True))
        project.delay_s = 0
        serve(pulsard, project)
        for _ in range(count):
            while len(jobs) - len(project.reported) < 3:
                jobs.append(job := f"t{len(jobs)}")
                words = f"--step-s 0.01 --shell 'echo {job} > made'"
                project.add_job(job, "app", words, outputs=outputs_of(job), fpops=1e9)
            step, latest = disk.steps + chance.randrange(150), time.monotonic() + 2
            pulsard.start(*ON_CPU, "--tasks-per-gpu", "2")
            soon(lambda s=step, t=latest: disk.steps >= s or time.monotonic() > t, "some writes")
            kind = chance.choice(["plain_app", "pulsard-keeper", "daemon", "power", "power", "some power"])
            if "power" in kind:
                cut_power(pulsard, disk, lambda kind=kind: kind != "power" and chance.random() < 0.5)
            else:
                kill_named(disk, kind)
                time.sleep(chance.uniform(0, 0.05))
                pulsard.kill()
        report = pulsard.run_until_idle(*ON_CPU, "--tasks-per-gpu", "2")
        assert sorted(row["task"] for row in report) == sorted(f"{job}_0" for job in jobs)
        assert project.outcomes() == {f"{job}_0": SUCCESS for job in jobs}
        for job in jobs:
            assert said(project, job, "end") and project.uploads[f"{job}_0_made"] == f"{job}\n".encode()
            sums = [each.text for each in project.reported[f"{job}_0"].findall("file_info/md5_cksum")]
            assert sums == [md5(project.uploads[file.name]) for file in outputs_of(job)]
        assert not family(disk) and not list(pulsard.state.glob("slots/*"))
    return len(jobs)
