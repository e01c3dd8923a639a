"""A project's own applications run only if the project has signed them."""

import pytest
from applications import configure
from daemon import ON_CPU, wait_for
from loopback import File, message, tags
from signing import Key
from test_volunteer_files import APP_INFO, put

PROGRAM = b"#!/bin/sh\necho ran >out\necho 0 >boinc_finish_called\n"
FORGERY = PROGRAM.replace(b"ran", b"bad")
OUTSIDER = Key(2)


def add_task(project, name, **more):
    project.add_job(
        name, "own", outputs=[File(f"{name}_out", open_name="out", ref={"copy_file": True})], **more
    )


@pytest.mark.parametrize(
    ("signature", "code"), [(None, -123), (OUTSIDER.sign(PROGRAM), -120), ("\nabc\n.\n", -120)], ids=range(3)
)
@pytest.mark.parametrize("which", [0, 1], ids=["program", "library"])
def test_a_bad_signature_keeps_a_version_from_running(pulsard, project, which, signature, code):
    files = [File("program", PROGRAM), File("library", PROGRAM)]
    files[which].info["file_signature"] = signature
    project.add_version("own", files)
    add_task(project, "a")
    project.attach(pulsard, builtin=False)
    assert pulsard.run_until_idle(*ON_CPU)[0]["started"] is None
    assert project.outcomes() == {"a_0": (1, -186)}
    assert f"error {code}" in project.log_of("a_0")
    assert not (project.folder(pulsard) / files[which].name).exists()


def test_a_task_cannot_replace_a_signed_program(pulsard, project):
    project.add_version("own", [File("program", PROGRAM)])
    add_task(project, "good")
    project.attach(pulsard, builtin=False)
    pulsard.run_until_idle(*ON_CPU)
    assert project.uploads == {"good_out": b"ran\n"}

    project.versions[0].files = []  # it is not described again
    add_task(project, "input", inputs=[File("program", b"#!/bin/sh\nexit 1\n", "in")])
    add_task(project, "executable", inputs=[File("helper", PROGRAM, info={"executable": True})])
    add_task(project, "library", inputs=[File("libc.so.6", PROGRAM, "in")])
    add_task(project, "opened", inputs=[File("data", PROGRAM, "libcuda.so", ref={"copy_file": True})])
    project.add_job("output", "own", outputs=[File("program", open_name="out")])
    pulsard.run_until_idle(*ON_CPU)
    refused = dict.fromkeys(("input_0", "executable_0", "library_0", "opened_0", "output_0"), (1, -186))
    assert project.outcomes() == {"good_0": (5, 0)} | refused
    assert (project.folder(pulsard) / "program").read_bytes() == PROGRAM


@pytest.mark.parametrize("vouched", [True, False])
def test_a_new_key_needs_the_old_ones_signature(pulsard, project, vouched):
    project.add_version("own", [File("old", PROGRAM)])
    add_task(project, "first")
    project.attach(pulsard, builtin=False)
    pulsard.run_until_idle(*ON_CPU)

    voucher = (project.key if vouched else OUTSIDER).sign(OUTSIDER.public().lstrip().encode())
    project.key = OUTSIDER
    project.extra = tags(code_sign_key=OUTSIDER.public(), code_sign_key_signature=voucher)
    project.add_version("own", [File("new", PROGRAM)], number=101)
    add_task(project, "second")
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes()["second_0"] == ((5, 0) if vouched else (1, -186))
    assert (project.requests[-1].findtext("code_sign_key") == OUTSIDER.public()) == vouched
    assert not (project.folder(pulsard) / "old").exists(), "a version goes once it has a successor"


def test_a_new_key_leaves_the_files_that_the_old_one_signed(pulsard, project):
    """The server describes the version again, with its old signature."""
    project.add_version("own", [File("old", PROGRAM)])
    add_task(project, "before")
    project.attach(pulsard, builtin=False)
    pulsard.run_until_idle(*ON_CPU)

    voucher = project.key.sign(OUTSIDER.public().lstrip().encode())
    project.extra = tags(code_sign_key=OUTSIDER.public(), code_sign_key_signature=voucher)
    for name in ("with", "after"):
        add_task(project, name)
        pulsard.run_until_idle(*ON_CPU)
    project.add_version("own", [File("new", PROGRAM)], number=101)  # the old key signs nothing new
    add_task(project, "stale")
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {
        "before_0": (5, 0),
        "with_0": (5, 0),
        "after_0": (5, 0),
        "stale_0": (1, -186),
    }


