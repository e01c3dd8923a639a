"""Stands in for pulsard-search, to give the daemon cards that the machine lacks.

The file CARDS holds their listing. A task whose input is called done-N.bin4 ends at once, having had
N seconds of its card; half-N.bin4 gets halfway in N seconds; any other runs until stopped.
With TASK_S, the first kind takes that many real seconds.
"""

import json
import os
import re
import time
from pathlib import Path

from scripted import orders, say, serve


def work():
    tasks = {}

    def run(task):
        script = re.search(r"(done|half)-(\d+)", tasks[task]["args"][1])
        times = script and {"elapsed_s": int(script[2]), "gpu_s": int(script[2]), "gpu_method": "scripted"}
        if script and script[1] == "half":
            say("progress", id=task, fraction=0.5, times=times)
        elif script:
            time.sleep(float(os.environ.get("TASK_S", 0)))
            folder = Path(tasks[task]["dir"])
            (folder / re.search(">(.*)<", (folder / tasks[task]["args"][3]).read_text())[1]).write_text(
                "%DONE%\n"
            )
            say("ended", id=task, outcome="done", fraction=1, times=times)

    for kind, task, message in orders():
        if kind == "prepare":
            tasks[task] = message
            say("prepared", id=task, fraction=0, work=1)
        elif kind == "run" and tasks[task].setdefault("run", message) is message:
            run(task)
        elif kind == "stop":
            say("ended", id=task, outcome="stopped")


serve(lambda: json.loads(Path(os.environ["CARDS"]).read_text()), work)
