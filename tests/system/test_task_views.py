"""What a volunteer can see of tasks: the full list, a failure's own words, and a choice of records."""

import os
import subprocess

import pytest
from applications import configure, serve
from browser import Browser
from daemon import ON_CPU, free_port, wait_for
from loopback import File
from rig import FOREVER, Rig, add_job
from selenium.webdriver.common.by import By
from service import STRANGER, as_user

LAST_WORDS = b'no\tmemory \x1b[2J\xff\x00 <img src=x onerror="window.broken=1">\r\nthe end\n'


@pytest.fixture
def rig(build, tmp_path):
    with Rig(build, tmp_path, cards=2, env={"RIG_CPU": "1"}) as made:
        yield made


def names(pulsard, *words):
    return [task["task"] for task in pulsard.json(*words)]


def test_a_failed_tasks_stderr_outlasts_its_slot_and_stays_text(pulsard, project):
    serve(pulsard, project, "wrapper_app")
    words = File(
        "words", b"first\n" + b"x" * 99 * 1000 + b"\n" + LAST_WORDS, "words", ref={"copy_file": True}
    )
    project.add_job("bad", "app", "'cat words >&2; exit 3'", [words])
    pulsard.run_until_idle(*ON_CPU)
    assert not list(pulsard.state.glob("slots/*/stderr.txt"))
    shown = pulsard.command("stderr", "bad_0").stdout
    assert "first" not in shown and 50_000 < len(shown) < 65_536
    assert 'no        memory ?[2J\ufffd\ufffd <img src=x onerror="window.broken=1">\nthe end\n' in shown
    assert "no stderr is kept" in pulsard.command("stderr", "other", check=False).stderr
    pulsard.start(*ON_CPU, "--http", f"127.0.0.1:{free_port()}")
    with Browser() as browser:
        browser.emulate(width=400)
        browser.get(pulsard.command("dashboard").stdout.strip())
        browser.shows(".task", "bad_0")
        browser.find_element(By.CSS_SELECTOR, ".task .name").click()
        browser.shows(".stderr", '<img src=x onerror="window.broken=1">')
        assert browser.each(".stderr img") == [] and browser.complaints() == []
        assert browser.each("html", "node.scrollWidth <= node.clientWidth") == [True]


def test_stderr_gives_away_no_private_setting(pulsard, project):
    environment = "PIN=42 KEY=hunter2 LONGER=hunter2000"
    configure(pulsard, f'app_environment = "{environment}"\napp_read_paths = "/secret"')
    serve(pulsard, project, "wrapper_app")
    project.add_job("bad", "app", "'echo PIN=$PIN $KEY, $LONGER /secret/f 42 Permission denied >&2; exit 3'")
    pulsard.run_until_idle(*ON_CPU)
    assert "PIN=(hidden) (hidden), (hidden) /secret/f 42" in pulsard.command("stderr", "bad_0").stdout
    assert "Permission denied" in pulsard.log() and "hunter2" not in pulsard.log()
    assert "PIN=42 hunter2" in project.log_of("bad_0"), "some projects read their results from it"
    if os.geteuid() != 0:
        pytest.skip("only root can look as another user")
    pulsard.start(*ON_CPU, "--http", address := f"127.0.0.1:{free_port()}")
    look = [*as_user(STRANGER), "curl", "-s", "--noproxy", "*", f"http://{address}/api/stderr?name=bad_0"]
    assert "PIN=(hidden) (hidden), (hidden) (hidden)/f 42" in subprocess.check_output(look, text=True)


def test_every_task_is_listed_and_a_suspended_one_as_such(rig):
    wanted = [f"t{i:04}-{i + 1}" for i in range(2100)]
    rig.submit({name.partition("-")[0]: FOREVER for name in wanted})
    rig.command("task", "t0000-1", "suspend")
    assert names(rig, "tasks") == wanted
    assert names(rig, "tasks", "--state", "suspended") == ["t0000-1"]
    assert rig.command("tasks", "--project", "other").stdout == "No task matches.\n"
    rig.command("task", *wanted[9:], "cancel")
    rig.command("pause")
    rig.start()
    for command in "status", "tasks":
        (line,) = (line for line in rig.command(command).stdout.splitlines() if line.startswith("t0000-1"))
        assert "suspended" in line.split()
    assert "local: 8 ready, 1 suspended" in rig.command("status").stdout
    with Browser() as browser:
        browser.get(rig.command("dashboard").stdout.strip())
        browser.shows("#tasks button.more", "Show more waiting tasks")
        browser.find_element(By.XPATH, "//button[.='Show more waiting tasks']").click()
        wait_for(lambda: all(name in browser.each("#tasks")[0] for name in wanted[:9]), "all tasks")


def test_cards_go_by_the_dashboards_numbers_and_records_can_be_picked(rig, project):
    first, second = (device["id"] for device in rig.json("devices")["devices"] if not device.get("is_cpu"))
    rig.command("pause", "--gpu", "0")
    assert [order["gpu"] for order in rig.status()["orders"]] == [first]
    assert "'2'" in rig.command("pause", "--gpu", "2", check=False).stderr
    assert rig.command("set", "tasks_per_gpu", "2", "--gpu", "2", check=False).returncode != 0
    add_job(project, "job", 0.1)
    project.attach(rig)
    rig.submit({"good": 0.1, "bad": "no number"})
    rig.start().ended(3)
    assert f"({second}), GPU 1," in rig.command("status").stdout
    assert names(rig, "report", "--state", "failed", "--state", "aborted") == ["bad-2"]
    assert names(rig, "report", "--project", "local", "--state", "done", "--days", "1") == ["good-1"]
    assert names(rig, "report", "--project", project.url, "--gpu", "1") == ["job_0"]
    assert names(rig, "report", "--app", "brp4", "--gpu", "0") == []
    assert names(rig, "report", "--days", "1e-9") == []
    assert rig.command("report", "--state", "lost", check=False).returncode == 2


def test_a_processor_that_is_not_used_is_not_mentioned_under_projects(rig, project):
    project.attach(rig)
    rig.start()
    (remote,) = wait_for(lambda: [row for row in rig.status()["projects"] if row.get("fetch")])
    assert set(remote["fetch"]) == {"NVIDIA", "ATI"} and "CPU" not in remote["note"]
