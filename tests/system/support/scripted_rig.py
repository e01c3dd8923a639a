"""Stands in for pulsard-search on a rig of RIG_CARDS cards, on which tasks take their time and share evenly.

An input file holds the GPU seconds that its task needs. If they are negative, they go unmeasured.
"""

import os
import time
from pathlib import Path

from scripted import orders, say, serve

TICK_S = 0.2
MODELS = ["Mock GeForce RTX 4070", "Mock Radeon RX 7800 XT", "Mock GeForce GTX 780"]
RESULT = "% User: 0\n\n30.5 60 0.04 1 9.5 12.25 8\n7.25 45 0.01 2 5.5 3.5 1\n%DONE%\n"


def card(number):
    name = os.environ.get("RIG_NAME") or MODELS[number % 3]
    cuda = {"backend": "cuda", "driver": "580.65", "refusal": None}
    opencl = {"backend": "opencl", "driver": "3.0", "refusal": None}
    refused = cuda | {"refusal": "compute capability 3.5, and 5.0 is needed"}
    return {
        "id": f"GPU-{number}",
        "name": name,
        "vendor": "AMD" if number % 3 == 1 else "NVIDIA",
        "memory_bytes": 12 << 30,
        "units": 40,
        "clock_mhz": 1500,
        "backends": [[cuda, opencl], [opencl], [refused, opencl]][number % 3],
    }


class Task:
    def __init__(self, message):
        words = message["args"]
        files = {flag: Path(message["dir"], words[words.index(flag) + 1]) for flag in ("-i", "-o")}
        source, self.output = (follow(path) for path in files.values())
        self.id, self.need = message["id"], float(source.read_text())
        self.running, self.gpu, self.wait, self.elapsed = False, 0.0, 0.0, 0.0

    def advance(self, seconds, sharers):
        self.gpu += 0.95 * seconds / sharers
        self.wait += 0.95 * seconds * (1 - 1 / sharers)
        self.elapsed += seconds

    def figures(self):
        times = {"elapsed_s": self.elapsed, "cpu_s": 0.01 * self.elapsed, "gpu_method": "unavailable"}
        if self.need >= 0:
            times |= {"gpu_s": self.gpu, "wait_s": self.wait, "gpu_error_s": 0.01, "gpu_method": "scripted"}
        return {"id": self.id, "fraction": min(self.gpu / abs(self.need), 1), "times": times}


def follow(path):
    """Through a BOINC soft link."""
    text = path.read_text() if path.exists() else ""
    return path.parent / text.split(">")[1].split("<")[0] if text.startswith("<soft_link>") else path


class Worker:
    def __init__(self):
        self.tasks = {}

    def end(self, task, outcome):
        say("ended", outcome=outcome, **self.tasks.pop(task.id).figures())

    def obey(self, kind, number, message):
        task = self.tasks.get(number)
        if kind == "prepare":
            try:
                self.tasks[number] = Task(message)
                say("prepared", id=number, fraction=0, work=1e9)
            except ValueError as error:
                say("ended", id=number, outcome="failed", error=str(error), exit_code=2)
        elif kind == "run" and task:
            task.running = True
        elif kind == "stop" and task:
            self.end(task, "stopped")

    def advance(self, seconds):
        running = [task for task in self.tasks.values() if task.running]
        for task in running:
            task.advance(seconds, len(running))
            say("progress", checkpointed=True, **task.figures())
            if task.gpu >= abs(task.need):
                task.output.write_text(RESULT)
                say("searched", id=task.id)
                self.end(task, "done")

    def work(self):
        last = time.monotonic()
        for order in orders(TICK_S):
            self.obey(*order)
            if time.monotonic() - last >= TICK_S:
                self.advance(time.monotonic() - last)
                last = time.monotonic()
        for task in list(self.tasks.values()):
            self.end(task, "stopped")


def devices():
    processor = card(1) | {"id": "cpu", "name": "Mock Processor", "vendor": "Mock", "is_cpu": True}
    cards = [card(number) for number in range(int(os.environ["RIG_CARDS"]))]
    return [processor, *cards] if "RIG_CPU" in os.environ else cards


serve(devices, Worker().work)
