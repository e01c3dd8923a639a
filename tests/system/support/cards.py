"""Sensors for tests: a mock NVML for the cards of a mocks.Machine, and a made-up /proc and /sys.

A card's NVML readings are keys among its `faults`, as in READINGS. It lacks any that is missing. Others:
counted_w (the rate of an energy counter), mig, lag_s (of the driver's clock), draw (give each sample to one
process, by chance), lacks_calls ("old" or "new", of those with two forms), and nvml (a fault for every call).
"""

import os
import shutil
import threading
import time

from mocks import Card, Machine

READINGS = {
    "temperature": 60,
    "power_mw": 200000,
    "power_limit_mw": 300000,
    "sm_clock": 1500,
    "sm_clock_max": 1800,
    "memory_clock": 6800,
    "memory_clock_max": 7000,
    "throttle": 0,
    "generation": 3,
    "generation_max": 4,
    "width": 8,
    "width_max": 16,
    "memory_used": 1 << 30,
    "utilization": 40,
}


def replace(path, text):
    """A reader never sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    fresh = path.with_name(f"new-{path.name}")
    fresh.write_text(text)
    fresh.replace(path)


class NvidiaMachine(Machine):
    """Unless `computes`, only NVML knows the cards."""

    def __init__(self, build, folder, count=1, computes=False):
        cards = [Card(name=f"Mock {n}", cuda=False, platforms=(0,) if computes else ()) for n in range(count)]
        for number, card in enumerate(cards):
            card.faults = READINGS | {"users": folder / f"users{number}"}
            card.faults["users"].mkdir()
        super().__init__(build, folder, cards, cuda=None)
        (self.folder / "lib/libnvidia-ml.so.1").symlink_to(build / "tests/mocks/nvml.so")

    def set(self, card=0, **keys):
        self.cards[card].faults |= keys
        self.save()

    def use(self, pid, share, card=0):
        """From now on the process gets that share of the card's samples. None takes it off the card."""
        path = self.cards[card].faults["users"] / str(pid)
        if share is None:
            path.unlink()
        else:
            replace(path, str(share))


class DrmMachine:
    """A card of the given kernel driver, whose clients' counters rise in real time inside a `with`."""

    PCI = "0000:03:00.0"
    CYCLES_PER_S = 19_200_000

    def __init__(self, folder, driver):
        self.root, self.driver, self.clients = folder / "root", driver, []
        self.env = {"PULSARD_SENSOR_ROOT": str(self.root)}
        self.card = self.root / "sys/class/drm/card1"
        self.sense("device/uevent", f"DRIVER={driver}\nPCI_CLASS=30000\nPCI_SLOT_NAME={self.PCI}")
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.thread = threading.Thread(target=self.run)
        self.tick()

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.thread.join()

    def sense(self, name, value):
        replace(self.card / name, f"{value}\n")

    def spawn(self, pid, name, parent=1):
        born = round(time.monotonic() * os.sysconf("SC_CLK_TCK"))
        replace(self.root / f"proc/{pid}/stat", f"{pid} ({name}) S {parent} {'0 ' * 17}{born} 0 0\n")
        (self.root / f"proc/{pid}/fd").mkdir()

    def end(self, pid):
        with self.lock:
            self.clients = [client for client in self.clients if client[0] != pid]
            shutil.rmtree(self.root / f"proc/{pid}")

    def open(self, pid, descriptor, client, share):
        with self.lock:
            self.clients.append((pid, descriptor, client, share, time.monotonic()))
        self.tick()
        (self.root / f"proc/{pid}/fd/{descriptor}").symlink_to("/dev/dri/renderD128")

    def counters(self, busy_s, now):
        if self.driver == "xe":
            cycles, total = round(busy_s * self.CYCLES_PER_S), round(now * self.CYCLES_PER_S)
            return f"drm-cycles-rcs:\t0\ndrm-cycles-ccs:\t{cycles}\ndrm-total-cycles-ccs:\t{total}\n"
        return f"drm-engine-{'compute' if self.driver == 'amdgpu' else 'render'}:\t{round(busy_s * 1e9)} ns\n"

    def tick(self):
        with self.lock:
            now = time.monotonic()
            replace(self.root / "proc/uptime", f"{now:.2f} 0\n")
            for pid, descriptor, client, share, since in self.clients:
                head = (
                    f"pos:\t0\ndrm-driver:\t{self.driver}\ndrm-client-id:\t{client}\ndrm-pdev:\t{self.PCI}\n"
                )
                replace(
                    self.root / f"proc/{pid}/fdinfo/{descriptor}",
                    head + self.counters(share * (now - since), now),
                )

    def run(self):
        while not self.closing.wait(0.05):
            self.tick()
