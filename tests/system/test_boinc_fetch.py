"""What is asked of a project for which cards, and what deadlines do, with scripted cards."""

import json
import os

import faults
import pytest
from daemon import Pulsard, wait_for
from loopback import APP, KEY, File, Project, demand, tags
from scripted import stand_in

HOUR = 3600
BUFFER_S = 4 * HOUR
NVIDIA_FLOPS = 28 * 1.7e9 * 256


def card(number, vendor="NVIDIA", **changes):
    opencl = {"backend": "opencl", "driver": "550.154.1", "api_version": 3000, "refusal": None}
    opencl |= {"version": "OpenCL 3.0 Vendor (3602.0)", "double_precision": True}
    cuda = {"backend": "cuda", "driver": "550.154.1", "api_version": 12040, "refusal": None}
    listing = {"id": f"GPU-{number}", "name": f"{vendor} model", "vendor": vendor, "memory_bytes": 80 << 30}
    listing |= {"units": 28, "clock_mhz": 1700, "backends": [opencl]}
    if vendor == "NVIDIA":
        listing |= {"capability": "8.6", "backends": [cuda, opencl]}
    return listing | changes


def install(pulsard, *cards):
    (pulsard.folder / "cards.new").write_text(json.dumps(cards))
    (pulsard.folder / "cards.new").replace(pulsard.env["CARDS"])


@pytest.fixture
def rig(build, tmp_path):
    programs = stand_in(build, tmp_path, "scripted_cards")
    with Pulsard(programs, tmp_path, {"CARDS": str(tmp_path / "cards.json")}) as pulsard:
        install(pulsard, card(0))
        yield pulsard


def add(project, name, seconds=HOUR, app=APP, **more):
    """A task that the server expects to take `seconds` on an NVIDIA card; see scripted_cards.py for names."""
    inputs = [File(f"{name}.bin4", b"series", "in.bin4"), File("bank", b"bank")]
    project.add_job(name, app, "-i in.bin4 -o out -t bank", inputs, fpops=seconds * NVIDIA_FLOPS / 20, **more)


def standing(pulsard, project):
    return next(each for each in pulsard.status()["projects"] if each["url"] == project.url)


def running(pulsard):
    return {task["task"] for task in pulsard.status()["tasks"] if task["state"] == "running"}


def start_with(pulsard, project, first, *later, **more):
    """Whichever task is downloaded first starts first, so the later ones are held back until one runs."""
    add(project, first, **more)
    project.attach(pulsard)
    pulsard.start()
    wait_for(lambda: running(pulsard) == {f"{first}_0"}, "the first task")
    for name in later:
        add(project, name, **more)
    pulsard.command("project", project.url, "update")
    wait_for(lambda: len(pulsard.status()["tasks"]) == 1 + len(later), "the later tasks")


def wait_for_reason(pulsard, project, words):
    wait_for(lambda: words in standing(pulsard, project)["fetch"].get("NVIDIA", ""), words)


def test_each_vendors_cards_are_described_by_the_best(rig, project):
    lesser = card(0, name="Lesser", capability="6.1")
    install(rig, lesser, card(1), card(2, "Advanced Micro Devices, Inc."), card(3, "Intel(R) Corporation"))
    project.attach(rig, builtin=False)
    rig.run_until_idle()
    (request,) = project.requests
    assert request.findtext("platform_name").endswith("-linux-gnu")
    cuda = {child.tag: child.text for child in request.find("coprocs/coproc_cuda")}
    expected = {"count": "2", "name": "NVIDIA model", "major": "8", "minor": "6", "cudaVersion": "12040"}
    expected |= {"drvVersion": "55099", "clockRate": "1700000", "totalGlobalMem": f"{80 << 30:f}"}
    assert cuda.items() >= (expected | {"peak_flops": f"{NVIDIA_FLOPS:f}"}).items()
    for element in "coproc_ati", "coproc_intel_gpu":
        opencl = request.find(f"coprocs/{element}/coproc_opencl")
        assert opencl.findtext("opencl_device_version") == "OpenCL 3.0 Vendor (3602.0)"
        assert int(opencl.findtext("global_mem_size")) == 80 << 30
        assert int(opencl.findtext("double_fp_config")) > 0
    asked = [demand(request, gpu) for gpu in ("NVIDIA", "ATI", "intel_gpu", None)]
    assert asked == [[2 * BUFFER_S, 2], [BUFFER_S, 1], [BUFFER_S, 1], [0, 0]]


