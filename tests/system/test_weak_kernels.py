"""Confinement where Landlock is old or missing, or tracing is forbidden. Every target is the test's own."""

import ctypes
import sys

import pytest
from applications import SUCCESS, configure, serve
from confinement import LANDLOCK_CREATE_RULESET, attempt, compile_c, mode_of, needs_landlock, python
from daemon import ON_CPU, wait_for

pytestmark = needs_landlock


# Told this version, pulsard makes rules under which any kernel refuses moves between folders.
LANDLOCK_1 = """
#define _GNU_SOURCE
#include <dlfcn.h>
long syscall(long number, long a, long b, long c, long d, long e, long f)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return number == 444 && (int)c == 1 ? 1 : real(number, a, b, c, d, e, f);
}
"""


def test_on_landlock_1_files_move_between_the_tasks_own_folders(pulsard, project, tmp_path):
    (diary := tmp_path / "diary").touch()
    pulsard.env["LD_PRELOAD"] = str(compile_c(LANDLOCK_1, tmp_path / "old.so", "-shared", "-fPIC"))
    configure(pulsard, f'report_at_once = true\napp_write_paths = "{tmp_path}"')
    serve(pulsard, project)
    assert "Landlock 1 " in pulsard.command("doctor", check=False).stdout
    pulsard.start(*ON_CPU)
    folder = project.folder(pulsard)
    needed = {
        "rename": "mkdir a b && touch a/f && " + python("os.rename('a/f', 'b/f'); os.rename('b/', 'a/b/')"),
        "link": f"ln a/b/f g && ln g {folder}/g",
        "publish": python(f"os.rename('a', '/tmp/a'); os.rename('/tmp/a/b/f', '{folder}/f')"),
        "missing": python("os.rename('none', '/tmp/none')") + " 2>&1 | grep FileNotFound",
    }
    forbidden = {
        "take": python("os.rename('../../token', 'token')"),
        "take-by-link": "ln -s ../../token s && ln -L s token",
        "plant": python("os.rename('g', '../../planted')"),
        "plant-by-link": "ln -s ../.. up && ln g up/planted",
        "take-state": python(f"os.rename('{pulsard.state}', '{tmp_path}/moved')"),
        "take-neighbour": python(f"os.rename('{diary}', 'diary')"),
    }
    assert attempt(pulsard, project, needed | forbidden) == set(needed)


