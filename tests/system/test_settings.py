"""`config`, `set` and reloading."""

import signal
import socket

import pytest
from daemon import wait_for


def test_config_gives_each_value_and_its_origin(host):
    host.configure(
        '\ufeff# a comment\r\nsync = spin\r\n\r\napp a { weight = 2 }\r\nproxy = "http://u:secret@p.invalid"'
    )
    assert host.setting("sync") == ("spin", f"{host.config}:2")
    assert host.setting("weight", app="a") == ("2", f"{host.config}:4")
    assert host.setting("weight") == ("1", "default")
    host.start("--sync", "block")
    assert host.setting("sync") == ("block", "--sync")
    shown = host.command("config").stdout
    assert ["weight", "2", "app", "a", f"{host.config}:4"] in [line.split() for line in shown.splitlines()]
    assert "secret" not in shown


def test_set_acts_at_once_and_outlasts_a_kill(host):
    host.submit("a", 6)
    host.start("--tasks-per-gpu", "1").expect("a")
    host.command("set", "tasks-per-gpu", "3")
    host.expect("aaa")
    host.kill()
    assert host.setting("tasks_per_gpu") == ("3", "set")
    host.start().expect("aaa")
    host.stop()
    host.start("--tasks-per-gpu", "2").expect("aa")
    host.stop()
    host.command("set", "tasks_per_gpu", "--unset")
    assert host.setting("tasks_per_gpu") == ("1", "default")


@pytest.mark.parametrize("running", [False, True])
def test_a_bad_set_is_refused_and_changes_nothing(host, running):
    host.configure("tasks_per_gpu = 2\napp a { min_per_gpu = 2 }\n")
    if running:
        host.start()
    before = host.json("config")
    for words, reason in [
        ("task_per_gpu 2", "the nearest is 'tasks_per_gpu'"),
        ("tasks_per_gpu 1", "can never be met: tasks_per_gpu is 1"),
        ("min_per_gpu 1 --app b", "can never be met"),
        ("max_per_gpu 0 --app b", "from 1 to 64"),
        ("never_with b --app b", "its own application"),
        ("weight 0 --app b", "from 0.01"),
        ("temperature_limit 8", "would rest until -2 °C"),
        ("tasks_per_gpu 3 --gpu GPU-7", "no card has the id or PCI address 'GPU-7'"),
        ("use_gpus GPU-0,GPU-7 --app b", "'GPU-7'"),
        ("quiet_seconds 1 --app b", "cannot be set for one app"),
        ("backend cpu", "only at the start"),
        ("containment off", "only in the configuration file"),
        ("sync --unset", "was set"),
        ("sync", "VALUE"),
    ]:
        assert reason in host.refusal("set", *words.split())
    assert host.json("config") == before


def test_a_reload_tells_systemd_and_a_bad_one_keeps_the_old_settings(host):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        host.env["NOTIFY_SOCKET"] = str(host.folder / "notify")
        systemd.bind(host.env["NOTIFY_SOCKET"])
        systemd.settimeout(60)

        def hear():
            return next(note for note in iter(lambda: systemd.recv(999), b"") if note.startswith(b"RE"))

        def reload(text):
            host.configure(text)
            host.process.send_signal(signal.SIGHUP)
            assert hear().startswith(b"RELOADING=1\nMONOTONIC_USEC=")
            assert hear() == b"READY=1"

        host.configure("")
        host.submit("a", 4)
        host.start()
        assert hear() == b"READY=1"
        host.expect("a")
        reload("tasks_per_gpu = 2\n")
        host.expect("aa")
        for mistake, reason in ("sinc = spin", "the nearest is 'sync'"), ("gpu X { sync = spin }", "no card"):
            reload(f"tasks_per_gpu = 3\n# a comment\n{mistake}\n")
            for told in host.log(), host.status()["settings_trouble"]:
                assert f"{host.config}:3: " in told
                assert reason in told
            assert host.setting("tasks_per_gpu")[0] == "2"
        assert "the old settings stay" in host.refusal("reload")
    host.configure("tasks_per_gpu = 3\n")
    host.command("reload")
    host.expect("aaa")
    assert host.status()["settings_trouble"] is None


def test_at_the_start_a_hopeless_rule_is_an_error_but_a_missing_card_may_be_late(host):
    host.configure("app a { min_per_gpu = 2 }\n")
    assert host.start().wait() == 1
    assert f"{host.config}:1: min_per_gpu = 2 can never be met" in host.log()
    host.configure("gpu GPU-9 { tasks_per_gpu = 2 }\n")
    host.start()
    wait_for(lambda: "'GPU-9'" in host.log(), "a warning")
    host.command("set", "sync", "spin")
