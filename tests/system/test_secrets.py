"""The account key reaches its project and nothing else; and every status command speaks JSON."""

import re
import subprocess
from pathlib import Path

import faults
from daemon import ON_CPU, wait_for
from loopback import APP, KEY, message
from samples import make_unit

ROUTES = Path(__file__).resolve().parents[2] / "client/daemon/routes.c"


def fetch(pulsard, path):
    command = ["curl", "-s", "--noproxy", "*", "--unix-socket", "api.sock", f"http://localhost{path}"]
    return subprocess.check_output(command, cwd=pulsard.state, text=True)


def test_the_key_is_shown_nowhere(pulsard, project):
    project.add_search("wu", make_unit(pulsard.folder))
    project.misbehave("scheduler", faults.reply(f"bad request: {KEY}".encode(), status=500))
    project.extra = message(f"Your key {KEY} is old", "high")
    pulsard.configure("retry_seconds = 0.05\n")
    pulsard.start(*ON_CPU, "--verbose")
    shown = [pulsard.command("attach", project.url, "--key", "-", "--builtin", APP, stdin=KEY).stdout]
    wait_for(pulsard.report, "the task")
    assert project.requests[-1].findtext("authenticator") == KEY
    assert pulsard.workers()
    for pid in (pulsard.process.pid, *pulsard.workers()):
        shown += [Path(f"/proc/{pid}/{name}").read_text(errors="replace") for name in ("cmdline", "environ")]
    shown += [
        fetch(pulsard, path) for path in ("/", "/metrics", *re.findall(r'"GET", "(.*?)"', ROUTES.read_text()))
    ]
    for command in ("status", "devices", "report", "config", "doctor"):
        shown += [pulsard.command(command, *flags, check=False).stdout for flags in ((), ("--json",))]
    mistakes = (("attach", project.url, f"--kye={KEY}"), ("attach", project.url, KEY))
    shown += [pulsard.command(*words, check=False).stderr for words in mistakes]
    assert [text for text in (*shown, pulsard.log()) if KEY in text] == []
    assert "Your key (account key) is old" in pulsard.log()
    assert pulsard.state.stat().st_mode & 0o077 == 0


def counters(pulsard):
    samples = re.findall(r"^(pulsard_\w+_total(?:{.*})?) (\S+)$", fetch(pulsard, "/metrics"), re.M)
    return {name: float(value) for name, value in samples}


def test_json_has_the_three_times_and_counters_never_fall(pulsard):
    unit = make_unit(pulsard.folder)
    pulsard.start(*ON_CPU)
    pulsard.command("submit", *unit.flags, "--wait", unit.series)
    (record,) = pulsard.report()
    assert record["backend"] == "cpu"
    assert record["device"] == pulsard.json("devices")["devices"][0]["name"]
    assert pulsard.status()["devices"][0]["backend"] == "cpu"
    assert min(record["elapsed_s"], record["gpu_s"], record["cpu_s"]) > 0
    before = counters(pulsard)
    assert any(name.startswith("pulsard_gpu_seconds_total") and value > 0 for name, value in before.items())
    assert pulsard.stop() == 0
    after = counters(pulsard.start(*ON_CPU))
    assert {name: value for name, value in before.items() if after.get(name, -1) < value} == {}
