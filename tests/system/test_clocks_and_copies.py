"""Spans keep their length whatever the clock does, and a copied state becomes a computer of its own."""

import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from daemon import ON_CPU, Pulsard, wait_for
from logind import Logind
from loopback import Project
from mocks import Sleeper

DAY = 86400


@pytest.fixture
def set_clock(host, build):
    """Moves the wall clock of the daemon and its commands by so many days."""
    Sleeper(build, host)
    host.env["CLOCK_JUMP"] = str(host.folder / "jump")
    return lambda days: os.symlink(str(days), host.env["CLOCK_JUMP"])


@pytest.mark.parametrize("order", [["pause"], ["drain"], ["resume", "--force"]], ids=" ".join)
@pytest.mark.parametrize("days", [-1, 1])
def test_an_order_keeps_its_length_when_the_clock_is_set(host, set_clock, order, days):
    began = time.time()
    host.command(*order, "--for", "1h")
    set_clock(days)
    (shown,) = host.status()["orders"]
    assert set(shown) == {"gpu", "mode", "until", "text"}
    assert began - 1 <= shown["until"] - days * DAY - 3600 <= time.time() + 1


def test_a_short_pause_ends_though_the_clock_is_set_back(host, set_clock):
    host.submit("a", 1)
    host.start().command("pause", "--for", "1s")
    set_clock(-1)
    wait_for(lambda: not host.status()["orders"], "the end of the pause", 20)
    host.expect("a")


def test_time_asleep_counts_towards_a_pause(host, build):
    sleeper = Sleeper(build, host)
    host.command("pause", "--for", "30m")
    sleeper.sleep()
    assert host.status()["orders"] == []


def test_a_pause_from_before_a_reboot_never_grows(host, set_clock):
    host.command("pause", "--for", "300d")
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip().replace("-", "")
    with closing(sqlite3.connect(host.state / "state.db")) as database, database:
        database.execute("UPDATE choices SET data = replace(data, ?, 'another')", [boot])
        database.execute("UPDATE seal SET frame = 'edited'")
    set_clock(-1000)
    left_s = host.status()["orders"][0]["until"] + 1000 * DAY - time.time()
    assert left_s == pytest.approx(300 * DAY - time.clock_gettime(time.CLOCK_BOOTTIME), abs=600)


def test_the_network_comes_back_though_the_clock_is_set_back(host, set_clock, project):
    host.start()
    token = (host.state / "token").read_text()
    command = ["curl", "-fsS", "--unix-socket", "api.sock", "-H", f"Authorization: Bearer {token}"]
    command += ["-d", '{"on": false, "seconds": 2}', "http://localhost/api/network"]
    subprocess.run(command, cwd=host.state, check=True)
    set_clock(-1)
    project.attach(host)
    wait_for(lambda: project.requests, "a contact", 20)


def test_a_terminal_is_not_taken_for_busy_after_the_clock_is_set_back(host, set_clock):
    host.configure("pause_when_active = true\n")
    host.submit("a", 1)
    with Logind(host.folder) as logind:
        logind.session |= {"Type": "tty", "IdleSinceHint": int(1e6 * time.time())}
        host.start()
        wait_for(lambda: host.reasons() == ["paused while the user is active"], "the pause")
        set_clock(-1)
        host.expect("a")


def test_a_copy_that_became_a_new_host_takes_a_new_cpid_everywhere(build, tmp_path, project):
    def contact(pulsard, server):
        """Returns the host's id and cross-project id, as a new request gives them."""
        before = len(server.requests)
        pulsard.command("project", server.url, "update")
        wait_for(lambda: len(server.requests) > before, "a contact")
        return tuple(server.requests[-1].findtext(tag) for tag in ("hostid", "host_info/host_cpid"))

    with (
        Pulsard(build, tmp_path / "a") as first,
        Pulsard(build, tmp_path / "b") as copy,
        Project("B") as other,
    ):
        project.attach(first.start(*ON_CPU))
        other.attach(first)
        wait_for(lambda: contact(first, project)[0] == "1")
        cpid = wait_for(lambda: (ids := contact(first, other))[0] == "1" and ids[1])
        first.command("project", other.url, "suspend")
        first.stop()
        shutil.copytree(first.state, copy.state, ignore=shutil.ignore_patterns("api.sock"))
        first.start(*ON_CPU)
        assert [contact(first, project) for _ in range(2)] == [("1", cpid)] * 2
        copy.start(*ON_CPU)
        fresh = wait_for(lambda: (ids := contact(copy, project))[0] == "2" and ids[1])
        assert fresh != cpid
        copy.stop()
        copy.start(*ON_CPU).command("project", other.url, "resume")
        assert contact(copy, other) == ("1", fresh)
        assert contact(first, project) == ("1", cpid)
