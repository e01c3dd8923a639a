"""pulsard gets on with every server and proxy that the stock client does. See support/floor.py."""

import threading

import faults
import pytest
from applications import SUCCESS, serve
from daemon import ON_CPU, PATIENCE_S, free_port, wait_for
from floor import differences, flatten, play
from loopback import File, Project, message, tags
from mocks import Card
from stock_client import folder_name


def test_a_sparing_server_behind_a_proxy_that_wants_a_digest(build, tmp_path):
    """Its first reply is a message alone, and it acknowledges one report at a time."""

    def scenario(side):
        project = side.project()
        project.server.RequestHandlerClass = faults.DigestProxy
        side.env = dict.fromkeys(("no_proxy", "NO_PROXY", "http_proxy", "all_proxy", "ALL_PROXY"), "")
        side.env["HTTP_PROXY"] = f"http://127.0.0.1:{project.server.server_port}"
        side.env |= {"HTTP_USER_NAME": "ada", "HTTP_USER_PASSWD": "secret"}
        project.misbehave("scheduler", faults.reply(tags(scheduler_reply="\n" + message("Nothing today"))))
        take_all = project.take_reports

        def take_one(request):
            for result in request.findall("result")[1:]:
                request.remove(result)
            return take_all(request)

        project.take_reports, project.resend_lost = take_one, False
        for name in "abc":
            project.add_job(name, "app", "--steps 1")

        def act():
            wait_for(lambda: "Nothing today" in side.log(), "the message")
            side.update(project)

        return act

    stock, ours = play(scenario, build, tmp_path, settings="tasks_per_gpu = 3")
    assert differences(stock, ours) == {}
    assert list(ours.projects[0].outcomes().values()) == [SUCCESS] * 3
    assert "warning" not in ours.log()


def test_a_dead_upload_server_holds_up_nothing_else(build, tmp_path):
    """A sticky input is held back until four results have failed to go there."""

    def scenario(side):
        project, released = side.project(), threading.Event()
        down, refusing = (side.stack.enter_context(Project(name)) for name in ("Down", "Refusing"))
        down.misbehave("upload", *[faults.reply("busy", 503)] * 100)
        refusing.misbehave("upload", faults.reply(tags(data_server_reply=tags(status=-1))))
        for name in "bcde":
            output = File(f"{name}_0_out", open_name="out", info={"url": f"{down.url}file_upload_handler"})
            project.add_job(name, "app", "--steps 1", outputs=[output])
        output = File("a_0_out", open_name="out", mirrors=(f"{refusing.url}file_upload_handler",))
        project.add_job("a", "app", "--steps 1", [File("big", b"one", info={"sticky": True})], [output])

        def late(handler, answer):
            released.wait(PATIENCE_S)
            handler.send(answer())

        project.misbehave("download", faults.only_for("download", "/big", late))

        def act():
            wait_for(lambda: down.count("upload") >= 4, "four failures")
            before = len(project.requests)
            side.update(project)
            request = wait_for(lambda: project.requests[before:], "a request")[0]
            side.facts["status of the sticky input"] = request.findtext("file_info[name='big']/status")
            released.set()
            wait_for(lambda: "a_0" in project.reported, "the result for the other server")
            down.faults.clear()
            side.update(project)
            if side.stock:
                side.stock.boinccmd("--network_available")

        return act

    stock, ours = play(scenario, build, tmp_path, settings="tasks_per_gpu = 4")
    assert differences(stock, ours) == {}
    assert ours.facts["status of the sticky input"] == "0"
    assert ours.projects[0].outcomes() == {f"{name}_0": SUCCESS for name in "abcde"}


def test_a_server_that_limits_the_tasks_in_progress_is_asked_again_when_one_is_done(build, tmp_path):
    """Then a long task fills the buffer, so that a result goes early only because it asks to."""

    def scenario(side):
        project = side.project()
        give, describe, refusals = project.give_work, project.describe_job, []

        def give_within_limit(request):
            # One at a time, since either task of one reply may be ready first.
            project.per_reply = min((3 if project.reported else 2) - len(project.in_progress), 1)
            refusals.extend([request] * (project.per_reply == 0))
            return give(request)

        project.give_work = give_within_limit
        project.describe_job = lambda job, version: describe(job, version).replace(
            "<name>urgent_0</name>", "<name>urgent_0</name><report_immediately/>"
        )
        go = f"../../projects/{folder_name(project.url)}/go"
        project.add_job("stays", "app", "--gate 0")
        for name in ("first", "urgent"):
            project.add_job(name, "app", f"--shell 'until [ -e {go}-{name} ]; do sleep 0.1; done'")
        project.add_job("long", "app", "--gate 0", fpops=1e16, deadline_s=1e9)

        def act():
            wait_for(lambda: refusals, "a request in vain")
            (side.folder(project) / "go-first").touch()
            wait_for(lambda: "long_0" in project.in_progress, "the long task")
            (side.folder(project) / "go-urgent").touch()
            wait_for(lambda: "urgent_0" in project.reported, "the urgent report")
            (side.folder(project) / "gate").touch()
            side.has_failures = True  # or the stock client would keep the last results for a while

        return act

    stock, ours = play(
        scenario,
        build,
        tmp_path,
        settings="report_at_once = false\ntasks_per_gpu = 2",
        options=tags(report_results_immediately=0, ncpus=3),
    )
    assert differences(stock, ours) == {}
    assert list(ours.projects[0].outcomes().values()) == [SUCCESS] * 4


