"""Stands in for pulsard-search, to give the daemon two cards whose faults a test changes as it goes.

The folder FAULTS has a file for each sick card, named after it, which says how it fails: "dead" at the
self-test, "wrong" numbers there, "full" memory, or only in a task: "lost" or "crash". It may be limited to
one back end, as in "GPU-0.cuda". With the file "old", our search has no code for the cards, and with
"updated" the driver is newer. With "mixed", each card is of its own model.
Each start of a worker and of a task is added to the file "starts".
"""

import os
import sys
from pathlib import Path

from scripted import TIMES, flag, orders, say, serve

FOLDER = Path(os.environ["FAULTS"])


def list_devices():
    refusal = "scripted: too old" if (FOLDER / "old").exists() else None
    driver = "2.0" if (FOLDER / "updated").exists() else "1.0"
    backends = [{"backend": name, "driver": driver, "refusal": refusal} for name in ("cuda", "opencl")]
    card = {"name": "Scripted", "vendor": "NVIDIA", "memory_bytes": 1 << 33, "units": 8, "clock_mhz": 1000}
    cards = [card | {"id": f"GPU-{n}", "backends": backends} for n in range(int(os.environ["CARD_COUNT"]))]
    if (FOLDER / "mixed").exists():
        for n, each in enumerate(cards):
            each |= {"name": f"Model {n}", "backends": [backend | {"index": n} for backend in backends]}
    return cards


def work():
    card, backend = flag("--device-id"), flag("--backend")

    def start(what):
        with open(FOLDER / "starts", "a") as starts:
            starts.write(f"{card} {what}\n")
        return "".join(
            path.read_text() for path in (FOLDER / card, FOLDER / f"{card}.{backend}") if path.exists()
        )

    if "--trace" in sys.argv:
        Path(flag("--trace")).touch()
    fault = start("worker")
    if fault in ("dead", "wrong", "full"):
        return say(
            "refused", reason=f"scripted {fault}", miscomputes=fault == "wrong", no_memory=fault == "full"
        )
    for kind, task, _ in orders():
        if kind == "prepare":
            say("prepared", id=task, fraction=0, work=1)
        elif kind == "stop":
            say("ended", id=task, outcome="stopped")
        elif kind == "run":
            fault = start("task")
            if fault == "crash":
                os._exit(9)
            if fault:
                return say("failed", reason=f"scripted {fault}")
            say("ended", id=task, outcome="done", fraction=1, times=TIMES)
    return None


serve(list_devices, work)
