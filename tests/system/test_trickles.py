"""Trickles both ways, and outputs that an application uploads while it runs."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import faults
import pytest
from applications import (
    SUCCESS,
    configure,
    open_gate,
    program,
    running,
    said,
    serve,
    wait_for_checkpoint,
    wait_past,
)
from daemon import ON_CPU, is_alive, parent_of, wait_for
from floor import differences, play
from loopback import File, md5, tags
from trickle_kills import kill_in_exchange, trickle_down


def add_job(project, name, steps, **part):
    """The steps are those of tests/apps/trickle_app.cpp."""
    outputs = [File(f"{name}_0_out", open_name="out"), File(f"{name}_0_part", open_name="part", **part)]
    project.add_job(name, "app", steps, outputs=outputs)


def texts(project, task="a_0"):
    return [trickle.text for trickle in project.trickles if trickle.task == task]


def sent(*words):
    return [f"<variety>test</variety>\n{word}\n".encode() for word in words]


def held(project, kind):
    """The next call of that kind waits. Returns two events: that it has come, and one to let it go on."""
    come, go = threading.Event(), threading.Event()

    def hold(handler, answer):
        come.set()
        wait_for(lambda: go.is_set() or project.closing.is_set())
        handler.send(answer())

    project.misbehave(kind, hold)
    return come, go


def slot_has(pulsard, pattern):
    return list(pulsard.state.glob(f"slots/*/{pattern}"))


def set_network(pulsard, on):
    token = (pulsard.state / "token").read_text()
    command = ["curl", "-fsS", "--unix-socket", "api.sock", "-H", f"Authorization: Bearer {token}"]
    subprocess.run(
        [*command, "-d", f'{{"on": {on}}}', "http://localhost/api/network"], cwd=pulsard.state, check=True
    )


@pytest.fixture
def served(pulsard, project):
    configure(pulsard, "retry_seconds = 0.05\nreport_at_once = true")
    project.delay_s = 0
    serve(pulsard, project, "trickle_app")
    return project


def test_both_clients_exchange_trickles_and_upload_early(build, tmp_path):
    def scenario(side):
        project = side.project()
        project.add_version("app", [File("trickler", program(side.pulsard, "trickle_app"))], number=101)
        project.answer_trickle = lambda trickle: trickle_down(trickle.task, "<a>1 & <!-- 2\n  second line\n")
        add_job(
            project,
            "a",
            "up:first down write:part:early upload:part status:part write:part:changed up:last gate:gate",
        )

        def act():
            wait_for(lambda: len(project.trickles) == 2, "both trickles")
            side.facts["uploads while it runs"] = dict(project.uploads)
            (side.folder(project) / "gate").touch()

        return act

    stock, ours = play(scenario, build, tmp_path)
    assert differences(stock, ours) == {}
    for side in stock, ours:
        project = side.projects[0]
        assert texts(project) == sent("first", "last")
        assert side.facts["uploads while it runs"] == {"a_0_part": b"early"}
        assert said(project, "a", "down") == [r"trickle_down_77 \n<a>1 & <!-- 2\n  second line\n"]
        assert said(project, "a", "status") == ["part 0"]
        assert project.uploads["a_0_part"] == b"early" and project.outcomes() == {"a_0": SUCCESS}
        assert project.reported["a_0"].findall("file_info/md5_cksum")[1].text == md5(b"early")


def test_a_trickle_at_exit_is_sent_until_it_is_acknowledged(pulsard, served):
    """It outlasts its task, and a server that ignores it is not called again and again."""
    served.takes_trickles = False
    add_job(served, "a", "up:bye exit:3")
    pulsard.run_until_idle(*ON_CPU)
    assert served.outcomes() == {"a_0": (3, 3)} and len(served.requests) < 8
    served.takes_trickles = True
    served.misbehave("scheduler", faults.reply("down", 503))
    pulsard.start(*ON_CPU)
    wait_for(lambda: served.trickles, "the trickle")
    calls = len(served.requests)
    pulsard.command("project", served.url, "update")
    wait_for(lambda: len(served.requests) > calls, "another contact")
    assert texts(served) == sent("bye")


def test_all_waits_while_the_network_is_off(pulsard, served):
    add_job(served, "a", "gate:gate up:one taken write:part:p upload:part up:two taken status:part")
    pulsard.start(*ON_CPU)
    wait_for(lambda: running(pulsard), "the application")
    set_network(pulsard, "false")
    open_gate(pulsard, served)
    wait_for(lambda: slot_has(pulsard, "step") and slot_has(pulsard, "step")[0].read_text() == "7")
    assert pulsard.stop() == 0
    pulsard.start(*ON_CPU)
    wait_for(lambda: pulsard.status()["projects"][1]["transfers"], "the upload to wait")
    assert not served.trickles and not served.uploads
    set_network(pulsard, "true")
    wait_for(served.outcomes, "the report")
    assert texts(served) == sent("one", "two") and said(served, "a", "status") == ["part 0"]


def test_trickles_wait_for_a_task_that_is_not_running(pulsard, served):
    add_job(served, "a", "down down write:part:p")
    pulsard.start(*ON_CPU)
    wait_for(lambda: running(pulsard), "the application")
    pulsard.command("task", "a_0", "suspend")
    wait_for(lambda: not running(pulsard), "the application to stop")
    served.extra = (
        trickle_down("a_0", "one\n") + trickle_down("unknown", "x\n") + trickle_down("a_0", "two\n")
    )
    served.extra += trickle_down("a_0", "x" * (1 << 18) + "\n")
    pulsard.command("project", served.url, "update")
    wait_for(lambda: "larger than the limit of 262144 bytes" in pulsard.log(), "the reply")
    assert pulsard.stop() == 0
    pulsard.command("task", "a_0", "resume")
    pulsard.run_until_idle(*ON_CPU)
    first, second = sorted(said(served, "a", "down"))
    assert first == r"trickle_down_77 \none\n"
    assert second in [
        rf"trickle_down_{time} \ntwo\n" for time in (77, 78)
    ]  # the first name may be free again


@pytest.mark.parametrize(("end", "outcome"), [(0, SUCCESS), (3, (3, 3))])
def test_an_early_upload_goes_on_after_its_task_ends(pulsard, served, end, outcome):
    come, go = held(served, "upload")
    steps = f"write:part:first upload:part gate:gate write:part:second upload:part exit:{end}"
    add_job(served, "a", steps, ref={"copy_file": True})
    pulsard.start(*ON_CPU)
    wait_for(come.is_set, "the upload")
    open_gate(pulsard, served)
    wait_for(pulsard.report, "the task's end")
    assert not served.reported
    go.set()
    wait_for(served.outcomes, "the report")
    assert served.outcomes() == {"a_0": outcome} and served.uploads["a_0_part"] == b"first"
    assert sum(b"<name>a_0_part<" in call[3] for call in served.calls if call[0] == "upload") == 1
    wait_for(lambda: not list(served.folder(pulsard).glob("*a_0*")), "its files to go")


def test_an_application_that_waits_for_its_upload_is_not_taken_for_hung(pulsard, served):
    configure(pulsard, "app_stall_seconds = 1")
    come, go = held(served, "upload")
    add_job(served, "a", "write:part:p upload:part status:part")
    pulsard.start(*ON_CPU)
    wait_for(come.is_set, "the upload")
    before = wait_for(lambda: running(pulsard), "the application")[0]
    wait_past(pulsard, before["elapsed_s"] + 4, 1)
    assert running(pulsard)[0]["pid"] == before["pid"]
    assert not list(served.folder(pulsard).glob("a_0_part"))
    go.set()
    wait_for(lambda: not list(served.folder(pulsard).glob(".*.early")), "the sent file to go")


def test_a_refused_early_upload_ends_its_task(pulsard, served):
    add_job(served, "a", "write:part:p upload:part gate:never")
    add_job(served, "b", "write:part:long upload:part gate:never", info={"max_nbytes": 3})
    served.misbehave("upload", faults.reply(tags(data_server_reply=tags(status=-1, message="unwanted"))))
    pulsard.run_until_idle(*ON_CPU, "--tasks-per-gpu", "2")
    assert served.outcomes() == {"a_0": (7, -187), "b_0": (3, -187)}
    assert "unwanted" in served.log_of("a_0") and "larger than the project allows" in served.log_of("b_0")


def test_trickles_that_a_killed_keeper_left_are_sent_though_the_task_is_aborted(pulsard, served):
    add_job(served, "a", "gate:first up:late gate:never")
    pulsard.start(*ON_CPU)
    keeper = parent_of(wait_for(lambda: running(pulsard), "the application")[0]["pid"])
    os.kill(keeper, signal.SIGSTOP)
    (served.folder(pulsard) / "first").touch()
    wait_for(lambda: any(b"late" in path.read_bytes() for path in slot_has(pulsard, "trickle_up.xml")))
    pulsard.command("task", "a_0", "cancel")
    os.kill(keeper, signal.SIGKILL)
    wait_for(lambda: served.reported, "the report")
    assert (served.outcomes(), texts(served)) == ({"a_0": (6, 203)}, sent("late"))


def test_the_slot_is_not_trusted(pulsard, served):
    secret = pulsard.folder / "secret"
    secret.write_text("<variety>secret</variety>\n")
    makes = {
        "link": f"ln -s {secret} NAME",
        "pipe": "mkfifo NAME",
        "folder": "mkdir NAME",
    }
    for name, make in makes.items():
        made = "; ".join(make.replace("NAME", each) for each in ("trickle_up.xml", "part"))
        steps = f'"sh:{made}; touch boinc_ufr_part" upload:unknown'
        add_job(served, name, f"{steps} status:part", ref={"copy_file": True, "optional": True})
    add_job(served, "huge", 'write:part:p "sh:truncate -s 50M trickle_up.xml"')
    forged = b"<variety>test</variety>\n\xe9</msg_from_host><result><name>b_0</name></result>"
    copied = File("forged", forged, "trickle_up.xml", ref={"copy_file": True})
    served.add_job("a", "app", inputs=[copied])
    pulsard.run_until_idle(*ON_CPU, "--tasks-per-gpu", "5")
    assert served.outcomes() == {f"{name}_0": SUCCESS for name in (*makes, "huge", "a")}
    assert [said(served, name, "status") for name in makes] == [["part -163"]] * len(makes)
    assert not any(b"secret" in data for data in served.uploads.values())
    assert texts(served) == [forged.replace(b"</msg", b"&lt;/msg") + b"\n"]
    assert not any(texts(served, f"{name}_0") for name in makes)
    assert pulsard.log().count("since it is not a plain file") == len(makes)
    assert "larger than the limit of 256 KiB" in pulsard.log()


def test_a_file_that_may_have_been_cut_short_is_made_again(pulsard, served):
    add_job(served, "a", "write:part:whole gate:gate upload:part status:part")
    pulsard.start(*ON_CPU)
    task = wait_for_checkpoint(pulsard, 0.3)
    (served.folder(pulsard) / "a_0_part").write_text("who")  # as a power cut may leave it
    (slot_has(pulsard, "step")[0].parent / "boinc_ufr_part").touch()
    os.kill(parent_of(task["pid"]), signal.SIGKILL)
    wait_for(lambda: not is_alive(task["pid"]), "the application to go")
    open_gate(pulsard, served)
    wait_for(served.outcomes, "the report")
    assert served.outcomes() == {"a_0": SUCCESS} and served.uploads["a_0_part"] == b"whole"


def test_a_kill_or_a_power_cut_loses_and_doubles_nothing(build, tmp_path):
    """These are a few of the writes. `kills.py trickles` takes each in turn."""

    def strike(step):
        return kill_in_exchange(build, tmp_path / str(step), step, power=step % 2 == 0)

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(strike, range(2, 40, 5))) >= 4  # the number of writes varies
