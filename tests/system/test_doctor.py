"""`pulsard doctor`, on mock drivers and a made-up /dev, /proc and /sys."""

import grp
import json
import os
import pwd
import shutil
import subprocess

import faults
import pytest
from daemon import ON_CPU
from mocks import Card, Machine, cuda_build

NVIDIA, AMD = "0x10de", "0x1002"
PCI = "0000:01:00.0"
SLOT = f"sys/bus/pci/devices/{PCI}"
NVIDIA_NODES = ("dev/nvidiactl", "dev/nvidia-uvm", "dev/nvidia0")


class Host:
    def __init__(self, build, pulsard):
        self.build, self.pulsard, self.root = build, pulsard, pulsard.folder / "root"

    def install(self, vendor, cards, **more):
        self.machine = Machine(self.build, self.pulsard.folder, cards, **more)
        self.pulsard.env |= self.machine.env | {"PULSARD_SENSOR_ROOT": str(self.root)}
        self.write({f"{SLOT}/vendor": vendor, f"{SLOT}/class": "0x030000"})

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(f"{text}\n")
            (self.root / name).chmod(0o666)

    def touch(self, *names):
        self.write(dict.fromkeys(names, ""))

    def findings(self, *checks):
        """What those checks find amiss, by (check, subject)."""
        result = self.pulsard.command("doctor", "--json", check=False)
        findings = json.loads(result.stdout)
        assert result.returncode == any(finding["level"] == "problem" for finding in findings)
        assert all((finding["level"] == "ok") == (finding["advice"] is None) for finding in findings)
        return {
            (finding["check"], finding["subject"]): f"{finding['message']} {finding['advice']}"
            for finding in findings
            if finding["level"] != "ok" and finding["check"] in checks
        }

    def obstacles(self):
        return self.findings("module", "node", "permission", "library")


@pytest.fixture
def host(build, pulsard):
    return Host(build, pulsard)


def test_a_module_a_node_and_a_library_are_told_apart(build, host):
    cuda_build(build)
    host.install(NVIDIA, [], cuda=None)
    library = ("library", "libcuda.so.1")
    assert host.obstacles().keys() == {("module", "nvidia"), library}
    host.touch("proc/driver/nvidia/version")
    nodes = {("node", "/dev/nvidiactl"), ("node", "/dev/nvidia0")}
    assert host.obstacles().keys() == {*nodes, ("module", "nvidia-uvm"), library}
    host.touch("sys/module/nvidia_uvm/refcnt", "dev/nvidiactl", "dev/nvidia3")
    assert host.obstacles().keys() == {("node", "/dev/nvidia-uvm"), library}
    host.touch("dev/nvidia-uvm")
    assert host.obstacles().keys() == {library}
    assert not host.pulsard.state.exists()


def test_permission_is_judged_for_the_daemons_user(host):
    if os.geteuid() != 0:
        pytest.skip("giving files away needs root")
    host.install(AMD, [], cuda=None)
    host.touch(f"{SLOT}/drm/renderD129/dev")
    assert host.obstacles().keys() == {("node", "/dev/dri/renderD129")}
    host.touch("dev/dri/renderD129")
    assert "OpenCL driver" in host.obstacles()["library", PCI]

    host.pulsard.state.mkdir()
    os.chown(host.pulsard.state, pwd.getpwnam("nobody").pw_uid, 0)
    os.chown(host.root / "dev/dri/renderD129", 0, grp.getgrnam("video").gr_gid)
    (host.root / "dev/dri/renderD129").chmod(0o660)
    ((what, advice),) = host.obstacles().items()
    assert what == ("permission", "/dev/dri/renderD129")
    assert "usermod -aG video nobody" in advice


def test_old_drivers_old_cards_ptx_and_cufft(build, host):
    toolkit = cuda_build(build).toolkit
    cards = [Card("old", capability="3.5"), Card("new", capability="99.0")]
    host.install(NVIDIA, cards, cuda=toolkit, cufft=False)
    host.touch(*NVIDIA_NODES)
    old, new = (f"{card.name} ({card.pci})" for card in cards)
    found = host.findings("driver", "ptx", "library")
    assert found.keys() == {("driver", old), ("ptx", new), ("library", new)}
    assert "3.5" in found["driver", old]
    assert "libcufft" in found["library", new]
    host.machine.cuda = 11040
    host.machine.save()
    assert "Upgrade NVIDIA's driver" in host.findings("driver")["driver", new]
    assert host.machine.contexts() == [], "it opens no card"


def test_clocks_throttling_and_the_link(host):
    host.install(AMD, [Card(cuda=False, pci=PCI)], cuda=None)
    card, checks = "sys/class/drm/card0", ("memory_clock", "throttle", "pcie")
    readings = {
        "device/uevent": f"DRIVER=amdgpu\nPCI_SLOT_NAME={PCI}",
        "device/gpu_busy_percent": 0,
        "device/hwmon/hwmon0/freq2_input": 800_000_000,
        "device/pp_dpm_mclk": "0: 800Mhz *\n1: 1000Mhz",
        "device/current_link_width": 8,
        "device/max_link_width": 16,
    }
    host.write({f"{card}/{name}": text for name, text in readings.items()})
    assert host.findings(*checks) == {}
    readings = {
        "device/gpu_busy_percent": 99,
        "device/current_link_width": 1,
        "gt/gt0/throttle_reason_thermal": 1,
    }
    host.write({f"{card}/{name}": text for name, text in readings.items()})
    found = {check: text for (check, _), text in host.findings(*checks).items()}
    assert "800 MHz, of 1000" in found["memory_clock"]
    assert "thermal" in found["throttle"]
    assert "x1, of x16" in found["pcie"]


@pytest.mark.parametrize("with_daemon", [False, True])
def test_projects_and_the_disk(host, pulsard, project, with_daemon):
    project.attach(pulsard)
    pulsard.command("project", project.url, "suspend")
    if with_daemon:
        pulsard.start(*ON_CPU)
    assert host.findings("project", "state") == {}
    assert bool(host.findings("daemon")) != with_daemon
    project.misbehave("page", *[faults.reply(b"down", status=503)] * 9)
    pulsard.configure("disk_min_free_gb = 1000000\n")
    found = host.findings("project", "disk")
    assert "503" in found["project", project.url]
    assert "full" in found["disk", str(pulsard.state)]
    assert "Landlock" in pulsard.command("doctor", check=False).stdout


def test_no_card_is_no_problem_for_a_daemon_that_was_given_the_processor(host, pulsard):
    host.install(AMD, [])

    def level():
        findings = json.loads(pulsard.command("doctor", "--json", check=False).stdout)
        return next(finding["level"] for finding in findings if finding["subject"] == "GPU")

    assert level() == "problem"
    pulsard.start(*ON_CPU)
    assert level() == "warning"


def test_a_search_program_that_cannot_start_is_named_with_its_own_error(build, host, tmp_path):
    host.pulsard.program = shutil.copy(build / "pulsard", tmp_path)
    search = shutil.copy(build / "pulsard-search", tmp_path)
    subprocess.run(["patchelf", "--add-needed", "libgone.so.7", search], check=True)
    findings = host.findings("program", "card", "library")
    assert findings.keys() == {("program", "pulsard-search")}
    assert "libgone.so.7: cannot open shared object file" in findings["program", "pulsard-search"]