def test_the_drivers_release_is_told_though_cuda_does_not_know_it(rig, project):
    nameless = [{"backend": "cuda", "driver": "CUDA 12.4"}, {"backend": "opencl", "driver": "550.54.14"}]
    install(rig, card(0, backends=nameless))
    project.attach(rig, builtin=False)
    rig.run_until_idle()
    assert project.requests[0].findtext("coprocs/coproc_cuda/drvVersion") == "55054"


@pytest.mark.parametrize("clock_mhz", [0, 2_000_000_000])
def test_a_nonsense_clock_gets_a_warning_and_a_sane_figure(rig, project, clock_mhz):
    install(rig, card(0, "AMD", clock_mhz=clock_mhz))
    add(project, "done-100")
    project.attach(rig)
    rig.run_until_idle()
    assert float(project.requests[0].findtext("coprocs/coproc_ati/peak_flops")) == 1e11
    assert rig.log().count("which cannot be") == 1
    assert project.outcomes() == {"done-100_0": (5, 0)}


def test_a_project_on_one_card_of_five_fetches_one_buffer(rig, project):
    install(rig, *map(card, range(5)))
    rig.configure(f'project "{project.url}" {{ use_gpus = "GPU-3" }}')
    for number in range(30):
        add(project, f"t{number}", 0.9 * HOUR)
    project.attach(rig)
    rig.start()
    wait_for_reason(rig, project, "buffer is full")
    wait_for(lambda: running(rig), "a task to run")
    assert demand(project.requests[0], "NVIDIA") == [BUFFER_S, 1]
    assert len(project.in_progress) == 5
    reasons = {device["id"]: device["idle_reason"] for device in rig.status()["devices"]}
    assert reasons.pop("GPU-3") is None
    assert all(reasons.values())


def test_a_cap_of_one_fetches_one_buffer(rig, project):
    install(rig, card(0), card(1))
    rig.configure(f'tasks_per_gpu = 4\napp "{APP}" {{ max_concurrent = 1 }}')
    for number in range(30):
        add(project, f"t{number}", 0.9 * HOUR)
    project.attach(rig)
    rig.start()
    wait_for_reason(rig, project, "max_concurrent")
    assert len(project.in_progress) == 5


def test_a_card_that_is_gone_asks_for_nothing_and_overdue_work_goes_back(rig, project):
    start_with(rig, project, "started", "waiting", seconds=600, deadline_s=HOUR)
    rig.stop()

    install(rig, card(0, backends=[{"backend": "cuda", "driver": "1", "refusal": "it is broken"}]))
    project.clock_ahead_s = 2 * HOUR
    rig.start()
    wait_for_reason(rig, project, "unusable")
    rig.command("project", project.url, "update")
    assert wait_for(project.outcomes, "a report") == {"waiting_0": (6, 200)}
    assert demand(project.requests[-1], "NVIDIA") == [0, 0]
    rig.stop()

    rig.configure("late_tasks = abort")
    rig.start()
    assert wait_for(lambda: project.outcomes().get("started_0"), "the late task") == (6, 194)


def test_deadlines_are_read_on_the_servers_clock(rig, project):
    project.clock_ahead_s = -30 * 24 * HOUR
    add(project, "done-1")
    project.attach(rig)
    rig.run_until_idle()
    assert project.outcomes() == {"done-1_0": (5, 0)}


