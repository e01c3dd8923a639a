"""Has a project's application try things from within its confinement."""

import ctypes
import stat
import subprocess

import pytest
from applications import SUCCESS, said
from daemon import wait_for
from loopback import File

LANDLOCK_CREATE_RULESET, ASK_VERSION = 444, 1
ABI = ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), ASK_VERSION)

needs_landlock = pytest.mark.skipif(ABI < 1, reason="this kernel has no Landlock")


def attempt(pulsard, project, commands):
    """Has a task try each command, and returns the names of those that worked."""
    script = "".join(f"({text}) >/dev/null 2>&1 && echo could {name}\n" for name, text in commands.items())
    name = f"try{len(project.reported)}"
    project.add_job(
        name, "app", "--shell '. ./script'", [File(name, script.encode(), "script", ref={"copy_file": True})]
    )
    pulsard.command("project", project.url, "update")
    wait_for(lambda: f"{name}_0" in project.reported)
    assert project.outcomes()[f"{name}_0"] == SUCCESS
    return set(said(project, name, "could"))


def python(code):
    return f'/usr/bin/python3 -c "import ctypes, os, resource, struct, threading; {code}"'


def compile_c(source, program, *flags):
    subprocess.run(["cc", *flags, "-xc", "-", "-o", program], input=source, text=True, check=True)
    return program


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)
