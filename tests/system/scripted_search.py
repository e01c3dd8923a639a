"""Stands in for pulsard-search, to give the daemon a card and faults that the machine lacks.

CUDA_FAULT is how the cuda back end fails; the card exists only if the file CARD_NEEDS does; a task whose
input is named "poison" kills the worker, and one named "huge..." fits only the card that LARGE_CARD adds.
That card is ready once the file of that name exists.
"""

import json
import os
import socket
import sys
import time

TIMES = {"elapsed_s": 1.0, "gpu_s": 1.0, "gpu_method": "scripted"}


def list_devices():
    backends = [{"backend": name, "driver": "1.0", "refusal": None} for name in ("cuda", "opencl")]
    card = {"id": "GPU-0", "name": "Scripted card", "memory_bytes": 1 << 33, "backends": backends}
    present = os.path.exists(os.environ.get("CARD_NEEDS", "/"))
    cards = [card] if present else []
    if "LARGE_CARD" in os.environ:
        cards.append(card | {"id": "GPU-1", "name": "Large card", "memory_bytes": 1 << 35})
    print(json.dumps({"devices": cards, "problems": []}))


def work(fault):
    link = socket.socket(fileno=3)

    def say(kind, **fields):
        link.sendall(json.dumps({"type": kind, **fields}).encode() + b"\n")

    if fault == "refused":
        return say("refused", reason="scripted refused")
    while "GPU-1" in sys.argv and not os.path.exists(os.environ["LARGE_CARD"]):
        time.sleep(0.05)
    say("ready")
    for message in map(json.loads, link.makefile()):
        kind, task = message["type"], message.get("id")
        if kind == "quit":
            break
        if kind == "prepare":
            if os.path.basename(message["args"][1]) == "poison":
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
            say("ended", id=task, outcome="done", fraction=1, times=TIMES)
    return None


if "--list-devices" in sys.argv:
    list_devices()
else:
    work(os.environ.get("CUDA_FAULT") if "cuda" in sys.argv else None)
