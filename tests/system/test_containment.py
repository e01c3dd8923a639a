"""What a project's application can and cannot reach. Every target is the test's own."""

import ctypes
import socket
import subprocess
import sys

import pytest
from applications import SUCCESS, configure, open_gate, said, serve, wait_for_checkpoint
from daemon import ON_CPU, PATIENCE_S, wait_for
from loopback import KEY, File, Project

LANDLOCK_CREATE_RULESET, ASK_VERSION = 444, 1
ABI = ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), ASK_VERSION)

pytestmark = pytest.mark.skipif(ABI < 1, reason="this kernel has no Landlock")


def connect(family, address):
    return f'/usr/bin/python3 -c "import socket; socket.socket(socket.{family}).connect({address!r})"'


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


@pytest.mark.parametrize("mode", ["on", "network", "off"])
def test_an_application_reaches_only_what_it_needs(pulsard, project, tmp_path, mode):
    configure(pulsard, f"containment = {mode}\nreport_at_once = true")
    (tmp_path / "diary").write_text("private")
    serve(pulsard, project)
    with Project("Other") as other, socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")  # an abstract name of the kernel's choosing
        listener.listen()
        serve(pulsard, other)
        other.add_job("neighbour", "app", "--gate 1")
        pulsard.start(*ON_CPU, "--tasks-per-gpu", "2")
        neighbour, daemon, state = (
            wait_for_checkpoint(pulsard, 0.5)["pid"],
            pulsard.process.pid,
            pulsard.state,
        )
        needed = {
            "slot": "mkdir d && echo x > d/f && mv d/f g && rmdir d",
            "temporary": "cp /bin/true $TMPDIR/t && $TMPDIR/t",
            "project": f"echo x > {project.folder(pulsard)}/note",
            "proc": "cat /proc/cpuinfo /proc/self/status",
            "sys": "cat /sys/devices/system/cpu/online",
            "etc": "cat /etc/ld.so.cache /etc/passwd",
            "thread-name": "printf cuda > /proc/self/comm",
            "own-signal": "sleep 60 & kill $!",
        }
        forbidden = {
            "database": f"cat {state}/state.db",
            "token": f"cat {state}/token",
            "list-state": f"ls {state}",
            "write-state": f"echo x > {state}/planted",
            "hard-link": f"ln {state}/token mine",
            "soft-link": f"ln -s {state}/token link && cat link",
            "other-project": f"cat {other.folder(pulsard)}/plain_app",
            "other-slot": f"cat {next(state.glob('slots/*'))}/init_data.xml",
            "user-file": f"cat {tmp_path}/diary",
            "shared-tmp": f"echo x > {tmp_path}/planted",
            "daemon-environment": f"cat /proc/{daemon}/environ",
            "daemon-root": f"cat /proc/{daemon}/root{state}/token",
            "daemon-descriptors": f"readlink /proc/{daemon}/fd/0",
            "daemon-memory": f"cat /proc/{daemon}/maps",
            "keeper-descriptors": "readlink /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/fd/3",
            "neighbour-slot": f"cat /proc/{neighbour}/cwd/init_data.xml",
        }
        network = {"tcp": connect("AF_INET", ("127.0.0.1", project.server.server_port))} if ABI >= 4 else {}
        if ABI >= 6:
            forbidden["signal-daemon"] = f"kill -CONT {daemon}"
            forbidden["signal-neighbour"] = f"kill -CONT {neighbour}"
            forbidden["abstract-socket"] = connect("AF_UNIX", listener.getsockname())
        if ABI >= 9:
            forbidden["control-socket"] = f"cd {state} && {connect('AF_UNIX', 'api.sock')}"
        expected = {"on": needed, "network": needed | network, "off": needed | network | forbidden}[mode]
        assert attempt(pulsard, project, needed | network | forbidden) == set(expected)
        open_gate(pulsard, other)
        assert pulsard.stop() == 0


def test_an_allowed_folder_does_not_open_the_state_within_it(pulsard, project, tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "library").write_text("shared")
    configure(
        pulsard,
        f'report_at_once = true\napp_read_paths = "{tmp_path}"\napp_write_paths = "{tmp_path}/scratch"',
    )
    serve(pulsard, project)
    pulsard.start(*ON_CPU)
    commands = {
        "read": f"cat {tmp_path}/library",
        "change": f"echo x >> {tmp_path}/library",
        "write": f"echo x > {tmp_path}/scratch/new",
        "token": f"cat {pulsard.state}/token",
    }
    assert attempt(pulsard, project, commands) == {"read", "write"}


def test_a_link_in_place_of_an_output_or_the_log_sends_nothing(pulsard, project, tmp_path):
    (tmp_path / "secret").write_text(KEY)
    serve(pulsard, project, "wrapper_app")
    plant = f"ln -sf {tmp_path}/secret"
    project.add_job("linked", "app", f"'{plant} {project.folder(pulsard)}/linked_0_out'")
    outputs = [
        File("copied_0_out", open_name="out"),
        File("copied_0_x", open_name="x", ref={"copy_file": True}),
    ]
    project.add_job("copied", "app", f"'{plant} x'", outputs=outputs)
    project.add_job("log", "app", f"'{plant} stderr.txt'")
    pulsard.run_until_idle(*ON_CPU, "--tasks-per-gpu", "3")
    assert project.outcomes() == {"linked_0": (3, 0), "copied_0": (3, 0), "log_0": SUCCESS}
    assert not [name for name, data in project.uploads.items() if KEY.encode() in data]
    assert KEY not in project.log_of("log_0")


# Runs a command under a filter that answers Landlock's first call as an old kernel does.
WITHOUT_LANDLOCK = f"""
import ctypes, errno, os, struct, sys
load, equals, give, fail, allow = 0x20, 0x15, 6, 0x50000, 0x7FFF0000
steps = [(load, 0, 0, 0), (equals, 0, 1, {LANDLOCK_CREATE_RULESET})]
steps += [(give, 0, 0, fail | errno.ENOSYS), (give, 0, 0, allow)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, no_new_privileges, seccomp = ctypes.CDLL(None).prctl, 38, 22
assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
assert prctl(seccomp, ctypes.c_ulong(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_a_kernel_without_landlock_is_named_and_tasks_still_run(pulsard, project):
    def run(*words):
        command = [sys.executable, "-c", WITHOUT_LANDLOCK, *pulsard.argv(*words)]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)

    assert "there is no Landlock" in run("doctor").stdout
    serve(pulsard, project)
    project.add_job("a", "app")
    assert "this kernel has no Landlock" in run("run", "--until-idle", *ON_CPU).stderr
    assert project.outcomes() == {"a_0": SUCCESS}
