"""The rules of sharing, for projects' own applications on mock cards."""

from collections import Counter

from applications import on_machine, open_gate, program, running, serve
from daemon import wait_for
from loopback import File
from mocks import Card, Machine

GPU = {"gpu": "ATI", "plan_class": "opencl_ati"}


def install(pulsard, build, count, settings):
    cards = [Card("Red", "Advanced Micro Devices, Inc.", cuda=False) for _ in range(count)]
    machine = Machine(build, pulsard.folder, cards, cuda=None)
    machine.faults = {"clBuildProgram": "hang"}  # spares the self-tests of our own search
    machine.save()
    on_machine(pulsard, machine, settings)


def add_jobs(project, app, count):
    for number in range(count):
        project.add_job(f"{app}{number}", app, "--gate 0")


def test_two_tasks_of_three_gib_run_on_eight_and_each_spinner_has_a_core(pulsard, project, build):
    install(pulsard, build, 1, "tasks_per_gpu = 4\napp app { sync = spin }")
    serve(pulsard, project, **GPU, extra={"gpu_ram": 3 << 30, "avg_ncpus": 0.2})
    add_jobs(project, "app", 4)
    pulsard.start()
    wait_for(lambda: len(running(pulsard)) == 2 and pulsard.status()["counts"]["ready"] == 2, "two to run")
    status = pulsard.status()
    assert ["memory" in task["waiting"] for task in status["tasks"] if task["waiting"]] == [True, True]
    assert status["cores"]["reserved"] == 2
    open_gate(pulsard, project)
    wait_for(lambda: len(project.reported) == 4, "all to end")
    assert [record["state"] for record in pulsard.report()] == ["done"] * 4


def test_three_cards_fill_up_with_never_two_of_one_application(pulsard, project, build):
    install(pulsard, build, 3, "app other { max_per_gpu = 1 }")
    terms = GPU | {"gpu_usage": 0.33, "extra": {"avg_ncpus": 0.1}}
    project.add_version("other", [File("other_app", program(pulsard))], **terms)
    serve(pulsard, project, **terms)
    add_jobs(project, "other", 5)
    pulsard.start()
    wait_for(lambda: len(running(pulsard)) == 3 and pulsard.status()["counts"]["ready"] == 2, "one on each")
    add_jobs(project, "app", 9)
    pulsard.command("project", project.url, "update")
    tasks = wait_for(lambda: len(found := running(pulsard)) == 9 and found, "every place to be taken")
    assert set(Counter(task["device_id"] for task in tasks).values()) == {3}
    assert set(Counter(task["device_id"] for task in tasks if task["app"] == "other").values()) == {1}
