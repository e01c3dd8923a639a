"""Account managers: by command, through boinccmd beside the stock client, and imported."""

import gzip
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from xml.etree import ElementTree

import faults
import pytest
from account_manager import AUTHENTICATOR, HASH, NAME, Manager
from applications import SUCCESS, configure, program
from daemon import ON_CPU, Pulsard, wait_for
from disk import Disk
from loopback import KEY, File, Project, demand, tags
from rig import Rig
from scripted import stand_in
from signing import Key
from stock_client import StockClient, folder_name
from test_gui_rpc import boinccmd
from test_secrets import fetch
from test_stored_formats import STORED


@pytest.fixture
def manager():
    with Manager() as served:
        yield served


@pytest.fixture
def other():
    with Project("Other") as served:
        yield served


def attached(pulsard):
    return {row["url"]: row for row in pulsard.status()["projects"][1:]}


def offer(pulsard, project, *names, command_line=""):
    project.add_version("app", [File("program", program(pulsard))])
    for name in names:
        project.add_job(name, "app", command_line)


def standing(text):
    """Of each project that boinccmd lists: its share, and the flags that a manager sets."""
    wanted = (
        "resource share",
        "attached via Account Manager",
        "suspended via GUI",
        "don't request more work",
    )
    rows = [dict(re.findall(r"^ +(.+?): (.*)$", part, re.M)) for part in re.split(r"\d+\) -+\n", text)[1:]]
    return {
        row["master URL"]: tuple(row[name] for name in wanted)
        for row in rows
        if row["master URL"].startswith("http://127.")
    }


def test_boinccmd_joins_syncs_and_leaves_as_with_the_stock_client(build, tmp_path, manager):
    with ExitStack() as stack:
        own, plain, shared, paused, dry, going, gone = (stack.enter_context(Project()) for _ in range(7))
        stock = stack.enter_context(StockClient(tmp_path / "stock", hurried=True))
        rig = stack.enter_context(Rig(build, tmp_path / "ours"))
        stock.attach(own.url, KEY)
        own.attach(rig, builtin=False)
        stock.start()
        rig.start()
        clients = (stock.boinccmd, lambda *words: boinccmd(rig, *words))

        def tell(*words):
            with ThreadPoolExecutor() as callers:  # boinccmd sleeps between its polls
                return list(callers.map(lambda client: client("--acct_mgr", *words), clients))

        def agree(*projects):
            found = []

            def settled():
                found[:] = [standing(client("--get_project_status")) for client in clients]
                return all(each.keys() == {project.url for project in projects} for each in found)

            wait_for(settled, "the same projects")
            assert found[0] == found[1]
            return found[1]

        assert all("bad password" in said for said in tell("attach", manager.url, NAME, "wrong"))
        agree(own)
        account = manager.account
        manager.accounts = [account(plain), account(shared), account(going), account(gone)]
        manager.accounts += [account(paused, suspend=1), account(dry, dont_request_more_work=1)]
        tell("attach", manager.url, NAME, manager.password)
        seen = agree(own, plain, shared, paused, dry, going, gone)
        assert (seen[own.url], seen[paused.url]) == (
            ("100.000000", "no", "no", "no"),
            ("100.000000", "yes", "yes", "no"),
        )
        theirs, ours = tell("info")
        assert theirs == ours
        assert manager.url in ours
        kept = stock.folder / f"account_{folder_name(shared.url)}.xml"
        wait_for(lambda: "resource_share" in kept.read_text(), "the share that the stock client goes back to")

        manager.accounts = [account(own, resource_share=7), account(shared, resource_share=250, suspend=1)]
        manager.accounts += [
            account(paused, suspend=0),
            account(dry),
            account(plain, dont_request_more_work=1),
        ]
        manager.accounts += [account(going, detach_when_done=True), account(gone, detach=True)]
        tell("sync")
        seen = agree(own, plain, shared, paused, dry, going)
        assert (seen[shared.url][0], seen[going.url][3]) == ("250.000000", "yes")
        manager.accounts[0] = account(own)
        tell("sync")
        agree(own, plain, shared, paused, dry)

        tell("detach")
        assert {row[:2] for row in agree(own, plain, shared, paused, dry).values()} == {("100.000000", "no")}
        assert not any(manager.url in said for said in tell("info"))
        stock.process.kill()  # it takes seconds to stop
        stock.process.wait()


