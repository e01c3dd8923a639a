"""/metrics, the Grafana dashboard that reads it, and the routes that serve onlookers."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.error import HTTPError

import faults
import pytest
from cards import NvidiaMachine
from daemon import wait_for
from rig import FOREVER, HOSTILE, HOSTILE_PROJECT, HOSTILE_PROJECT_READ, Rig, add_job

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def rig(build, tmp_path):
    with Rig(build, tmp_path, env={"RIG_NAME": HOSTILE[2]}) as made:
        yield made


def promtool(*words, text=None):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    result = subprocess.run(["promtool", *words], input=text, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def parse(exposition):
    """{(name, labels): value}"""
    found = {}
    for name, labels, value in re.findall(r"^pulsard_(\w+)(.*) (\S+)$", exposition, re.M):
        pairs = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', labels)
        key = name, frozenset((label, json.loads(text, strict=False)) for label, text in pairs)
        assert key not in found
        found[key] = float(value)
    return found


def scrape(rig):
    return parse(rig.text("/metrics"))


def values(samples, name, /, **labels):
    return [value for key, value in samples.items() if key[0] == name and key[1] >= set(labels.items())]


def test_prometheus_accepts_hostile_names_and_sees_projects(rig, project):
    project.name = HOSTILE_PROJECT
    add_job(project, "job", 0.1)
    project.misbehave("upload", *[faults.reply("down", 503)] * 5)
    project.attach(rig)
    rig.submit({HOSTILE[1]: FOREVER})
    rig.start("--tasks-per-gpu", "2")
    wait_for(lambda: values(scrape(rig), "transfers_failing", direction="upload") == [1], "a failed upload")

    samples = scrape(rig)
    assert values(samples, "device_info", name=HOSTILE[2], backend="cuda") == [1]
    assert values(samples, "project_info", name=HOSTILE_PROJECT_READ, project=project.url) == [1]
    assert values(samples, "project_credit", holder="user") == [1234.5]
    assert values(samples, "tasks_ended_total", project=project.url, state="done") == [1]
    assert values(samples, "tasks", project="local", state="running") == [1]
    assert values(samples, "device_temperature_celsius") == values(samples, "energy_joules_total") == []
    rig.command("pause")
    assert values(scrape(rig), "device_held", cause="paused") == [1]
    assert "00112233" not in rig.text("/metrics")
    promtool("check", "metrics", text=rig.text("/metrics"))


def test_sensors_come_in_base_units(build, tmp_path, pulsard):
    machine = NvidiaMachine(build, tmp_path, computes=True)
    machine.set(throttle=0x40)
    pulsard.env = machine.env
    pulsard.command("pause")
    pulsard.start("--backend", "opencl")

    def read():
        argv = ["curl", "-s", "--unix-socket", pulsard.state / "api.sock", "http://localhost/metrics"]
        text = subprocess.check_output(argv, text=True)
        return "_celsius{" in text and text

    text = wait_for(read, "a reading")
    wanted = {"temperature_celsius": 60, "power_watts": 200, "clock_hertz": 1.5e9, "utilization_ratio": 0.4}
    for name, value in wanted.items():
        assert values(parse(text), f"device_{name}", device=machine.cards[0].uuid) == [value]
    assert values(parse(text), "device_throttled", cause="thermal") == [1]
    promtool("check", "metrics", text=text)


def test_totals_are_the_records_and_unknown_is_not_zero(rig):
    rig.submit({"unmeasured": -0.1})
    rig.start("--tasks-per-gpu", "2")
    (unmeasured,) = rig.ended(1)
    assert values(scrape(rig), "gpu_seconds_total") == []
    assert values(scrape(rig), "unmeasured_seconds_total") == [pytest.approx(unmeasured["elapsed_s"])]

    rig.submit({"a": 0.2, "b": 0.3, "bad": "no number"})
    records = rig.ended(4)
    assert rig.stop() == 0
    samples = scrape(rig.start())
    for metric, field in (("gpu", "gpu_s"), ("wait", "wait_s"), ("elapsed", "elapsed_s"), ("cpu", "cpu_s")):
        expected = sum(record[field] or 0 for record in records)
        assert sum(values(samples, f"{metric}_seconds_total")) == pytest.approx(expected)
    assert [sum(values(samples, "tasks_ended_total", state=state)) for state in ("done", "failed")] == [3, 1]


def test_counters_never_fall_across_kills(rig):
    rig.submit({"long": FOREVER})
    seen = {}
    for _ in range(3):
        rig.start()
        fresh = scrape(rig)
        assert all(fresh[key] >= value for key, value in seen.items())
        before = sum(values(fresh, "gpu_seconds_total"))
        wait_for(lambda least=before: sum(values(scrape(rig), "gpu_seconds_total")) > least + 0.2, "GPU time")
        seen = {key: value for key, value in scrape(rig).items() if key[0].endswith("_total")}
        rig.kill()


def test_the_manual_and_grafana_know_the_real_metrics(rig, tmp_path):
    names = set(re.findall(r"^# TYPE (\w+)", rig.start().text("/metrics"), re.M))
    assert set(re.findall(r"`(pulsard_\w+)`", (ROOT / "docs/monitoring.md").read_text())) == names

    panels = json.loads((ROOT / "packaging/grafana.json").read_text())["panels"]
    queries = [re.sub(r"\$__\w+", "5m", target["expr"]) for panel in panels for target in panel["targets"]]
    assert {"pulsard_gpu_seconds_total"} < set(re.findall(r"pulsard_\w+", " ".join(queries))) <= names
    rules = [{"record": f"query:{i}", "expr": query} for i, query in enumerate(queries)]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.json")


def test_every_route_is_in_the_manual():
    routes = re.findall(r'\{"(GET|POST)", "(/api/[^"]+)"', (ROOT / "client/daemon/routes.c").read_text())
    documented = re.findall(r"`(GET|POST) (/api/[^`]+)`", (ROOT / "docs/api.md").read_text())
    assert set(documented) == set(routes) != set()


def test_timeline_and_candidates_outlast_the_result_files(rig, project):
    add_job(project, "job", 0.1)
    project.attach(rig)
    rig.submit({"short": 0.1, "long": FOREVER})
    rig.start("--tasks-per-gpu", "2")
    wait_for(lambda: project.reported, "the report")
    wait_for(
        lambda: [bool(task["best"]) for task in rig.api("recent")["records"]] == [True] * 2, "candidates"
    )
    (rig.folder / "short.cand").unlink()

    stays = {stay["id"]: stay for stay in rig.api("timeline")["devices"]["GPU-0"]}
    assert [stay["task"] for stay in stays.values() if stay["end"] is None] == ["long-2"]
    for record in rig.api("recent")["records"]:
        stay = stays[record["id"]]
        assert stay["start"] < stay["end"] and stay["gpu_s"] == record["gpu_s"]
        candidates = rig.api(f"candidates?id={record['id']}")["candidates"]
        assert [candidate["frequency_hz"] for candidate in candidates] == [30.5, 7.25]
        assert record["best"] == candidates[0]
        orbit = {"orbit_period_s": 60, "orbit_radius_ls": 0.04, "orbit_phase_rad": 1}
        assert orbit.items() <= record["best"].items()
    for bad in ("timeline?seconds=0", "recent?count=201", "candidates?id=x"):
        with pytest.raises(HTTPError, match="400"):
            rig.api(bad)