def list_own_files(project, *files):
    """Every reply lists them from now on."""
    references = tags(project_files="".join(file.reference() for file in files))
    project.footer = "".join(map(project.describe_file, files)) + references


def test_a_projects_own_files_are_kept_and_linked(build, tmp_path):
    def scenario(side):
        project, old = side.project(), File("logo_1", b"old", "logo")
        table = File("table_1", b"rows", "table")
        list_own_files(project, old, table)

        def act():
            folder = side.folder(project)
            wait_for(lambda: (folder / "logo").exists() and (folder / "table").exists(), "the links")
            list_own_files(project, File("logo_2", b"new", "logo"), table)
            side.update(project)
            wait_for(lambda: (folder / "logo_2").exists() and not (folder / "logo_1").exists(), "the change")
            wait_for(
                lambda: any("logo_2" in path.read_text() for path in folder.glob("logo")), "the new link"
            )
            for path in folder.iterdir():
                side.facts[f"folder/{path.name}"] = path.read_text().replace(folder.name, "NAME")
            side.facts["downloads"] = project.count("download")

        return act

    stock, ours = play(scenario, build, tmp_path)
    assert differences(stock, ours) == {}
    assert ours.facts["folder/table"] == "<soft_link>projects/NAME/table_1</soft_link>\n"
    assert ours.facts["downloads"] == 3


def test_a_projects_own_files_replace_nothing_and_hold_up_no_work(pulsard, project):
    serve(pulsard, project)
    folder = project.folder(pulsard)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "notes").write_text("mine")
    links = {"a": "notes", "b": "app_info.xml", "c": "../outside", "d": "libc.so.6", "e": "icon"}
    dead = File("dead", b"x", "logo", {"url": f"http://127.0.0.1:{free_port()}/dead"})
    list_own_files(project, dead, *(File(name, b"old", link) for name, link in links.items()))
    pulsard.start(*ON_CPU)
    wait_for(lambda: (folder / "icon").exists() and "cannot download dead" in pulsard.log(), "the downloads")
    project.add_job("work", "app")
    pulsard.command("project", project.url, "update")
    wait_for(lambda: project.reported and not (folder / "work_0_out").exists(), "the task")
    assert {path.name for path in folder.iterdir()} == {"a", "e", "icon", "notes", "plain_app"}
    assert (folder / "notes").read_text() == "mine"

    pulsard.stop()
    project.downloads["e"] = b"new"
    list_own_files(project, File("e", b"new", "badge"))
    pulsard.start(*ON_CPU).command("project", project.url, "update")
    left = {"badge", "e", "notes", "plain_app"}
    wait_for(lambda: {path.name for path in folder.iterdir()} == left, "the new list")
    assert (folder / "e").read_text() == "new"


def test_a_server_that_asks_is_told_the_full_workload(build, tmp_path):
    def scenario(side):
        project = side.project(gpu="ATI", plan_class="opencl_ati", gpu_usage=0.5)
        project.extra = tags(send_full_workload=True)
        project.add_job("a", "app", "--steps 2 --gate 1", fpops=1e13)

        def act():
            path = "in_progress_results/ip_result"
            wait_for(lambda: project.in_progress, "the task")
            wait_for(lambda: side.update(project) or project.requests[-1].findall(path), "the workload")
            told = flatten(project.requests[-1].find(path), "told")
            assert told.pop("told/report_deadline") == pytest.approx(project.now() + 7 * 86400, abs=600)
            assert told.pop("told/time_remaining") > 0
            side.facts |= told
            (side.folder(project) / "gate").touch()

        return act

    stock, ours = play(scenario, build, tmp_path, [Card("Red", "Advanced Micro Devices, Inc.", cuda=False)])
    assert differences(stock, ours) == {}
    assert (ours.facts["told/name"], ours.facts["told/natis"]) == ("a_0", 0.5)