def test_joining_with_no_daemon_gives_work_and_shows_no_secret(pulsard, project, manager):
    configure(pulsard)
    offer(pulsard, project, "a")
    manager.accounts = [manager.account(project, resource_share=30)]
    manager.extra = tags(message=f"Welcome, {HASH} and {KEY}")
    refusal = manager.join(pulsard, "wrong", check=False)
    assert (refusal.returncode != 0, pulsard.status()["manager"]) == (True, None)
    assert "bad password" in refusal.stderr
    joined = manager.join(pulsard)
    assert f"manages {project.url}" in joined.stdout
    assert "Account manager: Loopback manager" in pulsard.command("status").stdout
    assert (
        "leave that first"
        in pulsard.command("manager", project.url, "--name", "x", stdin="y", check=False).stderr
    )

    pulsard.start(*ON_CPU, "--verbose")
    wait_for(lambda: project.outcomes() == {"a_0": SUCCESS}, "the report")
    assert attached(pulsard)[project.url]["resource_share"] == 30
    assert len(manager.requests) == 2, "the next sync is a day away"
    assert manager.requests[1].findtext("host_cpid") == project.requests[0].findtext("host_info/host_cpid")
    shown = [joined.stdout, joined.stderr, pulsard.command("manager", "sync").stdout, pulsard.log()]
    shown += [fetch(pulsard, path) for path in ("/api/status", "/api/config", "/metrics")]
    assert "Welcome, (hidden) and (hidden)" in pulsard.log()
    assert [text for text in shown for secret in (manager.password, HASH, KEY, NAME) if secret in text] == []
    assert pulsard.stop() == 0
    for path in (path for path in pulsard.state.rglob("*") if path.is_file()):
        assert manager.password.encode() not in path.read_bytes()
        assert HASH.encode() not in path.read_bytes() or path.stat().st_mode & 0o077 == 0


def test_a_bad_reply_changes_nothing_and_the_log_names_the_cause(rig, project, other, manager):
    manager.accounts = [manager.account(project)]
    manager.join(rig.start())
    harm, right, forger = manager.account(project, suspend=1), manager.key, Key(3)

    def refused(cause, *accounts, key=right):
        manager.key, manager.accounts = key, [harm, *accounts]
        result = rig.command("manager", "sync", check=False)
        manager.key, status = right, rig.status()
        assert result.returncode != 0
        assert all(cause in text for text in (result.stderr, rig.log(), status["manager"]["problem"]))
        assert [(row["url"], row["suspended"]) for row in status["projects"][1:]] == [(project.url, False)]

    refused("a wrong signature for", manager.account(other, url_signature=forger.sign(other.url.encode())))
    refused("no signature for", manager.account(other, url_signature=None))
    refused("another signing key", key=forger)
    refused("<account> is never closed", manager.account(other).replace("</account>", ""))
    refused("more than 256 accounts", *[harm] * 256)
    refused("it says: down for repairs", tags(error="down for repairs"))
    for fault, cause in (faults.cut(honest=False), "broken XML"), (faults.login_page(), "a web page came"):
        manager.misbehave("manager", fault)
        refused(cause)
    assert "a web page came" in rig.command("doctor", check=False).stdout
    manager.key = forger
    assert "another signing key" in manager.join(rig, check=False).stderr
    manager.key = right
    rig.command("manager", "sync")
    assert (rig.status()["manager"]["problem"], attached(rig)[project.url]["suspended"]) == (
        None,
        True,
    )


@pytest.mark.parametrize("order", ["detach", "detach_when_done"])
def test_the_owners_project_is_never_detached_and_its_key_stays_here(rig, project, other, manager, order):
    project.attach(rig, builtin=False)
    manager.accounts = [manager.account(project, authenticator="1_weak"), manager.account(other)]
    manager.join(rig)
    other.attach(rig, builtin=False)  # the owner makes it their own
    rig.command("manager", "sync")
    assert all(row["managed"] for row in attached(rig).values())
    manager.accounts = [manager.account(each, **{order: True}) for each in (project, other)]
    rig.start()
    for _ in range(2):
        rig.command("manager", "sync")
    flags = ("managed", "leaving", "detaching", "no_new_work")
    assert [[row[name] for name in flags] for row in attached(rig).values()] == [[False] * 4] * 2
    assert [request for request in manager.requests if request.find("project/account_key") is not None] == []
    assert wait_for(lambda: project.requests)[0].findtext("authenticator") == KEY


