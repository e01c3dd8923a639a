"""Machines with cards that we lack, through the mock drivers of tests/mocks. They compute for real, on PoCL.

machine = Machine(build, tmp_path, [Card(capability="6.1"), Card(cuda=False)])
subprocess.run([...], env=machine.env)
machine.cards[0].faults["cuLaunchKernel"] = "719"   # see tests/mocks/scenario.h
machine.save()                                      # takes effect in running processes too
"""

import ctypes.util
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest

# Faults, for Card.faults or Machine.faults.
CUDA_WRONG_NUMBERS = {"cuLaunchKernel": "wrong"}
OPENCL_WRONG_NUMBERS = {"clEnqueueNDRangeKernel": "wrong"}
CUDA_HANG = {"cuLaunchKernel": "hang"}
CUDA_LOST_CONTEXT = {"cuLaunchKernel": "719"}
OPENCL_LOST_CONTEXT = {"clEnqueueNDRangeKernel": "-5"}
CUDA_NO_MEMORY = {"cuMemAlloc": "2"}
OPENCL_NO_MEMORY = {"clCreateBuffer": "-4"}
CUDA_PTX_TOO_NEW = {"cuModuleLoadData": "222"}

JETSON_ORIN = 87  # it runs no machine code but its own


@dataclass
class Card:
    """Its UUID and PCI address default to ones made from its place in the machine."""

    name: str = "Mock GPU"
    vendor: str = "NVIDIA Corporation"
    capability: str = "7.5"
    memory_bytes: int = 8 << 30
    units: int = 4
    clock_mhz: int = 1500
    uuid: str = ""
    pci: str = ""
    present: bool = True
    cuda: bool = True
    platforms: tuple = (0,)  # the OpenCL platforms that list it
    opencl_version: str = "OpenCL 1.2 mock"
    extensions: str = "cl_khr_device_uuid cl_khr_pci_bus_info"
    faults: dict = field(default_factory=dict)


@dataclass
class CudaBuild:
    toolkit: int  # as 12090
    archs: list  # as 75

    @property
    def newest_capability(self):
        return "{}.{}".format(*divmod(self.archs[-1], 10))

    def has_code_for(self, capability):
        """Machine code runs on later minor versions, and the last architecture's PTX on anything later."""
        number = int(capability.replace(".", ""))
        if number == JETSON_ORIN and number < self.archs[-1]:
            return number in self.archs
        return number >= self.archs[-1] or any(a // 10 == number // 10 and a <= number for a in self.archs)

    def least_driver(self, capability):
        """Machine code needs only the toolkit's major version, and PTX its very release."""
        needs_ptx = int(capability.split(".")[0]) > self.archs[-1] // 10
        return self.toolkit if needs_ptx else self.toolkit // 1000 * 1000


def cuda_build(build):
    """Skips the test if there is no CUDA back end."""
    archs = re.search(r"^#define CUDA_ARCHS (.*)$", (build / "config.h").read_text(), re.M)
    if not archs:
        pytest.skip("built without a CUDA toolkit")
    nvcc = re.search(r"^NVCC = (.*)$", (build / "Makefile").read_text(), re.M)[1]
    release = re.search(r"release (\d+)\.(\d+)", subprocess.check_output([nvcc, "--version"], text=True))
    return CudaBuild(
        1000 * int(release[1]) + 10 * int(release[2]), [int(arch) for arch in archs[1].split(",")]
    )


class Machine:
    """`cuda` is the newest CUDA that the driver supports, as 12040; None is a machine with no NVIDIA driver.

    With `pocl`, the processor is an OpenCL device too. With `cufft` off, only the driver is installed.
    """

    def __init__(self, build, folder, cards, cuda=13090, version="580.65.06", pocl=False, cufft=True):
        self.cards, self.cuda, self.version, self.faults = cards, cuda, version, {}
        self.folder = Path(folder) / "machine"
        self.pocl = Path("/etc/OpenCL/vendors/pocl.icd").read_text().strip()
        mocks, vendors, libraries = build / "tests/mocks", self.folder / "vendors", self.folder / "lib"
        vendors.mkdir(parents=True)
        libraries.mkdir()
        (vendors / "mock.icd").write_text(f"{mocks / 'opencl.so'}\n")
        if pocl:
            (vendors / "pocl.icd").write_text(self.pocl + "\n")
        if cuda:
            (libraries / "libcuda.so.1").symlink_to(mocks / "cuda.so")
        elif ctypes.util.find_library("cuda"):
            (libraries / "libcuda.so.1").touch()  # hides the real one
        for name in ("libcufft.so.11", "libcufft.so.12"):
            if cufft:
                (libraries / name).symlink_to(mocks / "cufft.so")
            else:
                (libraries / name).touch()
        # PoCL takes a minute to compile, so it keeps the cache that the other tests have filled.
        cache_home = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.env = os.environ | {
            "PULSARD_MOCK": str(self.folder / "scenario"),
            "OCL_ICD_VENDORS": str(vendors),
            "OCL_ICD_PLATFORM_SORT": "none",
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(libraries), os.getenv("LD_LIBRARY_PATH")])),
            "XDG_CACHE_HOME": str(build / "tests/cache"),
            "POCL_CACHE_DIR": os.getenv("POCL_CACHE_DIR", str(cache_home / "pocl/kcache")),
        }
        self.save()

    def save(self):
        driver = {
            "cuda": self.cuda or 0,
            "version": self.version,
            "platforms": 1 + max((p for card in self.cards for p in card.platforms), default=0),
            "pocl": self.pocl,
            "log": self.folder / "log",
        }
        groups = {"driver": driver | self.faults}
        for number, card in enumerate(self.cards):
            card.uuid = card.uuid or f"GPU-{0xC0FFEE00 + number:08x}-0123-4567-89ab-0123456789ab"
            card.pci = card.pci or f"0000:{number + 1:02x}:00.0"
            keys = vars(card) | {"cuda": int(card.cuda), "platforms": " ".join(map(str, card.platforms))}
            if card.present:
                groups[f"card {number}"] = {k: v for k, v in keys.items() if k != "faults"} | card.faults
        lines = []
        for group, keys in groups.items():
            lines += [f"[{group}]", *(f"{key}={value}" for key, value in keys.items())]
        (self.folder / "scenario.new").write_text("\n".join(lines) + "\n")
        (self.folder / "scenario.new").replace(self.folder / "scenario")

    def events(self):
        """(card, what) so far: "cuda" or "opencl" for each context, "fault", and (-1, "opencl-loaded")."""
        log = self.folder / "log"
        rows = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        return [(int(card), what) for _, card, what in rows]

    def contexts(self):
        return [event for event in self.events() if event[1] in ("cuda", "opencl")]


class Sleeper:
    """Makes a daemon that has yet to start, and its workers, see the machine sleep for an hour at a time."""

    def __init__(self, build, pulsard):
        self.link, self.hours = pulsard.folder / "slept", 0
        pulsard.env |= {
            "LD_PRELOAD": str(build / "tests/mocks/jumping_clock.so"),
            "CLOCK_SLEEP": str(self.link),
            "ASAN_OPTIONS": os.getenv("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def sleep(self):
        self.hours += 1
        self.link.with_suffix(".new").symlink_to(str(self.hours))
        self.link.with_suffix(".new").replace(self.link)
