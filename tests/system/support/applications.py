"""The applications of tests/apps on the loopback project, and what they say in their output."""

import sqlite3
from contextlib import closing
from pathlib import Path

from daemon import is_alive, wait_for
from loopback import File

SUCCESS = (5, 0)


def program(pulsard, name="plain_app"):
    return (pulsard.program.parent / "tests" / "apps" / name).read_bytes()


def configure(pulsard, text=""):
    """At their usual priority, applications would hardly run beside other tests."""
    pulsard.configure(f"app_nice = 0\n{text}\n")


def serve(pulsard, project, name="plain_app", files=(), **more):
    """Offers a signed version of the application "app", and attaches."""
    if not pulsard.config:
        configure(pulsard)
    version = project.add_version("app", [File(name, program(pulsard, name)), *files], **more)
    project.attach(pulsard, builtin=False)
    return version


def said(project, job, word):
    """The rest of each line of a task's uploaded output that starts with the word: one for each start."""
    lines = project.uploads[f"{job}_0_out"].decode().splitlines()
    return [line.partition(" ")[2] for line in lines if line.partition(" ")[0] == word]


def open_gate(pulsard, project):
    (project.folder(pulsard) / "gate").touch()


def let_leave(pulsard, project):
    """Ends the sleep in boinc_finish of applications that --linger."""
    (project.folder(pulsard) / "leave").touch()


def running(pulsard):
    """The tasks whose applications have started."""
    return [task for task in pulsard.status()["tasks"] if task.get("pid")]


def wait_for_checkpoint(pulsard, fraction):
    """Returns a task once the daemon has heard that it has come so far."""
    return wait_for(lambda: [task for task in running(pulsard) if task["fraction"] >= fraction], "progress")[
        0
    ]


def processes(pulsard):
    """The pids of all applications that this state folder has started, and of their children."""
    mark, found = f"PULSARD_SLOT={pulsard.state}/".encode(), []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if mark in (entry / "environ").read_bytes() and is_alive(entry.name):
                found.append(int(entry.name))
        except OSError:
            continue
    return found


def restart_aged(pulsard, elapsed_s, *flags):
    """Restarts the daemon as if each task had run so long, in the company that it has had so far."""
    assert pulsard.stop() == 0
    with closing(sqlite3.connect(pulsard.state / "state.db")) as database:
        database.executescript(
            f"UPDATE tasks SET data = json_set(data, '$.elapsed_s', {elapsed_s:f},"
            f" '$.shared_span_s', {elapsed_s:f},"
            f" '$.sharer_seconds', {elapsed_s:f} * json_extract(data, '$.sharer_seconds')"
            " / json_extract(data, '$.shared_span_s'));"
            "UPDATE seal SET frame = 'edited'"
        )
    pulsard.start(*flags)


def wait_past(pulsard, elapsed_s, count):
    """Until so many applications have run that long, or a task has ended."""
    wait_for(
        lambda: sum(task["elapsed_s"] > elapsed_s for task in running(pulsard)) == count or pulsard.report()
    )


def spare_self_tests(machine):
    """Our own search's self-tests cost seconds of the processor, and applications do not wait for them."""
    machine.faults |= {"cuModuleLoadData": "hang", "clBuildProgram": "hang"}
    machine.save()
    return machine


def on_machine(pulsard, machine, settings="", environment=""):
    """Gives the daemon the mock cards, and its applications leave to use the mock drivers."""
    pulsard.env = machine.env
    configure(
        pulsard,
        f'app_environment = "PULSARD_MOCK={machine.env["PULSARD_MOCK"]} {environment}"\n'
        f'app_read_paths = "{pulsard.program.parent / "tests" / "mocks"}"\n'
        f'app_write_paths = "{machine.folder}"\n{settings}',
    )
