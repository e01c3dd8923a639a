"""The daemon on the cards of scripted_sharing.py."""

import json

from daemon import Pulsard, wait_for
from scripted import stand_in


class Host(Pulsard):
    def __init__(self, build, folder):
        programs = stand_in(build, folder, "scripted_sharing")
        # Neither the machine's bus nor its batteries may have a say.
        env = {"DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={folder}/bus", "PULSARD_SENSOR_ROOT": str(folder)}
        super().__init__(programs, folder, env | {"RUNS": str(folder / "runs")})

    def submit(self, app, count):
        names = [f"{app}{number}" for number in range(count)]
        for name in ("bank", *names):
            (self.folder / name).touch()
        self.command("submit", "-t", "bank", "--app", app, *names)

    def running(self):
        return [task for task in self.status()["tasks"] if task["state"] == "running"]

    def mix(self):
        """For each card, the names of the applications that it runs, sorted and joined."""
        status = self.status()
        tasks = [task for task in status["tasks"] if task["state"] in ("running", "stopping")]
        return [
            "".join(sorted(task["app"] for task in tasks if task["device_id"] == device["id"]))
            for device in status["devices"]
        ]

    def expect(self, *mix):
        wait_for(lambda: self.mix() == list(mix), f"the mix {mix}", 30)

    def finish(self, task):
        (self.folder / task["task"].rpartition("-")[0]).unlink()
        wait_for(lambda: any(record["id"] == task["id"] for record in self.report()), "the task to end")

    def reasons(self):
        return [device["idle_reason"] or "" for device in self.status()["devices"]]

    def last_run(self, app):
        """The latest `run` message for a task of an application."""
        path = self.folder / "runs"
        runs = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        return ([{}] + [run for run in runs if run["group"] == f"local {app}"])[-1]

    def setting(self, name, **scope):
        """The value and the origin that `config` gives."""
        scope = {"name": name, "gpu": None, "project": None, "app": None} | scope
        (row,) = [row for row in self.json("config")["settings"] if scope.items() <= row.items()]
        return row["value"], row["origin"]

    def refusal(self, *words):
        result = self.command(*words, check=False)
        assert result.returncode != 0
        assert result.stderr.count("\n") == 1
        return result.stderr