def test_a_signature_may_come_before_its_key(pulsard, project):
    """The key comes while the program is on its way, and the task starts only after a restart."""
    project.attach(pulsard, builtin=False)
    pulsard.run_until_idle(*ON_CPU)
    project.add_version("own", [File("new", PROGRAM, info={"file_signature": OUTSIDER.sign(PROGRAM)})])
    add_task(project, "early")

    def after_the_key(handler, answer):
        pulsard.command("pause")
        voucher = project.key.sign(OUTSIDER.public().strip().encode())
        project.extra = tags(code_sign_key=OUTSIDER.public(), code_sign_key_signature=voucher)
        project.extra += message("A new key")
        pulsard.command("project", project.url, "update")
        wait_for(lambda: "A new key" in pulsard.log(), "the key")
        handler.send(answer())

    project.misbehave("download", after_the_key)
    pulsard.start(*ON_CPU)
    wait_for((project.folder(pulsard) / "new").exists, "the program")
    pulsard.stop()
    downloads = project.count("download")
    pulsard.command("resume")
    pulsard.run_until_idle(*ON_CPU)
    assert (project.outcomes(), project.count("download")) == ({"early_0": (5, 0)}, downloads)


def test_an_input_cannot_take_a_programs_name_in_the_slot(pulsard, project):
    copied = {"copy_file": True}
    project.add_version("own", [File("wrapper", b"#!/bin/sh\n. ./job\n"), File("job", PROGRAM, ref=copied)])
    add_task(project, "a", inputs=[File("data", FORGERY, "job", ref=copied)])
    project.attach(pulsard, builtin=False)
    pulsard.run_until_idle(*ON_CPU)
    assert project.uploads == {"a_out": b"ran\n"}


def test_a_program_that_is_replaced_or_deleted_is_fetched_again(pulsard, project):
    configure(pulsard, "report_at_once = true\nretry_seconds = 0.5")
    project.add_version("own", [File("program", PROGRAM)])
    project.attach(pulsard, builtin=False)
    program = project.folder(pulsard) / "program"
    pulsard.start(*ON_CPU)
    steps = {
        "a": lambda: None,
        "b": lambda: None,
        "c": lambda: program.write_bytes(FORGERY),
        "d": program.unlink,
    }
    for name, meddle in steps.items():
        meddle()
        add_task(project, name)
        pulsard.command("project", project.url, "update")
        wait_for(lambda name=name: f"{name}_0" in project.reported)
    assert project.uploads == {f"{name}_out": b"ran\n" for name in steps}
    assert project.count("download") == 3


@pytest.mark.parametrize("mended", [True, False])
def test_a_started_task_never_goes_on_with_a_replaced_program(pulsard, project, mended):
    configure(pulsard, "app_quit_seconds = 0")
    output = project.folder(pulsard) / "a_out"
    first_part = f"[ -e half ] || {{ touch half; echo half > {output}; exec sleep 600; }}\n"
    script = f"#!/bin/sh\n{first_part}echo ran >> {output}\necho 0 >boinc_finish_called\n".encode()
    project.add_version("own", [File("program", script)])
    project.add_job("a", "own", outputs=[File("a_out", open_name="out")])
    project.attach(pulsard, builtin=False)
    pulsard.start(*ON_CPU)
    wait_for(lambda: output.exists() and output.read_text() and pulsard.status()["tasks"][0].get("pid"))
    pulsard.stop()
    forgery = script.replace(b"ran", b"bad")
    (project.folder(pulsard) / "program").write_bytes(forgery)
    project.downloads["program"] = script if mended else forgery
    pulsard.run_until_idle(*ON_CPU)
    assert "program is not the file that the project signed" in pulsard.log()
    assert project.uploads == ({"a_out": b"half\nran\n"} if mended else {})
    assert project.outcomes() == {"a_0": (5, 0) if mended else (1, -186)}


def test_the_projects_program_returns_when_app_info_goes(pulsard, project):
    configure(pulsard, "report_at_once = true\nretry_seconds = 0.5")
    project.add_version("own", [File("mine", PROGRAM)])
    add_task(project, "a")
    project.attach(pulsard, builtin=False)
    pulsard.run_until_idle(*ON_CPU)
    put(pulsard, project, "mine", FORGERY, 0o755)
    put(pulsard, project, "app_info.xml", APP_INFO.format(number=101))
    pulsard.start(*ON_CPU)
    wait_for(lambda: "read app_info.xml" in pulsard.log())
    add_task(project, "b")
    (project.folder(pulsard) / "app_info.xml").unlink()
    wait_for(lambda: pulsard.command("project", project.url, "update") and "b_0" in project.reported)
    assert project.uploads["b_out"] == b"ran\n"
