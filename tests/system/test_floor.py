"""The stock client is the floor: servers and applications see the same of pulsard. See support/floor.py."""

import re

import faults
import pytest
from applications import program
from daemon import wait_for
from floor import WITNESS, always, differences, play
from loopback import File, demand, tags
from mocks import Card, cuda_build
from test_volunteer_files import APP_INFO

RED = Card("Red", "Advanced Micro Devices, Inc.", cuda=False)

PREFERENCES = """<resource_share>100</resource_share>
<project_specific>
<kernel>small</kernel>
</project_specific>
<venue name="school">
<project_specific>
<kernel>tiny</kernel>
</project_specific>
</venue>
<venue name="work">
<project_specific>
<kernel>large</kernel>
</project_specific>
</venue>"""


def test_a_task_on_a_card(build, tmp_path):
    """Another project's preferences rule out that kind of card."""

    def scenario(side):
        other = side.project("Other")
        other.preferences = tags(resource_share=100, no_rsc="ATI")
        project = side.project(gpu="ATI", plan_class="opencl_ati", gpu_usage=0.5)
        project.preferences = PREFERENCES
        always(project, tags(host_venue="work", teamid=3))
        inputs = [
            File("linked", b"one", "in", {"sticky": True}),
            File("copied", b"two", "deep/copy", ref={"copy_file": True}),
        ]
        project.add_job("a", "app", WITNESS, inputs, fpops=1e12)

        def act():
            wait_for(side.is_done, "the report")
            wait_for(lambda: side.update(other) or len(other.requests) > 1, "two requests")
            side.facts["asked of the other"] = any(demand(other.requests[-1], "ATI"))

        return act

    stock, ours = play(scenario, build, tmp_path, [RED])
    assert differences(stock, ours) == {}
    assert ours.facts["result/a_0/state"] == 5
    assert not ours.facts["asked of the other"]
    assert ours.facts["init_data/a/project_preferences/kernel"] == "large"
    assert ours.facts["init_data/a/host_info/coprocs/coproc_ati/count"] == 1
    assert ours.facts["init_data/a/global_preferences/disk_interval"] > 0


def test_a_task_on_a_cuda_card(build, tmp_path):
    """The card is described twice, by CUDA and by OpenCL, and plan classes test both."""

    def scenario(side):
        side.project(gpu="NVIDIA", plan_class="cuda102").add_job("a", "app", WITNESS)

    card = Card("Green", capability="9.0", memory_bytes=24 << 30, units=132)
    stock, ours = play(scenario, build, tmp_path, [card], cuda=cuda_build(build).toolkit)
    assert differences(stock, ours) == {}
    assert ours.facts["result/a_0/state"] == 5
    for side in stock, ours:
        names = ("have_cuda", "have_opencl", "drvVersion", "major", "totalGlobalMem", "multiProcessorCount")
        assert [side.facts[f"request/coprocs/coproc_cuda/{name}"] for name in names] == [
            1,
            1,
            58065,
            9,
            24 << 30,
            132,
        ]
    assert ours.facts["request/coprocs/coproc_cuda/peak_flops"] == pytest.approx(132 * 256 * 1.5e9)


def test_how_tasks_end(build, tmp_path):
    def scenario(side):
        project, side.has_failures = side.project(), True
        made = [File("copy_0_out", open_name="out"), File("made", open_name="made", ref={"copy_file": True})]
        project.add_job("copy", "app", "--shell 'echo this > made'", outputs=made)
        project.add_job("fails", "app", "--at 0 fail")
        project.add_job("lacks", "app", outputs=[File("lacks_0_out", open_name="out"), File("absent")])
        project.add_job("space", "app", inputs=[File("two words", b"one", "in")])
        nested = [File("set1/table", b"one", "in"), File("set1/more/x", b"two", "x", ref={"copy_file": True})]
        project.add_job(
            "nested",
            "app",
            "--shell 'cat x > y'",
            nested,
            [File("nested_0_out", open_name="out"), File("y", open_name="y", ref={"copy_file": True})],
        )
        project.add_job("wrong", "app", inputs=[File("damaged", b"one", info={"md5_cksum": "0" * 32})])
        project.add_job("denied", "app", inputs=[File("secret", b"one")])
        project.misbehave("download", faults.only_for("download", "/secret", faults.reply("no", 403)))

    stock, ours = play(scenario, build, tmp_path)
    assert differences(stock, ours) == {}
    assert ours.projects[0].outcomes() == {
        "copy_0": (5, 0),
        "fails_0": (3, 42),
        "lacks_0": (3, 0),
        "nested_0": (5, 0),
        "space_0": (5, 0),
        "wrong_0": (1, -186),
        "denied_0": (1, -186),
    }


def test_every_project_is_told_the_id_of_the_users_oldest_account(build, tmp_path):
    def scenario(side):
        for name, email, made in ("Stranger", "f", 1e8), ("Old", "e", 1e9), ("New", "e", 1.5e9):
            project = side.project(name)
            always(
                project, tags(email_hash=email * 32, cross_project_id=name * 4, user_create_time=int(made))
            )
            project.add_job("a", "app", "--steps 1")

        def after_the_others(handler, answer):
            wait_for(lambda: all(len(each.requests) > 1 for each in side.projects[:-1]), "the other projects")
            handler.send(answer())

        project.misbehave("upload", after_the_others)

    stock, ours = play(scenario, build, tmp_path)
    assert differences(stock, ours) == {}
    assert ours.facts["request/cross_project_id"] == "Old" * 4


def test_a_volunteers_own_program(build, tmp_path):
    """Its app_config.xml also names an application that does not exist."""
    coproc = "<coproc><type>ATI</type><count>1</count></coproc>\n<cmdline>"
    halves = tags(gpu_versions=tags(gpu_usage=0.5, cpu_usage=0.25))

    def scenario(side):
        project = side.project()
        project.add_job("a", "app", WITNESS)
        if not side.stock:
            project.attach(side.pulsard, builtin=False)
        folder = side.folder(project)
        (folder / "mine").write_bytes(program(side.pulsard))
        (folder / "mine").chmod(0o755)
        (folder / "app_info.xml").write_text(APP_INFO.format(number=101).replace("<cmdline>", coproc))
        apps = "".join(tags(app=tags(name=name) + halves) for name in ("app", "misspelt"))
        (folder / "app_config.xml").write_text(tags(app_config=apps))

    stock, ours = play(scenario, build, tmp_path, [RED])
    assert differences(stock, ours) == {}
    assert ours.facts["init_data/a/gpu_usage"] == 0.5
    assert ours.facts["request/app_versions/app_version/flops"] == 1e10, "the speed by which limits are read"
    assert all(re.search("'misspelt'.*'app'", side.log()) for side in (stock, ours))
