"""BOINC's computing preferences: from projects, from the override, and as the stock client takes them."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from xml.etree import ElementTree

import faults
import pytest
from account_manager import Manager
from applications import SUCCESS, configure, serve
from daemon import ON_CPU, Pulsard, wait_for
from disk import Disk
from floor import WITNESS, flatten, play
from logind import Logind
from loopback import KEY, File, Project, demand, tags
from mocks import Sleeper
from scripted import stand_in
from stock_client import StockClient
from test_boinc_fetch import card, install, start_with
from test_boinc_network import ranges

FREE = {"run_on_batteries": 1, "run_if_user_active": 1, "run_gpu_if_user_active": 1}
OVERRIDE = "global_prefs_override.xml"


def venue(name, **values):
    return f'<venue name="{name}">\n{tags(**values)}</venue>\n'


def day(number, **hours):
    return tags(day_prefs="\n" + tags(day_of_week=number, **hours))


def preferences(more="", **values):
    return tags(global_preferences="\n" + tags(**values) + more)


def publish(project, mod_time, more="", at="", **values):
    """From now on the project has these preferences, and sends them when the real server would."""

    def add(handler, answer):
        held = ElementTree.fromstring(handler.body).findtext("working_global_preferences/*/mod_time", "0")
        newer = preferences(more, mod_time=mod_time, **values) if mod_time > float(held) else ""
        project.extra += newer + tags(host_venue=at)
        handler.send(answer())

    project.faults["scheduler"] = [add] * 1000


def update(pulsard, project):
    """Returns when the daemon has taken the reply."""

    def latest():
        return next(each for each in pulsard.status()["projects"] if each["url"] == project.url)

    before = wait_for(lambda: latest()["last_contact"], "the first contact")
    for _ in range(2):  # the first may have been under way
        pulsard.command("project", project.url, "update")
        before = wait_for(
            lambda since=before: (now := latest()["last_contact"]) != since and now, "a contact"
        )


def values(pulsard):
    return {row["name"]: row["value"] for row in pulsard.json("config")["settings"]}


def unplug(host):
    battery = host.folder / "sys/class/power_supply/BAT0"
    battery.mkdir(parents=True)
    (battery / "type").write_text("Battery\n")
    (battery / "status").write_text("Discharging\n")


def other_hours():
    hour = time.localtime().tm_hour
    return (hour + 3) % 24, (hour + 5) % 24


def test_a_preference_pauses_the_card_until_the_site_or_the_owner_says_otherwise(host, project):
    unplug(host)
    host.submit("a", 2)
    project.attach(host)
    host.start()
    update(host, project)
    host.expect("a")  # no project has sent any
    publish(project, 1000, **FREE | {"run_on_batteries": 0})
    update(host, project)
    host.expect("")
    origin = f"the preferences of {project.url}"
    assert host.reasons() == [f"paused while on battery, by {origin}"]
    assert host.setting("pause_on_battery") == ("true", origin)
    assert (
        f"From {origin}:\n    quiet_seconds = 180\n    pause_on_battery = true"
        in host.command("status").stdout
    )
    for name in "pause_on_battery", "follow_preferences":
        host.command("set", name, "false")
        host.expect("a")
        host.command("set", name, "--unset")
        host.expect("")
    host.kill()
    assert host.setting("pause_on_battery") == ("true", origin)
    host.configure("pause_on_battery = false\n")
    assert host.setting("pause_on_battery") == ("false", f"{host.config}:1")
    host.configure("")
    host.start()
    wait_for(lambda: "battery" in "".join(host.reasons()), "the pause")
    publish(project, 1001, **FREE)
    update(host, project)
    host.expect("a")


def test_the_latest_of_all_projects_hold_for_their_venue_and_leave_with_it(host, project):
    with Project("Other") as other:
        publish(project, 2000, venue("work", disk_interval=22), disk_interval=21, at="school")
        publish(other, 1000, venue("work", disk_interval=12), disk_interval=11, at="work")
        for each in project, other:
            each.attach(host)
        host.start()
        for each in project, other:
            update(host, each)
        assert host.setting("checkpoint_seconds") == ("21", f"the preferences of {project.url}")
        assert other.requests[-1].findtext("working_global_preferences/*/source_project") == project.url
        publish(project, 2000, at="work")
        update(host, project)
        assert host.setting("checkpoint_seconds") == ("22", f"the preferences of {project.url} for work")
        host.command("project", project.url, "detach")
        wait_for(lambda: host.status()["preferences"]["source"] != project.url, "the detach")
        update(host, other)
        assert host.setting("checkpoint_seconds") == ("12", f"the preferences of {other.url} for work")
        publish(other, 9e9, disk_interval=13)
        update(host, other)
        assert host.status()["preferences"]["changed"] <= time.time() + 1


def test_a_managers_preferences_hold_against_newer_ones_until_it_is_left(host, project):
    with Manager() as manager:
        manager.extra = preferences(venue("home", disk_interval=31), mod_time=1000) + tags(host_venue="home")
        manager.join(host.start())
        publish(project, 2000, disk_interval=32)
        project.attach(host)
        update(host, project)
        assert host.setting("checkpoint_seconds") == ("31", f"the preferences of {manager.url} for home")
        host.command("manager", "leave")
    assert values(host)["checkpoint_seconds"] == "31"
    update(host, project)
    assert host.setting("checkpoint_seconds") == ("32", f"the preferences of {project.url}")


def test_an_idle_login_over_ssh_is_not_use(host):
    host.submit("a", 2)
    (host.state / OVERRIDE).write_text(preferences(run_gpu_if_user_active=0, idle_time_to_run=3))
    with Logind(host.folder) as logind:
        logind.session |= {"Type": "tty", "Desktop": "", "IdleSinceHint": int(1e6 * (time.time() - 60))}
        host.start()
        wait_for(lambda: host.reasons() == [f"paused while the user is active, by {OVERRIDE}"], "the pause")
        for typed in time.time() - 200, 0:  # the second has no terminal, as with rsync
            logind.session |= {"IdleSinceHint": int(1e6 * typed)}
            host.expect("a")
        assert host.status()["conditions"]["user"] == "idle"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (tags(start_hour=22.5, end_hour=7), {"work_hours": "22:30-07:00", "network_hours": ""}),
        (tags(start_hour=24, end_hour=0, net_end_hour=24), {"work_hours": "never", "network_hours": ""}),
        (
            tags(start_hour=5, end_hour=5, net_start_hour=20),
            {"work_hours": "", "network_hours": "20:00-24:00"},
        ),
        (
            tags(start_hour=24) + day(0, start_hour=22, end_hour=6) + day(1, start_hour=3, end_hour=3),
            {"work_hours": "sun 00:00-06:00, sun 22:00-24:00"},
        ),
        (
            tags(work_buf_min_days=0.25, work_buf_additional_days=0.75, max_bytes_sec_up=51200),
            {"work_buffer_hours": "24", "work_refill_percent": "25", "upload_kib_per_second": "50"},
        ),
        (
            tags(work_buf_min_days=1e300, disk_max_used_gb=0, disk_min_free_gb=-1),
            {"work_buffer_hours": "720", "disk_limit_gb": "1000000", "disk_min_free_gb": "0"},
        ),
        (
            tags(daily_xfer_limit_mb=9, daily_xfer_period_days=0),
            {"transfer_limit_mb": "0", "transfer_limit_days": "30"},
        ),
        (tags(run_gpu_if_user_active=0, idle_time_to_run=0), {"pause_when_active": "false"}),
        ("", {"pause_on_battery": "false", "work_buffer_hours": "4"}),
    ],
)
def test_preferences_become_settings(pulsard, text, expected):
    pulsard.command("status")
    (pulsard.state / OVERRIDE).write_text(preferences(text))
    assert expected.items() <= values(pulsard).items()


def test_a_mistake_in_the_override_changes_nothing(host):
    host.start()
    (host.state / OVERRIDE).write_text(preferences(disk_interval=5))
    host.command("reload")
    for text, cause in (tags(disk_interval="0,5"), "'0,5' is not a number"), ("<end_hour>5", "never closed"):
        (host.state / OVERRIDE).write_text(preferences(text))
        assert cause in host.refusal("reload")
        assert cause in host.command("status").stdout
        assert host.setting("checkpoint_seconds") == ("5", OVERRIDE)


def test_a_named_program_pauses_the_cards(host):
    game = host.folder / f"A long game {os.getpid()}.exe"
    shutil.copy(shutil.which("cat"), game)
    host.submit("a", 2)
    host.command("set", "pause_for_programs", f"no such program, {game.name.lower()}")
    host.start().expect("a")
    with subprocess.Popen([game], stdin=subprocess.PIPE):
        host.expect("")
        assert host.reasons() == [f"paused while {game.name.lower()} runs"]
    host.expect("a")


@contextmanager
def finishing(pulsard, project):
    """A task has finished, and the block's preferences have come, before the server takes its upload."""
    ready = []

    def refuse(handler, answer):
        if ready:
            handler.send(answer())
        else:
            project.misbehave("upload", refuse)
            handler.close_connection = True

    pulsard.configure("app_nice = 0\nretry_seconds = 0.01\n")
    serve(pulsard, project)
    project.add_job("a", "app", "--steps 1")
    project.misbehave("upload", refuse)
    pulsard.start(*ON_CPU)
    wait_for(lambda: project.count("upload"), "the task to finish")
    yield
    update(pulsard, project)
    ready.append(True)


