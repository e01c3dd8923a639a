"""Stands in for pulsard-search, with CARD_COUNT cards on which one task uses only a quarter of the time.

A task runs until its input file is removed. A card has memory for ROOM tasks. Each `run` message is
appended to the file RUNS.
"""

import json
import os
import time
from pathlib import Path

from scripted import orders, say, serve

TASK_S = 10000


def list_devices():
    cards = [
        {"id": f"GPU-{n}", "pci": f"0000:0{n}:00.0", "name": "Scripted card", "vendor": "NVIDIA"}
        | {"memory_bytes": 8 << 30, "backends": [{"backend": "cuda", "driver": "1.0", "refusal": None}]}
        for n in range(int(os.environ.get("CARD_COUNT", "1")))
    ]
    return cards


class Task:
    def __init__(self, message):
        self.id, self.input, self.checkpoint = message["id"], message["args"][1], Path(message["checkpoint"])
        self.fraction = float(self.checkpoint.read_text() or 0) if self.checkpoint.exists() else 0
        self.running, self.saved_at = False, time.monotonic()
        self.times = {"elapsed_s": 0, "gpu_s": 0, "gpu_method": "scripted"}

    def tell(self, kind, **fields):
        say(kind, id=self.id, fraction=self.fraction, times=self.times, **fields)

    def report(self):
        due = time.monotonic() > self.saved_at + 1
        if due:
            self.saved_at = time.monotonic()
            self.checkpoint.write_text(str(self.fraction))
        self.tell("progress", checkpointed=due)

    def stop(self):
        self.checkpoint.write_text(str(self.fraction))
        self.tell("ended", outcome="stopped")


def advance(tasks, seconds):
    running = [task for task in tasks.values() if task.running]
    for task in running:
        used = seconds / max(4, len(running))
        task.times["elapsed_s"] += seconds
        task.times["gpu_s"] += used
        task.fraction += used / TASK_S
        if os.path.exists(task.input):
            task.report()
        else:
            tasks.pop(task.id).tell("ended", outcome="done")


def obey(tasks, kind, number, message):
    if kind == "prepare" and len(tasks) >= int(os.environ.get("ROOM", "99")):
        say("ended", id=number, outcome="no_memory", error="out of device memory")
    elif kind == "prepare":
        tasks[number] = Task(message)
        say("prepared", id=number, fraction=tasks[number].fraction, work=1)
    elif kind == "run" and number in tasks:
        tasks[number].running = True
        with open(os.environ["RUNS"], "a") as runs:
            print(json.dumps(message), file=runs)
    elif kind == "stop" and number in tasks:
        tasks.pop(number).stop()


def work():
    tasks, then = {}, time.monotonic()
    for kind, number, message in orders(0.1):
        if kind == "tick":
            before, then = then, time.monotonic()
            advance(tasks, then - before)
        obey(tasks, kind, number, message)
    for task in tasks.values():
        task.stop()


serve(list_devices, work)
