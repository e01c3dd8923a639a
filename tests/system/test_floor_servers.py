"""pulsard gets on with every server and proxy that the stock client does. See support/floor.py."""

import threading

import faults
from applications import SUCCESS
from daemon import PATIENCE_S, wait_for
from floor import differences, play
from loopback import File, Project, message, tags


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