def note(pulsard):
    return pulsard.command("status").stdout


def test_a_disk_limit_stops_new_work_and_loses_no_result(pulsard, project):
    with finishing(pulsard, project):
        publish(project, 1000, **FREE, disk_max_used_pct=1e-9)
    project.add_job("b", "app", "--steps 1")
    wait_for(project.outcomes, "the report")
    assert project.outcomes() == {"a_0": SUCCESS}
    wait_for(lambda: "no room within" in note(pulsard), "the reason")
    assert len(project.unsent) == 1


def test_the_network_keeps_to_its_hours_but_for_an_update(pulsard, project):
    start, end = other_hours()
    with finishing(pulsard, project):
        publish(project, 1000, **FREE, net_start_hour=start, net_end_hour=end)
    assert "outside network_hours" in note(pulsard)
    update(pulsard, project)
    assert not project.uploads
    publish(project, 1001, **FREE)
    update(pulsard, project)
    assert wait_for(project.outcomes, "the report") == {"a_0": SUCCESS}


def test_transfers_keep_to_their_speeds(pulsard, project):
    serve(pulsard, project)
    size, speed = 2 << 20, 4 << 20
    publish(project, 1000, **FREE, max_bytes_sec_down=speed, max_bytes_sec_up=speed / 2)
    inputs = [File(name, bytes(size), name, ref={"copy_file": True}) for name in "xy"]
    outputs = [File(f"a_0_{name}", open_name=name, ref={"copy_file": True}) for name in "pq"]
    project.add_job("a", "app", '--steps 1 --shell "cp x p; cp y q"', inputs, outputs)
    began = time.time()
    pulsard.start(*ON_CPU)
    assert wait_for(project.outcomes, "the report") == {"a_0": SUCCESS}
    (record,) = wait_for(pulsard.report, "the record")
    assert record["started"] - began > 0.7 * 2 * size / speed  # load can only add to these
    assert time.time() - record["ended"] > 0.7 * 4 * size / speed


