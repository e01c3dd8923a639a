"""What a project's application can and cannot reach. Every target is the test's own."""

import json
import os
import platform
import socket
import stat
import subprocess
import tempfile

import pytest
from applications import SUCCESS, configure, open_gate, serve, wait_for_checkpoint
from confinement import ABI, attempt, compile_c, mode_of, needs_landlock, python
from daemon import ON_CPU
from loopback import KEY, File, Project

pytestmark = needs_landlock


def connect(family, address):
    return f'/usr/bin/python3 -c "import socket; socket.socket(socket.{family}).connect({address!r})"'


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


def test_the_c_librarys_temporary_files_and_shared_memory_are_the_tasks_own(pulsard, project):
    configure(pulsard, "report_at_once = true")
    serve(pulsard, project)
    pulsard.start(*ON_CPU)
    name = f"pulsard-test-{pulsard.process.pid}"
    libc = "c = ctypes.CDLL(None)"
    commands = {
        "tmpfile": python(f"{libc}; c.tmpfile.restype = ctypes.c_void_p; assert c.tmpfile()"),
        "lock": python("import multiprocessing; assert multiprocessing.Lock().acquire()"),
        "pool": python(
            "import multiprocessing as m; assert m.get_context('spawn').Pool(1).map(abs, [-1]) == [1]"
        ),
        "share": python(f"{libc}; os.write(c.shm_open(b'{name}', os.O_RDWR | os.O_CREAT, 0o600), b'x')"),
    }
    read = {"read": python(f"{libc}; assert os.read(c.shm_open(b'{name}', os.O_RDONLY, 0), 9) == b'x'")}
    assert attempt(pulsard, project, commands | read) == {*commands, "read"}
    assert not os.path.exists(f"/dev/shm/{name}")
    assert attempt(pulsard, project, read | {"run": "true"}) == {"run"}


def test_ordinary_programs_work_in_a_tmp_of_the_tasks_own(pulsard, project):
    configure(pulsard, "report_at_once = true")
    serve(pulsard, project)
    pulsard.start(*ON_CPU)
    with tempfile.NamedTemporaryFile(dir="/tmp") as others:
        own = f"{others.name}.d"
        needed = {
            "write": f"mkdir -p {own}/a/b && echo x > {own}/a/f && test $(cat {own}/a/f) = x",
            "list": f"ls /tmp | grep -x {os.path.basename(own)}",
            "run": f"cp /bin/true {own}/t && chmod 700 {own}/t && {own}/t",
            "move": python(f"os.rename('{own}/a/f', 'f'); os.link('f', '{own}/a/b/g')"),
            "link": f"ln -s {own}/a/b/g l && test $(cat l) = x",
            "pipe": f"mkfifo {own}/p && {{ echo y > {own}/p & test $(cat {own}/p) = y; }}",
            "unpack": f"tar cf /var/tmp/t -C {own} a && tar xf /var/tmp/t -C /dev/shm && ls /dev/shm/a/b",
            "git": f"cd {own} && git init && git add a && git -c user.name=a -c user.email=a commit -m a",
            "same-name": f"! test -e {others.name} && echo x > {others.name}",
            "stepwise": "mkdir -p $TMPDIR/c/d && test -d $TMPDIR/c/d && realpath -e $TMPDIR/c/d",
            "public-settings": "cat /etc/shells",
        }
        forbidden = {"private-settings": "cat /etc/shadow", "way-round": f"ls /usr/..{os.path.dirname(own)}"}
        assert attempt(pulsard, project, needed | forbidden) == set(needed)
        assert not os.path.exists(own) and others.read() == b""
    assert attempt(pulsard, project, {"see": f"ls {own}", "run": "true"}) == {"run"}


def test_a_python_in_the_users_home_does_not_hide_the_systems(pulsard, project, tmp_path):
    (tmp_path / "conda/bin").mkdir(parents=True)
    (tmp_path / "conda/bin/python3").touch(0o755)
    pulsard.env["PATH"] = f"{tmp_path}/conda/bin:/usr/bin:/bin"
    configure(pulsard, "report_at_once = true")
    serve(pulsard, project)
    pulsard.start(*ON_CPU)
    commands = {"run": "env python3 -c 'import os, sys; assert os.system(sys.executable + \" -V\") == 0'"}
    assert attempt(pulsard, project, commands) == set(commands)


