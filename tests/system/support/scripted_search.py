"""Stands in for pulsard-search, to give the daemon a card and faults that the machine lacks.

CUDA_FAULT is how the cuda back end fails; the card exists only if the file CARD_NEEDS does; a task whose
input is named "poison..." kills the worker, and one named "huge..." fits only the card that LARGE_CARD adds.
Each other task takes TASK_SECONDS, or no time.
That card is ready once the file of that name exists.
"""

import os
import sys
import time

from scripted import TIMES, orders, say, serve


def list_devices():
    backends = [{"backend": name, "driver": "1.0", "refusal": None} for name in ("cuda", "opencl")]
    card = {"id": "GPU-0", "name": "Scripted card", "memory_bytes": 1 << 33, "backends": backends}
    present = os.path.exists(os.environ.get("CARD_NEEDS", "/"))
    cards = [card] if present else []
    if "LARGE_CARD" in os.environ:
        cards.append(card | {"id": "GPU-1", "name": "Large card", "memory_bytes": 1 << 35})
    return cards


def work():
    fault = os.environ.get("CUDA_FAULT") if "cuda" in sys.argv else None
    if fault == "refused":
        return say("refused", reason="scripted refused")
    while "GPU-1" in sys.argv and not os.path.exists(os.environ["LARGE_CARD"]):
        time.sleep(0.05)
    task_s, due = float(os.environ.get("TASK_SECONDS", 0)), {}
    for kind, task, message in orders(task_s / 10):
        if kind == "prepare":
            if os.path.basename(message["args"][1]).startswith("poison"):
                os._exit(9)
            if os.path.basename(message["args"][1]).startswith("huge") and "GPU-1" not in sys.argv:
                say("ended", id=task, outcome="failed", error="too large", exit_code=4, least_bytes=1 << 34)
            else:
                say("prepared", id=task, fraction=0, work=1)
        elif kind == "run" and fault == "failed":
            return say("failed", reason="scripted failed")
        elif kind == "run" and fault == "unsupported":
            say("ended", id=task, outcome="unsupported", error="scripted unsupported")
        elif kind == "run":
            due.setdefault(task, time.monotonic() + task_s)
        elif kind == "stop":
            due.pop(task, None)
            say("ended", id=task, outcome="stopped")
        for finished in [each for each, when in due.items() if when <= time.monotonic()]:
            del due[finished]
            say("ended", id=finished, outcome="done", fraction=1, times=TIMES)
    return None


serve(list_devices, work)