def test_a_transfer_stops_at_the_volume_limit_and_later_goes_on(pulsard, project):
    configure(pulsard, "retry_seconds = 0.05")
    serve(pulsard, project)
    publish(project, 1000, **FREE, daily_xfer_limit_mb=1, daily_xfer_period_days=2)
    project.add_job("a", "app", "--steps 1", [File("big", bytes(4 << 20), "big")])
    project.misbehave("download", faults.only_for("download", "/big", faults.stall()))
    pulsard.start(*ON_CPU)
    wait_for(lambda: "transfer_limit_mb is used up" in note(pulsard), "the reason")
    wait_for(
        lambda: not any(each["active"] for each in pulsard.status()["projects"][1]["transfers"]), "the stop"
    )
    pulsard.stop()
    pulsard.start(*ON_CPU)
    wait_for(lambda: "transfer_limit_mb is used up" in note(pulsard), "the reason after a restart")
    pulsard.command("set", "transfer_limit_mb", "0")
    assert wait_for(project.outcomes, "the report") == {"a_0": SUCCESS}
    assert [bool(each) for each in ranges(project, "big")] == [False, True]
    assert "trying again" not in pulsard.log()


def test_a_host_that_asks_for_no_work_still_hears_of_a_change(host, project, build):
    sleeper = Sleeper(build, host)
    publish(project, 1000, **FREE, start_hour=24, end_hour=0)
    project.attach(host)
    host.start()
    wait_for(lambda: "work_hours" in "".join(host.reasons()), "the pause")
    publish(project, 1001, **FREE)
    sleeper.hours = 24
    sleeper.sleep()
    host.command("reload")  # or it would look only after a minute
    wait_for(lambda: "work_hours" not in "".join(host.reasons()), "its end")


