"""What a server may ask for: platforms, plan classes, subfolders and withdrawals."""

from pathlib import Path

import faults
from applications import SUCCESS, configure, on_machine, program, said, serve, spare_self_tests
from daemon import ON_CPU, wait_for
from loopback import PLATFORM, File, tags
from mocks import Card, Machine, Sleeper


def test_a_plan_class_named_ocl_cuda_needs_only_opencl(pulsard, project, build, tmp_path):
    on_machine(pulsard, spare_self_tests(Machine(build, tmp_path, [Card(cuda=False)], cuda=None)))
    serve(pulsard, project, gpu="NVIDIA", plan_class="OCLcudaGFN15")
    project.add_job("a", "app")
    pulsard.start()
    assert wait_for(project.outcomes, "the report") == {"a_0": SUCCESS}


def test_two_platforms_may_have_a_version_of_one_number(pulsard, project):
    configure(pulsard)
    narrow = {"platform": "i686-pc-linux-gnu", "cmdline": "--narrow"}
    project.add_version("app", [File("narrow", program(pulsard))], number=100, extra=narrow)
    serve(pulsard, project, number=100, extra={"platform": PLATFORM, "cmdline": "--wide"})
    describe = project.describe_job
    project.describe_job = lambda job, version: describe(job, version).replace(
        PLATFORM, version.extra["platform"]
    )
    for name in "narrow", "wide", "narrow-again":
        project.add_job(name, "app")
        pulsard.run_until_idle(*ON_CPU)
        assert said(project, name, "args") == [project.versions[0].extra["cmdline"]]
        project.versions.reverse()
    assert project.reported["narrow_0"].findtext("platform") == narrow["platform"]
    assert "other files" not in pulsard.log()
    offered = project.requests[0].findtext("alt_platform/name") == "i686-pc-linux-gnu"
    assert offered == Path("/lib/ld-linux.so.2").exists()


def test_a_withdrawn_result_stops_uploading(pulsard, project):
    serve(pulsard, project)
    project.add_job("a", "app")
    project.misbehave("upload", *[faults.reply("busy", 503)] * 5)
    pulsard.start(*ON_CPU)
    wait_for(lambda: project.count("upload"), "the upload")
    project.extra = tags(result_abort=tags(name="a_0"))
    pulsard.command("project", project.url, "update")
    assert wait_for(project.outcomes, "the report") == {"a_0": (6, 202)}


def test_an_input_in_a_subfolder_stays_in_the_projects_folder(pulsard, project, tmp_path):
    serve(pulsard, project)
    (outside := tmp_path / "outside").mkdir()
    (outside / "table").write_text("mine")
    project.folder(pulsard).mkdir(parents=True, exist_ok=True)
    (project.folder(pulsard) / "link").symlink_to(outside)
    project.add_job(
        "kept", "app", inputs=[File("set/kept", b"1", info={"sticky": True}), File("set/gone", b"2")]
    )
    bad = {"link": "link/table", "up": "set/../../table", "root": "/table", "yours": "app_info.xml/table"}
    for name, path in bad.items():
        project.add_job(name, "app", inputs=[File(path, b"theirs", "in")])
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"kept_0": SUCCESS} | {f"{name}_0": (1, -186) for name in bad}
    assert (outside / "table").read_text() == "mine"
    assert [path.name for path in (project.folder(pulsard) / "set").iterdir()] == ["kept"]


def test_a_project_without_an_application_is_asked_again_the_next_day(pulsard, project, build):
    sleeper = Sleeper(build, pulsard)
    serve(pulsard, project)
    project.extra = tags(no_rsc_apps="CPU")
    pulsard.run_until_idle(*ON_CPU)
    project.add_job("a", "app")
    assert pulsard.run_until_idle(*ON_CPU) == []
    sleeper.hours = 24
    sleeper.sleep()
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": SUCCESS}