# Runs a command under a filter that answers one call as an old kernel does.
WITHOUT_CALL = """
import ctypes, errno, os, struct, sys
load, equals, give, fail, allow = 0x20, 0x15, 6, 0x50000, 0x7FFF0000
steps = [(load, 0, 0, 0), (equals, 0, 1, int(sys.argv[1]))]
steps += [(give, 0, 0, fail | errno.ENOSYS), (give, 0, 0, allow)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, no_new_privileges, seccomp = ctypes.CDLL(None).prctl, 38, 22
assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
assert prctl(seccomp, ctypes.c_ulong(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


def take_away(pulsard, call):
    argv = pulsard.argv
    pulsard.argv = lambda *words: [sys.executable, "-c", WITHOUT_CALL, str(call), *argv(*words)]


def test_a_kernel_without_landlock_is_named_and_tasks_still_run(pulsard, project):
    serve(pulsard, project)
    take_away(pulsard, LANDLOCK_CREATE_RULESET)
    assert "there is no Landlock" in pulsard.command("doctor", check=False).stdout
    project.add_job("a", "app")
    pulsard.run_until_idle(*ON_CPU)
    assert "this kernel has no Landlock" in pulsard.log()
    assert project.outcomes() == {"a_0": SUCCESS}


@pytest.mark.parametrize("call", [b"seccomp", b"ptrace"])
def test_without_a_filter_the_modes_are_put_back(pulsard, project, call):
    configure(pulsard, "report_at_once = true")
    serve(pulsard, project)
    take_away(pulsard, ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(call))
    assert "can change the modes" in pulsard.command("doctor", check=False).stdout
    pulsard.start(*ON_CPU)
    assert attempt(pulsard, project, {"open": "chmod 755 ../.. && chmod 644 ../../state.db"}) == {"open"}
    told = ["can change the modes", "state had mode 755", "state.db had mode 644"]
    wait_for(lambda: all(words in pulsard.log() for words in told), "the warnings")
    assert (mode_of(pulsard.state), mode_of(pulsard.state / "state.db")) == (0o700, 0o600)


# As under Yama's scope 2, tracing needs a capability. The account has the login shell SHELL.
WITHOUT_TRACING = """
#define _GNU_SOURCE
#include <errno.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/syscall.h>
#include <unistd.h>
long ptrace(long request, long pid, long address, long data)
{
    struct __user_cap_data_struct held[2];
    syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3}, held);
    return held[0].effective ? syscall(SYS_ptrace, request, pid, address, data) : (errno = EPERM, -1);
}
struct passwd *getpwuid(uid_t uid)
{
    static struct passwd user = {"someone", "", 1000, 1000, "", "/", SHELL};
    return &user;
}
"""


@pytest.mark.parametrize("shell", ["/usr/sbin/nologin", "/bin/sh"])
def test_without_a_tracer_only_a_service_shares_its_temporary_folders(pulsard, project, tmp_path, shell):
    library = compile_c(WITHOUT_TRACING, tmp_path / "yama.so", "-shared", "-fPIC", f'-DSHELL="{shell}"')
    pulsard.env["LD_PRELOAD"] = str(library)
    configure(pulsard, "report_at_once = true")
    serve(pulsard, project)
    pulsard.start(*ON_CPU)
    needed = {"temporary": "touch $TMPDIR/f"}
    shared = {
        "lock": python("import multiprocessing; assert multiprocessing.Lock().acquire()"),
        "file": "rm $(mktemp -p /var/tmp)",
    }
    forbidden = {"token": f"cat {pulsard.state}/token"}
    is_service = shell.endswith("nologin")
    assert attempt(pulsard, project, needed | shared | forbidden) == {
        *needed,
        *(shared if is_service else ()),
    }
    assert ("share /tmp" if is_service else "have no /tmp") in pulsard.log()


# While the file RAISED exists, it refuses what Yama's scope 3 refuses. While HELD exists, attaching waits.
CHANGING_SCOPE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <unistd.h>
enum { SEIZE = 0x4206 };
#define GUARDED(name, when) long name(long a, long b, long c, long d, long e, long f) { \\
    while ((when) && access(HELD, F_OK) == 0) usleep(10000); \\
    long (*real)(long, ...) = dlsym(RTLD_NEXT, #name); \\
    return (when) && access(RAISED, F_OK) == 0 ? (errno = EPERM, -1) : real(a, b, c, d, e, f); }
GUARDED(ptrace, a == SEIZE)
GUARDED(process_vm_readv, 1)
GUARDED(process_vm_writev, 1)
"""


def under_a_changing_scope(pulsard, project, tmp_path):
    configure(pulsard, "report_at_once = true")
    serve(pulsard, project)
    raised, held = project.folder(pulsard) / "raised", tmp_path / "held"
    flags = ["-shared", "-fPIC", f'-DRAISED="{raised}"', f'-DHELD="{held}"']
    pulsard.env["LD_PRELOAD"] = str(compile_c(CHANGING_SCOPE, tmp_path / "yama.so", *flags))
    return raised, held


def test_forbidding_ptrace_on_a_running_system_costs_no_task_and_is_noticed(pulsard, project, tmp_path):
    raised, _ = under_a_changing_scope(pulsard, project, tmp_path)
    pulsard.start(*ON_CPU)
    needed = {
        "raise": f"echo > {raised}",
        "lock": python("import multiprocessing; assert multiprocessing.Lock().acquire()"),
        "mode": "touch -d @5 /tmp/f && chmod 751 /tmp/f && test $(stat -c %a,%Y $TMPDIR/f) = 751,5",
    }
    opening = {"open": "chmod 755 ../.."}
    assert attempt(pulsard, project, needed | opening) == set(needed)
    assert "ptrace is forbidden" not in pulsard.log()
    assert attempt(pulsard, project, opening) == {"open"}
    told = ["ptrace is forbidden", "state had mode 755"]
    wait_for(lambda: all(words in pulsard.log() for words in told), "the warnings")
    assert mode_of(pulsard.state) == 0o700


def test_the_daemon_does_not_wait_for_a_trial_of_tracing(pulsard, project, tmp_path):
    _, held = under_a_changing_scope(pulsard, project, tmp_path)
    held.touch()
    project.add_job("a", "app")
    pulsard.start(*ON_CPU)
    wait_for(lambda: any(pulsard.state.glob("slots/*")), "the keeper")
    assert len(pulsard.status()["tasks"]) == 1 and not project.reported
    held.unlink()
    wait_for(lambda: project.outcomes() == {"a_0": SUCCESS})