def test_the_buffer_is_in_days_of_the_calendar(build, tmp_path, project):
    """A host that has been off for half the time has a day's work in twelve hours of computing."""
    with Pulsard(
        stand_in(build, tmp_path, "scripted_cards"), tmp_path, {"CARDS": str(tmp_path / "cards")}
    ) as rig:
        install(rig, card(0))
        sleeper = Sleeper(build, rig)
        publish(project, 1000, **FREE, work_buf_min_days=1, work_buf_additional_days=0)
        start_with(rig, project, "endless", seconds=18 * 3600, deadline_s=30 * 86400)
        wait_for(lambda: "had no work" in note(rig), "a request for the other six hours")
        sleeper.hours = 7 * 24 - 1
        sleeper.sleep()
        project.clock_ahead_s = 3600 * sleeper.hours
        rig.command("reload")
        update(rig, project)
        assert demand(project.requests[-1], "NVIDIA") == [0, 0]


@pytest.mark.parametrize("step", range(1, 6))
def test_a_power_cut_leaves_the_old_preferences_or_the_new(build, tmp_path, host, project, step):
    disk = Disk(build, tmp_path, remembers=True)
    host.state, host.env = disk.root / "state", host.env | disk.env
    publish(project, 1000, disk_interval=1, disk_min_free_gb=1)
    project.attach(host)
    host.start()
    update(host, project)
    publish(project, 2000, disk_interval=2, disk_min_free_gb=2)
    send = project.faults["scheduler"][0]
    project.faults["scheduler"][0] = lambda *call: (disk.kill_at(step), send(*call))
    for _ in range(3):
        host.command("project", project.url, "update", check=False)
    wait_for(
        lambda: disk.has_killed() or host.command("set", "app_nice", "1", check=False) is None, "the cut"
    )
    host.kill()
    disk.kill_at(None)
    disk.cut_power()
    kept = values(host)
    assert kept["checkpoint_seconds"] == kept["disk_min_free_gb"] in ("1", "2")
    update(host.start(), project)
    assert values(host)["checkpoint_seconds"] == "2"


FOLLOWED = [
    *("mod_time", "source_project", *FREE, "idle_time_to_run", "start_hour", "end_hour", "net_start_hour"),
    *("net_end_hour", "work_buf_min_days", "work_buf_additional_days", "disk_interval", "max_bytes_sec_up"),
    *("max_bytes_sec_down", "daily_xfer_limit_mb", "daily_xfer_period_days", "max_ncpus_pct"),
]


def test_servers_and_applications_hear_the_same_preferences_as_from_the_stock_client(build, tmp_path):
    def scenario(side):
        project = side.project()
        own = venue("work", **FREE, disk_interval=77, max_bytes_sec_up=9e6, max_ncpus_pct=100)
        publish(project, 1500, venue("home", disk_interval=5) + own, at="work", work_buf_min_days=3)
        project.add_job("a", "app", WITNESS)

    stock, ours = play(scenario, build, tmp_path)
    for place in "request/working_global_preferences", "init_data/a":
        names = [f"{place}/global_preferences/{name}" for name in FOLLOWED]
        assert {name: ours.facts.get(name) for name in names} == {name: stock.facts[name] for name in names}
    assert ours.facts["init_data/a/checkpoint_period"] == stock.facts["init_data/a/checkpoint_period"] == 77


def test_import_takes_what_the_stock_client_went_by(tmp_path, host, project):
    options = tags(exclusive_gpu_app="blender") + tags(exclusive_app="Big Game.exe")
    sets = venue("home", run_if_user_active=True, disk_interval=9, start_hour=1, end_hour=2) + day(
        3, end_hour=5
    )
    publish(project, 1500, sets, at="home", run_on_batteries=True)
    with StockClient(tmp_path / "stock", options, hurried=True) as stock:
        (stock.folder / OVERRIDE).write_text(preferences(end_hour=4, disk_max_used_gb=7))
        stock.attach(project.url, KEY)
        stock.start().boinccmd("--project", project.url, "update")
        wait_for(lambda: "using separate prefs for home" in stock.log(), "the preferences")
    (stock.folder / "all_projects_list.xml").write_text(tags(projects=tags(project=tags(name="P"))))
    host.start()
    project.faults.clear()
    assert "Took the preferences" in host.command("import", stock.folder).stdout
    web = f"the preferences of {project.url} for home"
    assert host.setting("checkpoint_seconds") == ("9", web)
    assert host.setting("pause_on_battery") == host.setting("pause_when_active") == ("true", web)
    assert host.setting("work_hours") == ("01:00-04:00", OVERRIDE)
    assert host.setting("pause_for_programs") == ("blender, Big Game.exe", "set")
    assert flatten(ElementTree.parse(host.state / "all_projects_list.xml").getroot(), "") == {
        "/project/name": "P"
    }
    assert host.command("import", stock.folder).stdout.count("Kept our own") == 4