# Its handler does not ask for calls to be restarted.
UNDER_A_TIMER = """
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>
static volatile sig_atomic_t ticks;
static void tick(int number) { ticks++; }
int main(int count, char **words)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = *words[1] == 'i' ? SIG_IGN : tick}, NULL);
    long every = *words[1] == 'i' ? 0 : 1000;
    setitimer(ITIMER_REAL, &(struct itimerval){{0, every}, {0, 20000}}, NULL);
    if (*words[1] == 'i')
        return epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, 100);
    if (*words[1] == 'p')
        return pause() != -1;
    while (ticks < 500)
        if (close(open("f", O_CREAT | O_EXCL | O_WRONLY, 0600)) || chmod("f", 0700) || link("f", "g") ||
            unlink("f") || unlink("g") || setpriority(PRIO_PROCESS, getpid(), getpriority(PRIO_PROCESS, 0)))
            return perror("a call"), 1;
}
"""


def test_signals_do_to_a_confined_program_what_they_do_to_any(pulsard, project, tmp_path):
    program = compile_c(UNDER_A_TIMER, tmp_path / "program", "-static")
    configure(pulsard, f'report_at_once = true\napp_read_paths = "{program}"')
    serve(pulsard, project)
    pulsard.start(*ON_CPU)
    stopped = "grep -qi 'State:.t' /proc/$!/status"
    commands = {
        "use-files": f"{program} files",
        "be-woken": f"{program} pause",
        "be-stopped": f"sleep 99 & kill -STOP $!; until {stopped}; do :; done; sleep 0.1; {stopped} && "
        "kill -CONT $! && kill $!; wait $!; test $? = 143",
    }
    if platform.machine() == "x86_64":
        commands["sleep-on"] = f"{program} ignore"
    assert attempt(pulsard, project, commands) == set(commands)


# With words, it execs itself once for each, while other threads open files. Then it opens a file in /tmp from
# ever new depths of its stack, and at every place within a page.
THREADS_AND_DEPTHS = """
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>
static void *use_files(void *unused) { for (;;) access("f", F_OK); }
static int open_at(int depth) { volatile char room[depth]; return close(creat("/tmp/f", 0600)); }
int main(int count, char **words)
{
    for (int i = 0; count > 1 && i < 8; i++)
        pthread_create(&(pthread_t){0}, NULL, use_files, NULL);
    if (count > 1)
        return usleep(500), words[1] = words[0], execv(words[1], words + 1);
    for (int i = 0; i < 256; i++)
        if (open_at((1 << 20) + i * (4096 + 16)))
            return 1;
}
"""


def test_the_tracer_bears_with_a_deep_stack_and_an_exec_among_threads(pulsard, project, tmp_path):
    program = compile_c(THREADS_AND_DEPTHS, tmp_path / "program", "-static", "-pthread")
    configure(pulsard, f'report_at_once = true\napp_read_paths = "{program}"')
    serve(pulsard, project)
    pulsard.start(*ON_CPU)
    commands = {"go-deep": f"{program}", "exec": f"{program} $(seq 500); test $? -lt 128"}
    assert attempt(pulsard, project, commands) == set(commands)


def test_a_denial_is_logged_with_the_settings_that_lift_it(pulsard, project, tmp_path):
    (tmp_path / "table").touch()
    serve(pulsard, project, "wrapper_app")
    project.add_job("denied", "app", f"'LC_ALL=C cat {tmp_path}/table'")
    project.add_job("other", "app", "false")
    pulsard.run_until_idle(*ON_CPU)
    (line,) = (line for line in pulsard.log().splitlines() if "app_read_paths" in line)
    assert "denied_0" in line and "table: Permission denied" in line


def attributes(*paths):
    return [(stat.S_IMODE((s := path.stat()).st_mode), s.st_mtime, os.listxattr(path)) for path in paths]


