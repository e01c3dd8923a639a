"""What the dialogs of BOINC's tools ask for: preferences, app_config.xml, history, accounts and transfers."""

from contextlib import nullcontext
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import faults
import loopback
import pytest
from daemon import wait_for
from disk import Disk
from floor import flatten
from loopback import KEY, md5, tags
from rig import Rig, add_job
from stock_client import StockClient
from test_gui_rpc import Tool, boinccmd, request, trusted
from test_preferences import FOLLOWED, OVERRIDE, day, preferences, publish, update, values, venue


def send(tool, name, content):
    tool.sendall(request(name, content))
    return tool.reply()


def test_boinccmd_has_an_override_read_and_cleared(rig):
    rig.submit({"a": 1e6})
    rig.start().running(1)
    (rig.state / OVERRIDE).write_text(preferences(start_hour=24, end_hour=0, net_start_hour=24))
    boinccmd(rig, "--read_global_prefs_override")
    rig.running(0)
    assert boinccmd(rig, "--get_cc_status").count("suspended: time of day") == 3
    boinccmd(rig, "--set_network_mode", "always")
    assert boinccmd(rig, "--get_cc_status").count("suspended: time of day") == 2
    (rig.state / OVERRIDE).unlink()
    boinccmd(rig, "--read_global_prefs_override")
    rig.running(1)


def test_the_preferences_dialog_sees_what_it_would_of_the_stock_client(rig, project, tmp_path):
    sets = venue("home", run_if_user_active=True, start_hour=1, end_hour=2) + venue("work", disk_interval=8)
    publish(project, 1500, sets, at="home", run_on_batteries=True)
    own = preferences(
        day(6, start_hour=3, end_hour=9), end_hour=4, run_gpu_if_user_active=1, max_ncpus_pct=50
    )
    names = [f"/{name}" for name in (*FOLLOWED, "disk_max_used_gb", "disk_max_used_pct", "disk_min_free_gb")]

    def visit(tool):
        seen = []
        for override in own, "\n":
            assert send(tool, "set_global_prefs_override", override).tag == "success"
            assert tool.call("read_global_prefs_override").tag == "success"
            working = flatten(tool.call("get_global_prefs_working"), "")
            seen.append({name: working.get(name, 0) for name in (*names, "/day_prefs/end_hour")})
            seen.append(flatten(tool.call("get_global_prefs_override"), ""))
        sent = flatten(tool.call("get_global_prefs_file"), "")
        return [*seen, {name: sent.get(name, 0) for name in names}]

    with StockClient(tmp_path / "stock", hurried=True) as stock:
        stock.attach(project.url, KEY)
        stock.start().boinccmd("--project", project.url, "update")
        wait_for(lambda: "using separate prefs for home" in stock.log(), "the preferences")
        stock.gui_rpc = f"127.0.0.1:{stock.port}"
        with Tool(stock) as tool:
            assert tool.log_in(stock.password) == "authorized"
            theirs = visit(tool)
        stock.process.kill()
    project.attach(rig)
    update(rig.start(), project)
    with trusted(rig) as tool:
        assert visit(tool) == theirs
        send(tool, "set_global_prefs_override", preferences(host_venue="work"))
        assert values(rig)["checkpoint_seconds"] == "8"
        assert "not a number" in send(tool, "set_global_prefs_override", preferences(end_hour="x")).text
        rig.command("set", "follow_preferences", "false")
        assert "not followed" in send(tool, "set_global_prefs_override", own).text
        assert tool.call("set_global_prefs_override").tag == "success"
    assert not (rig.state / OVERRIDE).exists()


def test_app_config_is_written_read_back_and_obeyed(rig, project):
    for name in "ab":
        add_job(project, name, 1e6)
    project.attach(rig)
    rig.start().running(1)
    halves = tags(app=tags(name=loopback.APP, gpu_versions=tags(gpu_usage=0.5, cpu_usage=0.1)))
    with trusted(rig) as tool:
        assert "not found" in tool.call("get_app_config", url=project.url).text
        assert tool.call("set_app_config", url=project.url, app_config=halves).tag == "success"
        rig.running(2)
        for broken, cause in (tags(app="\n"), "names no application"), ("<app>", "never closed"):
            assert cause in tool.call("set_app_config", url=project.url, app_config=broken).text
        assert tool.call("set_app_config", url="local", app_config=halves).text == "no such project"
    assert "<gpu_usage>0.5" in boinccmd(rig, "--get_app_config", project.url)
    boinccmd(rig, "--set_app_config", project.url)  # it sends a sample of its own
    assert "<name>uppercase</name>" in boinccmd(rig, "--get_app_config", project.url)


