"""Attaching, the project and task commands, and what status says of a project."""

import math
import os
import pty
import subprocess
import time

import faults
import pytest
from daemon import ON_CPU, wait_for
from loopback import EMAIL, KEY, PASSWORD, Project, message, tags
from mocks import Sleeper
from samples import assert_pulsar_found, make_unit, read_result


@pytest.mark.parametrize("with_daemon", [False, True])
def test_attach_by_email(pulsard, project, with_daemon):
    if with_daemon:
        pulsard.start(*ON_CPU)
    for email, password, words in (EMAIL, "wrong", "password"), ("eve@example.org", PASSWORD, "no account"):
        refusal = pulsard.command("attach", project.url, "--email", email, stdin=password, check=False)
        assert (refusal.returncode, len(refusal.stderr.splitlines())) == (1, 1)
        assert words in refusal.stderr
    assert len(pulsard.status()["projects"]) == 1
    pulsard.command("attach", project.url, "--email", EMAIL.upper(), stdin=f"\ufeff{PASSWORD}\r\n")
    if not with_daemon:
        pulsard.start(*ON_CPU)
    assert wait_for(lambda: project.requests, "a request")[0].findtext("authenticator") == KEY


def test_a_typed_password_is_not_shown(pulsard, project):
    ours, theirs = pty.openpty()
    argv = pulsard.argv("attach", project.url, "--email", EMAIL)
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True) as attach:
        assert b"password" in os.read(ours, 100)
        os.write(ours, f"{PASSWORD}\n".encode())
    assert attach.returncode == 0
    assert b"sesame" not in os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)


def test_bad_words_get_one_line(pulsard, project):
    project.attach(pulsard)
    for words, cause in (
        (("attach", "ftp://127.0.0.1/", "--key", KEY), "not a project's URL"),
        (("attach", "http://../", "--key", KEY), "not a project's URL"),
        (("attach", project.url, "--key", "<two words>"), "--key"),
        (("attach", project.url, "--key", KEY, "--builtin", "a b"), "--builtin"),
        (("attach", project.url), "--key KEY or --email"),
        (("attach", project.url.replace("http", "https"), "--key", KEY), "already attached"),
        (("project", f"{project.url}other", "update"), "no such project"),
        (("project", project.url, "dance"), "'dance' is none of update"),
        (("project", "local", "detach"), "only be suspended"),
        (("task", "absent", "cancel"), "absent: no such task"),
    ):
        refusal = pulsard.command(*words, check=False)
        assert refusal.returncode != 0
        assert cause in refusal.stderr
        assert len(refusal.stderr.splitlines()) == 1
    assert "again" in pulsard.command("attach", project.url[7:-1].replace("/", "//"), "--key", KEY).stdout
    pulsard.command("project", project.url, "detach")
    assert len(pulsard.status()["projects"]) == 1


@pytest.mark.parametrize("with_daemon", [False, True])
def test_attach_refuses_a_wrong_key(pulsard, project, with_daemon):
    if with_daemon:
        pulsard.start(*ON_CPU)
    refusal = pulsard.command("attach", project.url, "--key", "wrong", check=False)
    assert (refusal.returncode, len(refusal.stderr.splitlines())) == (1, 1)
    assert "the account key is wrong" in refusal.stderr
    assert len(pulsard.status()["projects"]) == 1
    assert pulsard.command("attach", project.url, "--key", KEY).stdout == f"Attached to {project.url}\n"


@pytest.mark.parametrize("key", [KEY, "7_weak"])
def test_a_web_sites_address_attaches_its_project_once(pulsard, project, key):
    with Project("Web site") as site:
        site.misbehave("config", *[faults.reply(tags(project_config=tags(master_url=project.url)))] * 2)
        assert f"Attached to {project.url}" in pulsard.command("attach", site.url, "--key", key).stdout
        for url in site.url, project.url:
            assert f"again to {project.url}" in pulsard.command("attach", url, "--key", key).stdout
    assert len(pulsard.status()["projects"]) == 2


def test_another_site_cannot_change_an_attached_projects_key(pulsard, project):
    project.attach(pulsard)
    with Project("Web site") as site:
        config = tags(master_url=project.url, web_rpc_url_base=site.url)
        site.misbehave("config", faults.reply(tags(project_config=config)))
        site.misbehave("account", faults.reply(tags(am_get_info_reply=tags(success=True))))
        refusal = pulsard.command("attach", site.url, "--key", "strangers", check=False)
    assert f"already attached as {project.url}, with another key" in refusal.stderr
    pulsard.run_until_idle(*ON_CPU)
    assert project.requests[-1].findtext("authenticator") == KEY


def test_a_moved_projects_old_address_is_not_told_a_key_for_the_new(pulsard, project):
    project.attach(pulsard)
    with Project() as new:
        project.misbehave("scheduler", faults.reply(tags(scheduler_reply=tags(userid=7, master_url=new.url))))
        pulsard.run_until_idle(*ON_CPU)
        new.misbehave("config", faults.reply(tags(project_config=tags(master_url=new.url))))
        before = project.count("account")
        assert f"again to {project.url}" in pulsard.command("attach", new.url, "--key", KEY).stdout
        assert (project.count("account"), new.count("account")) == (before, 1)