def test_a_detach_waits_for_every_finished_result(pulsard, project, manager):
    configure(pulsard, "retry_seconds = 0.02")
    offer(pulsard, project, "a")
    project.misbehave("upload", *[faults.reply(b"busy", 503)] * 1000)
    manager.accounts = [manager.account(project)]
    manager.join(pulsard.start(*ON_CPU))
    wait_for(lambda: project.count("upload"), "the first upload")
    project.misbehave("scheduler", *[faults.reply(b"busy", 503)] * 1000)
    manager.accounts = [manager.account(project, detach=True)]
    pulsard.command("manager", "sync")
    pulsard.kill()
    tries = project.count("upload")
    pulsard.start(*ON_CPU)
    wait_for(lambda: project.count("upload") > tries + 1, "more failures")
    assert attached(pulsard)[project.url]["leaving"]
    project.faults.clear()
    pulsard.command("project", project.url, "update", check=False)  # it may have left already
    wait_for(lambda: not attached(pulsard), "the detach")
    assert project.outcomes() == {"a_0": SUCCESS}


def test_syncs_repeat_and_back_off(rig, manager):
    rig.configure("retry_seconds = 0.05\n")
    manager.extra = tags(repeat_sec=0.1)
    manager.join(rig.start())
    wait_for(lambda: len(manager.requests) >= 3, "syncs")
    manager.extra = tags(error_num=-183)
    wait_for(lambda: rig.log().count("BOINC's error -183") >= 2, "another try")
    assert rig.stop() == 0
    rig.configure("")
    waits = []
    for extra in (tags(repeat_sec=7200), *[tags(error_num=-183)] * 3):
        manager.extra = extra
        rig.command("manager", "sync", check=False)
        waits.append(rig.status()["manager"]["next_sync"] - manager.now())
    assert [7000 < waits[0] <= 7200, 200 < waits[1] <= 600, 500 < waits[2] <= 1200, waits[3] > 1100] == [
        True
    ] * 4


def test_a_dynamic_manager_hears_of_the_work_and_of_idle_devices(pulsard, project, manager):
    configure(pulsard, "retry_seconds = 0.02")
    manager.dynamic, manager.extra = True, tags(global_preferences=tags(disk_interval=123))
    manager.join(pulsard.start(*ON_CPU))
    assert "checkpoint_seconds = 123" in pulsard.command("status").stdout
    offer(pulsard, project, "a", "b")
    manager.accounts = [manager.account(project)]  # found only by a sync for the idle device
    wait_for(lambda: len(project.reported) == 2, "the reports")
    assert ElementTree.tostring(project.requests[0].find("user_keywords"), "unicode").split() == [
        *("<user_keywords>", "<yes>1</yes>", "<no>9</no>", "</user_keywords>")
    ]
    manager.accounts = [
        tags(account=tags(url=project.url, dont_request_more_work=True, detach_when_done=True))
    ]
    for _ in range(3):
        pulsard.command("manager", "sync")
    wait_for(lambda: not attached(pulsard), "the detach")
    last = [request for request in manager.requests if request.find("project") is not None][-1]
    assert (last.findtext("authenticator"), last.find("password_hash")) == (AUTHENTICATOR, None)
    assert (last.findtext("opaque/host_id"), last.findtext("project/njobs_success")) == ("17", "2")
    assert min(float(last.findtext(f"project/cpu_{name}")) for name in ("time", "ec")) > 0


def test_the_manager_knows_the_cards_and_can_rule_them_out(rig, project, manager):
    manager.join(rig)
    (cards,) = manager.requests[0].find("host_info/coprocs")
    assert (cards.tag, cards.findtext("count")) == ("coproc_cuda", "1")
    manager.accounts = [manager.account(project, no_rsc="nvidia")]  # the stock client knows no such name
    rig.start().command("manager", "sync")
    wait_for(lambda: any(demand(each, "NVIDIA")[0] for each in project.requests), "a request for work")
    manager.accounts = [manager.account(project, no_rsc="NVIDIA")]
    rig.command("manager", "sync")
    wait_for(lambda: "NVIDIA: the account manager rules it out" in rig.command("status").stdout, "the reason")


def test_leaving_ends_a_sync_that_is_under_way(rig, project, manager):
    manager.join(rig.start())
    manager.accounts = [manager.account(project)]
    manager.misbehave("manager", faults.stall(reached := threading.Event()))
    ended = []
    syncing = threading.Thread(target=lambda: ended.append(rig.command("manager", "sync", check=False)))
    syncing.start()
    wait_for(reached.is_set, "the sync")
    rig.command("manager", "leave")
    syncing.join()
    assert "taken its place" in ended[0].stderr
    assert (rig.status()["manager"], attached(rig)) == (None, {})