@pytest.mark.parametrize("step", [1, 2, 3, 5, None])
def test_a_power_cut_leaves_each_file_old_or_new(build, tmp_path, project, step):
    disk = Disk(build, tmp_path, remembers=True)

    def write(tool, number):
        send(tool, "set_global_prefs_override", preferences(disk_interval=number))
        tool.call("set_app_config", url=project.url, app_config=tags(project_max_concurrent=number))

    with Rig(build, tmp_path, env=disk.env) as rig:
        rig.state = disk.root / "state"
        project.attach(rig)
        update(rig.start(), project)
        with trusted(rig) as tool:
            write(tool, 1)
            disk.kill_at(step)
            with pytest.raises(ConnectionError) if step else nullcontext():
                write(tool, 2)
        rig.kill()
        disk.kill_at(None)
        disk.cut_power()
        config = ElementTree.parse(project.folder(rig) / "app_config.xml")
        kept = values(rig)["checkpoint_seconds"] + config.findtext("project_max_concurrent")
        assert kept in (("11", "21", "22") if step else ("22",))


def test_transfers_are_aborted_and_history_tells_how_tasks_ended(rig, project):
    for name in "good", "down", "up":
        add_job(project, name, 0.1)
    refusal = faults.reply("busy", 503)
    project.misbehave("download", faults.only_for("download", "/down.in", refusal))

    def refuse_one(handler, answer):
        (refusal if b"up_0_out" in handler.body else lambda *_: handler.send(answer()))(handler, answer)

    project.misbehave("upload", *[refuse_one] * 9)
    project.attach(rig)
    rig.configure("report_at_once = true\n")
    rig.start()
    for name in "down.in", "up_0_out":
        wait_for(lambda name=name: f"{name}: HTTP status 503" in rig.log(), "a failed transfer")
        boinccmd(rig, "--file_transfer", project.url, name, "abort")
    boinccmd(rig, "--file_transfer", project.url, "down.in", "abort", check=False)
    with Tool(rig) as tool:
        wait_for(lambda: len(tool.call("get_old_results")) == 3, "the reports")
        told = {
            old.findtext("result_name"): int(old.findtext("exit_status"))
            for old in tool.call("get_old_results")
        }
    assert told == {name: status for name, (_, status) in project.outcomes().items()}
    assert told == {"good_0": 0, "down_0": -186, "up_0": -187}
    assert "task good_0:" in boinccmd(rig, "--get_old_tasks")


def test_an_account_is_made_and_projects_are_listed(rig, project):
    rig.start()
    project.misbehave("missing", faults.reply(tags(account_out=tags(authenticator=KEY))))
    assert KEY in boinccmd(rig, "--create_account", project.url, "new@example.org", "secret", "A b+c")
    address = urlsplit(project.calls[-1][1])
    assert address.path == "/home/create_account.php"
    hashed = md5(b"secretnew@example.org")
    assert parse_qs(address.query) == {
        "email_addr": ["new@example.org"],
        "passwd_hash": [hashed],
        "user_name": ["A b+c"],
    }
    boinccmd(rig, "--run_benchmarks")
    with trusted(rig) as tool:
        project.misbehave("missing", faults.reply(tags(error=tags(error_num=-208, error_msg="Disabled"))))
        tool.call("create_account", url=project.url, consented_to_terms=True)
        assert tool.poll("create_account_poll").findtext("error_msg") == "Disabled"
        assert "consent_flag=1" in project.calls[-1][1]
        assert len(tool.call("get_all_projects_list")) == 0
        listing = tags(projects=tags(project=tags(name="R & D", summary="<![CDATA[a <b>]]>")))
        (rig.state / "all_projects_list.xml").write_text(listing)
        assert flatten(tool.call("get_all_projects_list"), "") == {
            "/project/name": "R & D",
            "/project/summary": "a <b>",
        }
