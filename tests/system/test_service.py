"""The unit, what the daemon tells systemd, and NVIDIA's device nodes."""

import os
import re
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from daemon import ON_CPU, PATIENCE_S

PACKAGING = Path(__file__).resolve().parents[2] / "packaging"


@pytest.fixture
def unit_file(build, tmp_path):
    text = (PACKAGING / "pulsard.service.in").read_text()
    path = tmp_path / "pulsard.service"
    path.write_text(text.replace("@bindir@", str(build)).replace("@moduledir@", str(PACKAGING)))
    return path


def analyze(*words):
    return subprocess.run(["systemd-analyze", *words], capture_output=True, text=True, check=False)


def test_the_unit_is_valid_and_hardened(unit_file):
    verdict = analyze("verify", "--man=no", unit_file)
    assert (verdict.returncode, verdict.stdout + verdict.stderr) == (0, "")
    review = analyze("security", "--offline=true", unit_file).stdout
    assert float(re.search(r"exposure level for pulsard.service: ([\d.]+)", review)[1]) <= 2.8


def test_the_unit_leaves_room_for_late_drivers_and_for_landlock(unit_file):
    text = unit_file.read_text()
    keys = set(re.findall(r"^(\w+)=", text, re.M))
    harmful = {"DeviceAllow", "DevicePolicy", "PrivateDevices", "ProtectClock", "MemoryDenyWriteExecute"}
    assert not keys & (harmful | {"ProcSubset"})
    assert f"ExecStartPre=-+{PACKAGING}/nvidia-nodes" in text
    allowed = " ".join(re.findall(r"^SystemCallFilter=([^~].*)", text, re.M)).split()
    assert {"landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self", "ptrace"} <= set(
        allowed
    )


def calls_in(word):
    if not word.startswith("@"):
        return {word}
    members = re.findall(r"^ +([@\w-]+)$", analyze("syscall-filter", word).stdout, re.M)
    return set().union(*map(calls_in, members))


def test_the_units_filter_lets_the_tracer_and_ordinary_programs_work(unit_file):
    allowed = set()
    for refused, words in re.findall(r"^SystemCallFilter=(~?)(.*)", unit_file.read_text(), re.M):
        calls = set().union(*map(calls_in, words.split()))
        allowed = allowed - calls if refused else allowed | calls
    assert {"ptrace", "seccomp", "setresuid", "fchown", "setfsuid", "personality"} <= allowed
    assert {"mincore", "modify_ldt", "pkey_mprotect", "adjtimex", "clock_adjtime"} <= allowed
    assert not {"mount", "bpf", "capset", "clock_settime"} & allowed
    # systemd enforces these with further filters.
    assert not re.search(r"^(RestrictSUIDSGID|LockPersonality)=", unit_file.read_text(), re.M)


def test_the_watchdog_is_fed_and_the_log_suits_the_journal(pulsard):
    name = f"pulsard-watchdog-{os.getpid()}"
    pulsard.env |= {"NOTIFY_SOCKET": "@" + name, "WATCHDOG_USEC": "300000", "JOURNAL_STREAM": "1:1"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + name)
        manager.settimeout(PATIENCE_S)
        pulsard.start(*ON_CPU)
        heard = []
        while (
            heard.count(b"WATCHDOG=1") < 3 or b"STATUS=0 running, 0 waiting; 1 device available" not in heard
        ):
            heard.append(manager.recv(4096))
            assert len(heard) < 10 * PATIENCE_S
    assert pulsard.log().startswith("<6>")


def fake_driver(root, minors, modify=1):
    driver = root / "proc/driver/nvidia"
    for minor in minors:
        (driver / f"gpus/0000:{minor:02x}:00.0").mkdir(parents=True, exist_ok=True)
        (driver / f"gpus/0000:{minor:02x}:00.0/information").write_text(
            f"Model: X\nDevice Minor: \t {minor}\n"
        )
    parameters = f"ModifyDeviceFiles: {modify}\nDeviceFileUID: 0\nDeviceFileGID: 44\nDeviceFileMode: 432\n"
    (driver / "params").write_text(parameters)
    (root / "proc/devices").write_text("Character devices:\n195 nvidia\n511 nvidia-uvm\n")


def make_nodes(root):
    subprocess.run([PACKAGING / "nvidia-nodes", root], check=True, umask=0o077)
    return {node.name: (os.major(d := node.stat().st_rdev), os.minor(d)) for node in (root / "dev").iterdir()}


def test_missing_nodes_are_made_as_the_driver_asks(tmp_path):
    (tmp_path / "dev").mkdir()
    try:
        os.mknod(tmp_path / "trial", stat.S_IFCHR, os.makedev(195, 0))
    except PermissionError:
        pytest.skip("making device nodes is not permitted here")
    assert make_nodes(tmp_path) == {}
    fake_driver(tmp_path, [0], modify=0)
    assert make_nodes(tmp_path) == {}
    fake_driver(tmp_path, [0])
    first = {
        "nvidiactl": (195, 255),
        "nvidia-uvm": (511, 0),
        "nvidia-uvm-tools": (511, 1),
        "nvidia0": (195, 0),
    }
    assert make_nodes(tmp_path) == first
    (tmp_path / "dev/nvidia0").chmod(0o600)
    fake_driver(tmp_path, [0, 12])
    assert make_nodes(tmp_path) == first | {"nvidia12": (195, 12)}
    late = (tmp_path / "dev/nvidia12").stat()
    assert (late.st_mode, late.st_gid) == (stat.S_IFCHR | 0o660, 44)
    assert stat.S_IMODE((tmp_path / "dev/nvidia0").stat().st_mode) == 0o600