@pytest.mark.parametrize("action", ["join", "leave"])
def test_a_power_cut_on_the_way_leaves_all_or_nothing(build, tmp_path, project, other, manager, action):
    manager.accounts = [manager.account(project), manager.account(other)]
    states = {"join": (True, [True, True]), "leave": (False, [False, False]), None: (False, [])}
    before = states["join" if action == "leave" else None]
    programs = stand_in(build, tmp_path, "scripted_rig")  # real drivers take long to list their cards
    for step in range(1, 100, 2):
        disk = Disk(build, tmp_path / str(step), remembers=True)
        pulsard = Pulsard(programs, disk.root, disk.env | {"RIG_CARDS": "1"})
        manager.join(pulsard) if action == "leave" else pulsard.status()
        disk.kill_at(step)
        result = (
            manager.join(pulsard, check=False)
            if action == "join"
            else pulsard.command("manager", "leave", check=False)
        )
        killed = disk.has_killed()
        disk.kill_at(None)
        disk.cut_power()
        status = pulsard.status()
        found = (status["manager"] is not None, [row["managed"] for row in status["projects"][1:]])
        assert found == states[action] or (result.returncode != 0 and found == before)
        if not killed:
            break
    assert (step > 3, result.returncode) == (True, 0)


def test_the_login_outlasts_the_loss_of_both_databases(rig, project, manager):
    project.attach(rig, builtin=False)
    manager.accounts = [manager.account(project)]
    manager.join(rig)
    for name in ("state.db", "mirror.db"):
        (rig.state / name).write_bytes(b"damaged" * 1000)
    assert attached(rig)[project.url]["managed"]
    rig.command("manager", "sync")
    assert manager.requests[-1].findtext("password_hash") == HASH


def test_a_state_of_the_first_release_can_join(rig, project, manager):
    rig.state.mkdir()
    (rig.state / "state.db").write_bytes(gzip.decompress((STORED / "state-1.db.gz").read_bytes()))
    ((url, before),) = attached(rig).items()
    manager.accounts = [manager.account(project)]
    manager.join(rig)
    assert attached(rig)[url] == before
    assert (before["managed"], attached(rig)[project.url]["managed"]) == (False, True)
    assert manager.requests[0].findtext("project/url") == url


def test_import_carries_the_manager_and_the_flags_over(pulsard, tmp_path, manager):
    manager.dynamic = True
    with ExitStack() as stack:
        managed, paused, dry = (stack.enter_context(Project()) for _ in range(3))
        manager.accounts = [manager.account(managed)]
        with StockClient(tmp_path / "stock", "<max_file_xfers>3</max_file_xfers>", hurried=True) as stock:
            for project in (paused, dry):
                stock.attach(project.url, KEY)
            stock.start().boinccmd("--acct_mgr", "attach", manager.url, NAME, manager.password)
            stock.boinccmd("--project", paused.url, "suspend")
            stock.boinccmd("--project", dry.url, "nomorework")
            stock.boinccmd("--set_gpu_mode", "never")
        calls, heard = (len(paused.calls), len(dry.calls)), len(manager.requests)
        output = pulsard.start(*ON_CPU).command("import", stock.folder).stdout
        for phrase in (
            f"the account manager {manager.url}",
            "GPU mode 'never'",
            "max_file_xfers",
            "no new work",
        ):
            assert phrase in output
        assert AUTHENTICATOR not in output
        wait_for(lambda: pulsard.status()["manager"]["last_sync"], "the sync")
        wait_for(lambda: attached(pulsard)[managed.url]["last_contact"], "the contact")
        flags = {
            url: (row["managed"], row["suspended"], row["no_new_work"])
            for url, row in attached(pulsard).items()
        }
        assert flags == {
            managed.url: (True, False, False),
            paused.url: (False, True, False),
            dry.url: (False, False, True),
        }
        assert (len(paused.calls), len(dry.calls)) == calls
        ours = manager.requests[heard]
        assert (ours.findtext("authenticator"), ours.find("opaque")) == (AUTHENTICATOR, None)
        assert ours.findtext("host_cpid") != manager.requests[0].findtext("host_cpid")
        manager.accounts = [manager.account(managed, detach=True)]
        pulsard.command("manager", "sync")
        wait_for(lambda: managed.url not in attached(pulsard), "the detach")


def test_an_imported_manager_is_held_to_its_key(rig, tmp_path, manager):
    (stock := tmp_path / "stock").mkdir()
    (stock / "acct_mgr_login.xml").write_text(tags(acct_mgr_login=tags(login=NAME, password_hash=HASH)))
    (stock / "acct_mgr_url.xml").write_text(tags(acct_mgr=tags(url=manager.url, signing_key="no key")))
    assert (
        "acct_mgr_url.xml: it has no valid <signing_key>" in rig.command("import", stock, check=False).stderr
    )
    (stock / "acct_mgr_url.xml").write_text(tags(acct_mgr=tags(url=manager.url, signing_key=Key(3).public())))
    rig.command("import", stock)
    assert "another signing key" in rig.command("manager", "sync", check=False).stderr