def set_clock(rig, build):
    """Returns the link that moves the daemon's clock by so many days."""
    jump = rig.folder / "jump"
    rig.env |= {"LD_PRELOAD": str(build / "tests/mocks/jumping_clock.so"), "CLOCK_JUMP": str(jump)}
    rig.env["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return jump


@pytest.mark.parametrize("days", [400, -400])
def test_a_clock_that_jumps_costs_no_work(rig, project, build, days):
    jump = set_clock(rig, build)
    start_with(rig, project, "endless", "done-1")
    jump.symlink_to(str(days))
    rig.command("task", "endless_0", "cancel")
    wait_for(lambda: len(project.outcomes()) == 2, "both reports")
    assert project.outcomes() == {"endless_0": (6, 203), "done-1_0": (5, 0)}
    assert round((rig.report()[-1]["ended"] - project.now()) / (24 * HOUR)) == days

    rig.stop()
    jump.unlink()
    project.delay_s = 0  # no stopped daemon can tell that a delay outlasts a jump
    add(project, "done-2")
    rig.run_until_idle()
    assert project.outcomes()["done-2_0"] == (5, 0)


@pytest.mark.parametrize("reachable", [True, False])
def test_a_clock_that_is_ahead_at_the_start_costs_no_work(rig, project, build, reachable):
    rig.configure("late_tasks = abort")
    start_with(rig, project, "endless", "done-1")
    rig.stop()
    set_clock(rig, build).symlink_to("400")
    if not reachable:
        project.misbehave("scheduler", faults.login_page())
    rig.start()
    wait_for(lambda: running(rig) == {"endless_0"} or rig.report(), "the started task")
    rig.command("task", "endless_0", "cancel")
    report = wait_for(lambda: len(report := rig.report()) == 2 and report, "both records")
    assert {row["task"]: row["error"] for row in report} == {
        "endless_0": "cancelled by the user",
        "done-1_0": None,
    }


def test_a_long_task_is_forecast_by_its_own_pace(rig, project):
    rig.command("attach", project.url, "--key", KEY, "--builtin", APP, "--builtin", "long")
    add(project, "done-1800", 100)
    rig.run_until_idle()
    add(project, "half-172800", 96 * HOUR, app="long", deadline_s=14 * 24 * HOUR)
    rig.configure("retry_seconds = 0.2")
    rig.start()
    wait_for(lambda: abs(standing(rig, project)["queued_s"] - 172800) < 1, "the forecast")
    assert standing(rig, project)["at_risk"] == 0


def test_a_task_at_risk_displaces_one_with_time(rig, project):
    add(project, "patient", 600)
    project.attach(rig)
    rig.start()
    wait_for(lambda: running(rig) == {"patient_0"}, "the first task")
    add(project, "urgent", 600, deadline_s=1800)
    rig.command("project", project.url, "update")
    wait_for(lambda: running(rig) == {"urgent_0"}, "the urgent task")
    assert "1 tasks at risk" in rig.command("status").stdout


def test_the_server_may_abort_and_resend(rig, project):
    start_with(rig, project, "a", "b", "c")
    later = int(project.now()) + 30 * 24 * HOUR
    project.extra = "".join(tags(result_abort_if_not_started=tags(name=name)) for name in ("a_0", "b_0"))
    project.extra += tags(result=tags(name="c_0", wu_name="c", report_deadline=later))
    project.extra += tags(result_ack=tags(name="c_0"))  # for what was never reported
    rig.command("project", project.url, "update")
    wait_for(lambda: later in [task["deadline"] for task in rig.status()["tasks"]], "the new deadline")
    assert running(rig) == {"a_0"}
    project.extra = tags(result_abort=tags(name="a_0"))
    rig.command("project", project.url, "no-new-work")
    wait_for(lambda: len(project.outcomes()) == 2, "both reports")
    assert project.outcomes() == {"a_0": (6, 202), "b_0": (6, 202)}
    wait_for(lambda: running(rig) == {"c_0"}, "the last task")


def test_shares_divide_the_work(rig, project):
    # A card that runs empty in the pause after a contact takes a whole buffer from the other project.
    rig.env["TASK_S"] = "0.05"
    rig.configure("retry_seconds = 0.2")
    with Project("Small") as small:
        project.preferences = tags(resource_share=300)
        for each in project, small:
            each.delay_s = 0
            for number in range(100):
                add(each, f"done-1800-{number}", 1800)
            each.attach(rig)
        rig.start()
        first = wait_for(lambda: len(report := rig.report()) >= 80 and report[:80], "80 tasks")
        assert 15 <= sum(row["project"] == "Small" for row in first) <= 25


def test_tasks_and_projects_can_be_suspended(rig, project):
    start_with(rig, project, "a", "b")
    rig.command("task", "a_0", "suspend")
    wait_for(lambda: running(rig) == {"b_0"}, "the second task")
    wait_for_reason(rig, project, "one of its tasks is suspended")
    rig.command("project", "Loopback", "suspend")
    wait_for(lambda: "suspended" in (rig.status()["devices"][0]["idle_reason"] or ""), "the card to idle")
    rig.stop()
    assert rig.run_until_idle() == [], "suspension outlasts a restart"

    rig.command("project", project.url.removeprefix("http://"), "resume")
    rig.command("task", "a_0", "resume")
    rig.command("task", "b_0", "cancel")
    rig.start()
    wait_for(lambda: running(rig) == {"a_0"}, "the first task again")
    rig.command("project", project.url, "detach")
    wait_for(lambda: len(rig.status()["projects"]) == 1, "the project to go")
    assert project.outcomes() == {"a_0": (6, 203), "b_0": (6, 203)}
    wait_for(lambda: not project.folder(rig).exists(), "its folder to go")
    assert rig.stop() == 0
