"""Nothing waits for the log's reader, or fails for want of one."""

import os
import re
import subprocess

import pytest
from daemon import ON_CPU, PATIENCE_S, wait_for
from samples import make_unit, parse_result
from scripted import stand_in

LINES = 30000  # 3 MB


@pytest.fixture
def pipe():
    reading, writing = os.pipe()
    with open(reading, "rb") as reader, open(writing, "wb") as writer:
        yield reader, writer


def start(pulsard, log, *flags):
    environment = os.environ | pulsard.env
    argv = pulsard.argv("run", *flags)
    pulsard.process = subprocess.Popen(argv, cwd=pulsard.folder, env=environment, stdout=log, stderr=log)
    wait_for(lambda: (pulsard.state / "api.sock").exists() or pulsard.process.poll() is not None)


@pytest.fixture
def chatty(host, build, tmp_path):
    (tmp_path / "chatty").mkdir()
    host.program = stand_in(build, tmp_path / "chatty", "scripted_chatter") / "pulsard"
    host.env["LINES"] = str(LINES)
    host.submit("a", 1)
    return host


def test_a_worker_outlives_the_logs_reader(chatty, pipe):
    pipe[0].close()
    start(chatty, pipe[1])
    chatty.expect("a")
    wait_for(lambda: chatty.last_run("a"), "the worker to get past its chatter", 30)
    assert chatty.stop() == 0


@pytest.mark.parametrize("blocking", [True, False])
def test_an_unread_log_holds_nothing_up_and_counts_what_it_drops(chatty, pipe, blocking):
    os.set_blocking(pipe[1].fileno(), blocking)
    start(chatty, pipe[1])
    pipe[1].close()
    wait_for(lambda: chatty.last_run("a"), "the worker to get past its chatter", 30)
    chatty.command("pause", "--wait")
    lines = []
    while not lines or b"could not take" not in lines[-1]:
        lines.append(pipe[0].readline())
        assert lines[-1]
    chatty.process.terminate()
    text = b"".join(lines) + pipe[0].read()
    assert chatty.wait() == 0
    kept = len(re.findall(rb"^chatter \d{91}$", text, re.M))
    dropped = sum(map(int, re.findall(rb"could not take (\d+) line", text)))
    assert len(text) < 1.2e6
    assert LINES <= kept + dropped < LINES + 20, "the rest are the daemon's own"


def test_a_daemon_whose_log_is_full_serves_and_obeys_sigterm(host, pipe):
    os.set_blocking(pipe[1].fileno(), False)
    os.write(pipe[1].fileno(), bytes(1 << 20))
    os.set_blocking(pipe[1].fileno(), True)
    host.submit("a", 1)
    start(host, pipe[1])
    wait_for(lambda: host.last_run("a"), "the task to start", 30)
    assert host.stop() == 0


def test_a_search_that_warns_needs_no_reader(pulsard, build, pipe):
    unit = make_unit(pulsard.folder, samples=1 << 14, templates=0)
    pipe[0].close()
    pulsard.command("submit", *unit.flags, unit.series)
    start(pulsard, pipe[1], "--until-idle", *ON_CPU)
    assert pulsard.wait() == 0
    assert [record["state"] for record in pulsard.report()] == ["done"]
    output = pulsard.folder / "alone.cand"
    command = [build / "pulsard-search", "--backend", "cpu", *unit.arguments(output)]
    subprocess.run(command, stderr=pipe[1], timeout=PATIENCE_S, check=True)
    assert parse_result(output.read_text()) == []
