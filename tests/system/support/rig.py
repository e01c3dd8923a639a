"""The real daemon with both ports open, on the cards of scripted_rig.py."""

import json
import urllib.request

from daemon import PATIENCE_S, Pulsard, free_port, wait_for
from loopback import APP, File
from scripted import stand_in

# Each is a file's name too, so none has a slash.
HOSTILE = [
    '<img src=x onerror="window.broken=1">',
    'a&b "c" \\d ]]> <result> =SUM(1,2)',
    "two\nlines \x03\x1b[2J \u202eright",
]
HOSTILE_PROJECT = 'P &lt;b&gt;&amp;&lt;/project&gt;"\\'
HOSTILE_PROJECT_READ = 'P <b>&</project>"\\'
FOREVER = 1e6


class Rig(Pulsard):
    def __init__(self, build, folder, cards=1, env=None):
        programs = stand_in(build, folder, "scripted_rig")
        super().__init__(programs, folder, {"RIG_CARDS": str(cards)} | (env or {}))
        self.http, self.gui_rpc = (f"127.0.0.1:{free_port()}" for _ in range(2))

    def start(self, *flags):
        return super().start("--http", self.http, "--gui-rpc", self.gui_rpc, *flags)

    def submit(self, seconds):
        """A task for each name, which needs so many seconds of a card."""
        (self.folder / "bank").touch()
        for name, need in seconds.items():
            (self.folder / f"{name}.in").write_text(str(need))
        self.command("submit", "-t", "bank", *(f"{name}.in" for name in seconds))

    def open(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(f"http://{self.http}{path}", timeout=PATIENCE_S)

    def text(self, path):
        with self.open(path) as reply:
            return reply.read().decode()

    def api(self, path):
        return json.loads(self.text(f"/api/{path}"))

    def running(self, count):
        """Waits until just so many tasks are running and have made progress, and returns them."""

        def found():
            tasks = [task for task in self.api("status")["tasks"] if task["state"] == "running"]
            return [tasks] if len(tasks) == count and all(task["elapsed_s"] > 0 for task in tasks) else None

        return wait_for(found, f"{count} running tasks")[0]

    def ended(self, count):
        wait_for(lambda: len(self.api("report")["records"]) >= count, f"{count} records")
        return self.api("report")["records"]


def add_job(project, name, seconds):
    """A task of the loopback project that the rig can run."""
    inputs = [File(f"{name}.in", str(seconds).encode(), "in"), File("any.bank", b"0\n", "bank")]
    return project.add_job(name, APP, "-i in -o out -t bank", inputs)