# Owner, group and others may each read and write.
OPEN_ACCESS_LIST = "struct.pack('<I' + 3 * 'HHi', 2, 1, 6, -1, 4, 6, -1, 32, 6, -1)"
# It names a further user, so no mode can stand for it.
LONG_ACCESS_LIST = "struct.pack('<I' + 5 * 'HHi', 2, 1, 6, -1, 2, 4, 0, 4, 4, -1, 16, 4, -1, 32, 4, -1)"


def test_an_application_changes_attributes_only_in_its_own_folders(pulsard, project, tmp_path):
    (diary := tmp_path / "diary").touch(0o600)
    (library := tmp_path / "library").touch(0o600)
    (tmp_path / "scratch").mkdir()
    paths = f'app_read_paths = "{library}"\napp_write_paths = "{tmp_path}/scratch"'
    configure(pulsard, f"report_at_once = true\n{paths}")
    serve(pulsard, project)
    daemon, folder = pulsard.start(*ON_CPU).process.pid, project.folder(pulsard)
    before = attributes(diary, library), os.getpriority(os.PRIO_PROCESS, daemon)

    def changes(path):
        return f"touch -d @5.25 {path} && chmod 751 {path} && test $(stat -c %a,%.2Y {path}) = 751,5.25"

    needed = {
        "slot": f"mkdir d && cd d && {changes('f')} && {changes('.')}",
        "temporary": changes("$TMPDIR/f"),
        "project": changes(f"{folder}/f"),
        "granted": changes(f"{tmp_path}/scratch/f"),
        "copy": "cp -a d e && test $(stat -c %a,%Y e/f) = 751,5",
        "unpack": f"ln -s {diary} d/l && tar cf t d && cd e && tar xpf ../t && test $(stat -c %a d/f) = 751",
        "move": f"install -m 700 /bin/true i && ln i {folder}/i && {folder}/i",
        "own-link": f"ln -s {diary} own && touch -h -d @7 own && test $(stat -c %Y own) = 7",
        "own-group": "chgrp $(id -g) d/f",
        "by-descriptor": "exec 7>g && chmod 604 /proc/self/fd/7 && test $(stat -c %a g) = 604",
        "nameless": python("os.fchmod(os.memfd_create('m'), 0o700)"),
        "missing": "chmod 600 nothing 2>&1 | grep 'No such'",
        "own-limit": "ulimit -n 99 && { sleep 9 & prlimit -p $! -n50 && renice 19 -p $! && kill $!; }",
        "own-thread": python("os.sched_setaffinity(threading.get_native_id(), os.sched_getaffinity(0))"),
        "null": "touch /dev/null",
        "task-group": python("os.setpriority(os.PRIO_PGRP, 0, 19)"),
        "new-group": "setsid -w sh -c 'renice 19 -g $$ && ionice -c 3 -P $$'",
        "no-dumps": python("assert ctypes.CDLL(None).prctl(4, ctypes.c_ulong(0)) == 0; os.chmod('g', 0o600)"),
    }
    forbidden = {
        "state": "chmod 755 ../..",
        "keys": "chmod 644 ../../accounts.db",
        "slots": "chmod 755 ..",
        "through-link": f"ln -s {diary} link && chmod 644 link",
        "through-proc": f"chmod 644 /proc/self/root{diary}",
        "readable": python(f"os.fchmod(os.open('{library}', os.O_RDONLY), 0o644)"),
        "from-folder": python(f"os.chmod('diary', 0o644, dir_fd=os.open('{tmp_path}', os.O_PATH))"),
        "fchmodat2": python(f"assert ctypes.CDLL(None).syscall(452, -100, b'{diary}', 0o644, 0) == 0"),
        "access-list": python(f"os.setxattr('{diary}', 'system.posix_acl_access', {OPEN_ACCESS_LIST})"),
        "io_uring": python("assert ctypes.CDLL(None).syscall(425, 1, ctypes.create_string_buffer(120)) >= 0"),
        "times": python(f"os.utime('{diary}', (1, 1))"),
        "group": f"chgrp $(id -g) {diary}",
        "daemon-limit": f"prlimit -p {daemon} --core=0",
        "daemon-priority": f"renice 1 -p {daemon}",
        "daemon-class": f"chrt -b -p 0 {daemon}",
        "daemon-disk-class": f"ionice -c 2 -p {daemon}",
        "daemon-processors": python(f"os.sched_setaffinity({daemon}, os.sched_getaffinity(0))"),
    }
    assert attempt(pulsard, project, needed | forbidden) == set(needed)
    assert (attributes(diary, library), os.getpriority(os.PRIO_PROCESS, daemon)) == before
    assert (mode_of(pulsard.state), mode_of(pulsard.state / "accounts.db")) == (0o700, 0o600)


