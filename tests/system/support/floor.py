"""Plays one scenario to the stock client and to pulsard, and compares what server and application saw.

    stock, ours = play(scenario, build, tmp_path)
    assert differences(stock, ours) == {}

A scenario is a function that stocks a `Side`'s projects. Each client gets projects of its own, and runs until
every task has been reported. What was seen is then a table of facts, such as "request/host_info/p_ncpus",
"init_data/a/gpu_type", "slot/a/in", "upload/a_0_copy" and "result/a_0/exit_status".

A scenario may return a function, which is called once its client runs, to act as the volunteer or to wait for
something. It may add facts of its own to `side.facts`. Both clients play at the same time.
"""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from xml.etree import ElementTree

from applications import configure, on_machine, program, spare_self_tests
from daemon import ON_CPU, Pulsard, wait_for
from intended import INTENDED, REVIEWED_RELEASE
from loopback import KEY, File, Project
from mocks import Machine
from stock_client import StockClient

DRIVERS = ("PULSARD_MOCK", "OCL_", "POCL_", "LD_LIBRARY_PATH", "XDG_CACHE_HOME")

# The application says what is in its slot, and where each of its links leads.
WITNESS = (
    "--shell 'cat init_data.xml; for f in $(find . -type f); do"
    " echo slot $f $(head -c 200 $f | grep -a ^.soft_link); done'"
)


@dataclass
class Side:
    """One client's part. `stock` is None on pulsard's side, and `facts` is completed at the end."""

    pulsard: Pulsard
    stack: ExitStack
    stock: StockClient | None = None
    projects: list = field(default_factory=list)
    facts: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)  # added to the client's environment
    flags: tuple = ()  # pulsard's
    has_failures: bool = False  # a scenario in which tasks fail says so

    def project(self, name="Loopback", **version):
        """A project that offers the test application as "app"."""
        project = self.stack.enter_context(Project(name))
        project.delay_s = 0
        project.add_version("app", [File("program", program(self.pulsard))], **version)
        self.projects.append(project)
        return project

    def is_done(self):
        return not any(project.unsent or project.in_progress for project in self.projects)

    def folder(self, project):
        path = self.stock.project_dir(project.url) if self.stock else project.folder(self.pulsard)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def log(self):
        return (self.stock or self.pulsard).log()

    def update(self, project):
        if self.stock:
            self.stock.boinccmd("--project", project.url, "update")
        else:
            self.pulsard.command("project", project.url, "update")

    def start(self):
        if self.stock:
            self.stock.env |= self.env
            self.stock.start()
        else:
            self.pulsard.env |= self.env
            self.pulsard.start(*self.flags)

    def stop(self):
        (self.stock or self.pulsard).stop()


def always(project, text):
    """Adds the text to every reply."""
    project.footer += text


def flatten(element, path):
    """The text of each leaf, with numbers as numbers. Of several with one path, the last counts."""
    if len(element) == 0:
        text = " ".join((element.text or "").split())
        return {path: float(text) if re.fullmatch(r"-?\d+(\.\d*)?(e[-+]?\d+)?", text) else text}
    return {name: value for child in element for name, value in flatten(child, f"{path}/{child.tag}").items()}


def seen_by_application(job, output):
    init_data = re.search(r"<app_init_data>.*</app_init_data>", output, re.DOTALL)[0]
    slot = {f"slot/{job}/{name}": link for name, link in re.findall(r"^slot \./(\S+) ?(.*)$", output, re.M)}
    return flatten(ElementTree.fromstring(init_data), f"init_data/{job}") | slot


def seen_at(project):
    """Of the requests, the last is taken, since by then the client has heard all that the server says."""
    facts = flatten(project.requests[-1], "request")
    facts = {name: value for name, value in facts.items() if not name.startswith("request/result/")}
    for name, result in project.reported.items():
        facts |= flatten(result, f"result/{name}")
    for name, data in project.uploads.items():
        if b"<app_init_data>" in data:
            facts |= seen_by_application(name.removesuffix("_0_out"), data.decode())
        else:
            facts[f"upload/{name}"] = "a log" if name.endswith("_0_out") else data
    own = re.compile(r"(http://)?127\.0\.0\.1[:_]\d+[/_]home/?")
    return {name: own.sub("PROJECT", fact) if isinstance(fact, str) else fact for name, fact in facts.items()}


def hurry(side):
    """After each failed task the stock client keeps away from its project for minutes."""
    if side.stock and side.has_failures:
        for project in side.projects:
            side.update(project)
        time.sleep(0.5)


def perform(side, act):
    side.start()
    if act:
        act()
    wait_for(
        lambda: side.is_done() or hurry(side), f"{'the stock client' if side.stock else 'pulsard'}'s reports"
    )


def play(scenario, build, folder, cards=(), settings="", options="", cuda=None):
    """Returns the stock client's side and pulsard's. Where projects show one fact, the last project counts.

    `settings` are pulsard's, `options` go into cc_config.xml, and `cuda` is as for a Machine.
    """
    with ExitStack() as stack:
        pulsard = stack.enter_context(Pulsard(build, folder / "ours"))
        drivers = {}
        if "report_at_once" not in settings:
            settings = f"report_at_once = true\n{settings}"
        if cards:
            machine = Machine(build, folder, list(cards), cuda=cuda)
            for name, mock in (
                {"libcuda.so": "cuda.so", "libnvidia-ml.so.1": "nvml.so"}.items() if cuda else ()
            ):
                (machine.folder / "lib" / name).symlink_to(build / "tests/mocks" / mock)
            on_machine(pulsard, spare_self_tests(machine), settings)
            drivers = {name: value for name, value in machine.env.items() if name.startswith(DRIVERS)}
        else:
            configure(pulsard, settings)
        stock = stack.enter_context(StockClient(folder / "stock", options, env=drivers, hurried=True))
        theirs, ours = Side(pulsard, stack, stock), Side(pulsard, stack, flags=() if cards else ON_CPU)
        acts = scenario(theirs), scenario(ours)
        for project in theirs.projects:
            stock.attach(project.url, KEY)
        for project in ours.projects:
            project.attach(pulsard, builtin=False)
        with ThreadPoolExecutor() as players:
            list(players.map(perform, (theirs, ours), acts))
        stock.process.kill()  # it takes seconds to stop, and has no application left
        stock.process.wait()
    for side in theirs, ours:
        for project in side.projects:
            side.facts |= seen_at(project)
    return theirs, ours


def differences(stock, ours):
    """The facts that pulsard lacks or has otherwise, and that intended.py does not excuse.

    pulsard may say more. So may a release of the stock client that the list has not been reviewed for.
    """
    release = tuple(stock.facts[f"request/core_client_{part}_version"] for part in ("major", "minor"))
    return {
        name: (value, ours.facts.get(name))
        for name, value in stock.facts.items()
        if ours.facts.get(name, "") != value
        and (name in ours.facts or release == REVIEWED_RELEASE)
        and not any(
            fnmatchcase(name, pattern) for patterns in INTENDED.values() for pattern in patterns.split()
        )
    }