def test_servers_learn_how_much_of_the_time_the_host_is_on(pulsard, project, build):
    def fraction():
        return float(project.requests[-1].findtext("time_stats/on_frac"))

    sleeper = Sleeper(build, pulsard)
    project.attach(pulsard)
    pulsard.run_until_idle(*ON_CPU)
    assert fraction() == pytest.approx(1, abs=0.001)
    sleeper.hours = 7 * 24 - 1
    sleeper.sleep()
    pulsard.run_until_idle(*ON_CPU)
    assert fraction() == pytest.approx(math.exp(-0.7), abs=0.001)


def test_servers_learn_how_much_of_the_time_the_host_is_paused(pulsard, project):
    def fractions():
        before = len(project.requests)
        pulsard.command("project", project.url, "update")
        request = wait_for(lambda: project.requests[before:], "a request")[0]
        return [float(request.findtext(f"time_stats/{name}_frac")) for name in ("active", "gpu_active")]

    def falls_in_a_pause():
        pulsard.command("pause")
        time.sleep(0.5)
        pulsard.command("resume")
        return max(fractions()) < 1

    project.attach(pulsard)
    pulsard.start(*ON_CPU)
    assert fractions() == [1, 1]
    began = time.monotonic()
    wait_for(falls_in_a_pause, "a pause to count")
    assert min(fractions()) >= math.exp((began - time.monotonic()) / (10 * 86400)) - 1e-6


def test_a_key_that_cannot_be_checked_is_taken_on_trust(pulsard, project):
    project.misbehave("config", faults.cut())
    project.misbehave("account", faults.reply("no such page", 404), faults.login_page())
    for key in KEY, KEY, KEY, "7_weak":
        assert "not confirmed the key" in pulsard.command("attach", project.url, "--key", key).stdout
    assert project.count("account") == 2


@pytest.mark.parametrize("with_daemon", [False, True])
def test_a_wrong_key_is_named_and_can_be_replaced(pulsard, project, with_daemon):
    pulsard.command("attach", project.url, "--key", "wrong", "--offline")
    pulsard.start(*ON_CPU)
    wait_for(lambda: "the account key is wrong" in pulsard.command("status").stdout, "the message")
    assert pulsard.status()["projects"][1]["contact_wait_s"] > 3000
    if not with_daemon:
        pulsard.stop()
    project.attach(pulsard)
    if not with_daemon:
        pulsard.start(*ON_CPU)
    wait_for(lambda: pulsard.status()["projects"][1]["host_id"] == 1, "a good contact")


def test_status_shows_credit_and_messages_but_no_key(pulsard, project):
    project.extra = message('_("Read the <b>news</b>") \x1b[2J& more', "notice")
    project.attach(pulsard)
    pulsard.start(*ON_CPU)
    text = wait_for(lambda: "has credit" in (text := pulsard.command("status").stdout) and text, "credit")
    assert "Ada & co has credit 1234 (56 a day)" in text
    assert "the server: Read the <b>news</b> ?[2J& more" in text
    wait_for(lambda: "had no work when last asked" in pulsard.command("status").stdout, "the reason")
    assert KEY not in pulsard.command("status", "--json").stdout + pulsard.log()
    assert len(project.requests) == 1


def test_the_server_may_ask_to_be_called_back(pulsard, project):
    project.extra = "<next_rpc_delay>0.5</next_rpc_delay>"
    project.attach(pulsard)
    pulsard.start(*ON_CPU)
    wait_for(lambda: len(project.requests) == 2, "the second contact")


def test_no_new_work_holds_until_work_is_allowed(pulsard, project, tmp_path):
    project.add_search("a", make_unit(tmp_path))
    project.attach(pulsard)
    pulsard.command("project", project.url, "no-new-work")
    assert pulsard.run_until_idle(*ON_CPU) == []
    pulsard.start(*ON_CPU)
    wait_for(lambda: "no-new-work is set" in pulsard.command("status").stdout, "the reason")
    pulsard.command("project", project.url, "allow-work")
    assert wait_for(project.outcomes, "the report") == {"a_0": (5, 0)}


def test_a_cancelled_file_can_be_retried(pulsard, tmp_path):
    unit = make_unit(tmp_path)
    pulsard.command("submit", *unit.flags, unit.series)
    name = pulsard.status()["tasks"][0]["task"]
    assert pulsard.command("task", name, "absent", "cancel", check=False).returncode == 1
    pulsard.command("task", name, "cancel")
    pulsard.command("task", name, "retry")
    assert [row["state"] for row in pulsard.run_until_idle(*ON_CPU)] == ["aborted", "done"]
    assert_pulsar_found(read_result(tmp_path / "sample.cand"))
    assert "it is done" in pulsard.command("task", name, "retry", check=False).stderr