def test_an_application_cannot_slow_another_group_of_processes(pulsard, project):
    configure(pulsard, "report_at_once = true")
    serve(pulsard, project)
    pulsard.start(*ON_CPU)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as other:
        commands = {"priority": f"renice 19 -g {other.pid}", "disk": f"ionice -c 3 -P {other.pid}"}
        assert attempt(pulsard, project, commands | {"run": "true"}) == {"run"}


def test_an_application_keeps_extended_attributes_in_its_own_folders(pulsard, project, tmp_path):
    (diary := tmp_path / "diary").touch(0o600)
    try:
        os.setxattr(diary, "user.kept", b"1")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    configure(pulsard, "report_at_once = true")
    serve(pulsard, project)
    pulsard.start(*ON_CPU)
    needed = {
        "set": "touch f && "
        + python("os.setxattr('f', 'user.a', b'x' * 999); os.setxattr('f', 'user.b', b'')"),
        "list": python(f"os.setxattr('f', 'system.posix_acl_access', {LONG_ACCESS_LIST})"),
        "copy": "cp -a f g && " + python("assert os.getxattr('g', 'user.a') == b'x' * 999"),
        "remove": python("os.removexattr('g', 'user.b'); assert 'user.b' not in os.listxattr('g')"),
    }
    forbidden = {
        "set-other": python(f"os.setxattr('{diary}', 'user.a', b'x')"),
        "remove-other": python(f"os.removexattr('{diary}', 'user.kept')"),
        "create-twice": python("os.setxattr('f', 'user.a', b'y', os.XATTR_CREATE)"),
    }
    assert attempt(pulsard, project, needed | forbidden) == set(needed)


# It needs no 32-bit C library. Its status has a bit for each call that failed.
PROGRAM_OF_32_BITS = """
static int fails(int number, const void *a, int b, int c)
{
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
    return number != 0;
}
void _start(void)
{
    enum { EXIT = 1, CHMOD = 15, CHOWN16 = 182, UTIMES = 271 };
    static const int times[] = {3, 0, 5, 250000};
    fails(EXIT, (void *)(fails(CHMOD, "f", 0751, 0) | fails(CHOWN16, "f", 0xffff, 0xffff) << 1 |
                         fails(UTIMES, "f", (int)times, 0) << 2), 0, 0);
}
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for x86")
def test_a_32_bit_program_is_held_to_the_same(pulsard, project, tmp_path):
    (tmp_path / "f").touch(0o600)
    flags = ["-m32", "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector"]
    program = compile_c(PROGRAM_OF_32_BITS, tmp_path / "program", *flags)
    configure(pulsard, f'report_at_once = true\napp_read_paths = "{program}"')
    serve(pulsard, project)
    pulsard.start(*ON_CPU)
    commands = {
        "own": f"touch f && {program} && test $(stat -c %a,%.2Y f) = 751,5.25",
        "be-refused": f"cd {tmp_path}; {program}; test $? = 7",
    }
    assert attempt(pulsard, project, commands) == set(commands)


def test_keys_that_were_left_open_are_named_by_doctor_and_closed_by_a_start(pulsard, project):
    serve(pulsard, project)
    pulsard.run_until_idle(*ON_CPU)
    secrets = [pulsard.state / name for name in ("accounts.db", "mirror.db", "state.db")]
    for path in secrets:
        path.chmod(0o644)
    findings = json.loads(pulsard.command("doctor", "--json", check=False).stdout)
    assert {found["subject"] for found in findings if found["check"] == "modes"} == set(map(str, secrets))
    pulsard.start(*ON_CPU)
    assert {mode_of(path) for path in pulsard.state.glob("*.db*")} == {0o600}
    assert "accounts.db had mode 644, which is now 600 again" in pulsard.log()
