"""A project's own applications run only if the project has signed them."""

import pytest
from daemon import ON_CPU
from loopback import File, tags
from signing import Key

PROGRAM = b"#!/bin/sh\necho ran >out\necho 0 >boinc_finish_called\n"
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
    project.add_job("output", "own", outputs=[File("program", open_name="out")])
    pulsard.run_until_idle(*ON_CPU)
    refused = dict.fromkeys(("input_0", "executable_0", "output_0"), (1, -186))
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
