"""Which card a project's application gets, on machines of mock cards."""

import signal
import time

import pytest
from applications import (
    SUCCESS,
    on_machine,
    open_gate,
    processes,
    program,
    restart_aged,
    running,
    said,
    serve,
    spare_self_tests,
    wait_for_checkpoint,
    wait_past,
)
from cards import NvidiaMachine
from confinement import compile_c
from daemon import ON_CPU, wait_for
from loopback import File
from mocks import Card, Machine, cuda_build

AMD = "Advanced Micro Devices, Inc."
ON_OPENCL = ("--backend", "opencl")


def amd(name, **more):
    return Card(name, AMD, cuda=False, **more)


def ran_on(pulsard):
    return {row["task"].removesuffix("_0"): row["device_id"] for row in pulsard.report()}


def test_each_of_sixteen_cards_has_its_number_in_each_api(pulsard, project, build, tmp_path):
    cuda_build(build)
    # CUDA does not list the first, and OpenCL not the next two.
    cards = [Card(cuda=number > 0, platforms=() if number in (1, 2) else (0,)) for number in range(16)]
    machine = spare_self_tests(Machine(build, tmp_path, cards))
    on_machine(pulsard, machine)
    serve(
        pulsard, project, gpu="NVIDIA", plan_class="cuda", extra={"avg_ncpus": 0.01, "api_version": "7.4.0"}
    )
    for number in range(15):
        project.add_job(f"t{number}", "app", "--gate 0")
    pulsard.start()
    wait_for(lambda: len(running(pulsard)) == 15)
    open_gate(pulsard, project)
    wait_for(lambda: len(project.reported) == 15)

    placed = ran_on(pulsard)
    assert set(placed.values()) == {card.uuid for card in cards[1:]}
    by_cuda = [card.uuid for card in cards if card.cuda]
    by_opencl = [card.uuid for card in reversed(cards) if card.platforms]  # as the mock lists them
    for job, uuid in placed.items():
        number = by_cuda.index(uuid)
        assert said(project, job, "gpu_device_num") == [str(number)]
        assert said(project, job, "args") == [f"--gate|0|--device|{number}"]
        index = by_opencl.index(uuid) if uuid in by_opencl else -1
        assert said(project, job, "gpu_opencl_dev_index") == [str(index)]


def test_boincs_library_finds_the_assigned_opencl_card(pulsard, project, build, tmp_path):
    cards = [amd("Large", platforms=(1,)), amd("Small", platforms=(1,), memory_bytes=1 << 30)]
    machine = Machine(build, tmp_path, [Card("Green", cuda=False), *cards], cuda=None)
    on_machine(pulsard, machine)
    serve(pulsard, project, "opencl_app", gpu="ATI", plan_class="opencl_ati", extra={"gpu_ram": 2 << 30})
    project.add_job("a", "app")
    (record,) = pulsard.run_until_idle()
    assert project.outcomes() == {"a_0": SUCCESS}, project.log_of("a_0")
    assert said(project, "a", "gpu_opencl_dev_index") == ["1"]
    assert said(project, "a", "device") == [record["device"]] == ["Large"]
    assert said(project, "a", "answer") == ["144"]


@pytest.mark.parametrize("left", ["own", "twin", "other"])
def test_a_started_task_keeps_to_its_model_while_the_host_has_one(pulsard, project, build, tmp_path, left):
    cards = {"other": amd("New", present=False), "twin": amd("Old", present=False), "own": amd("Old")}
    machine = spare_self_tests(Machine(build, tmp_path, list(cards.values()), cuda=None))
    on_machine(pulsard, machine)
    serve(pulsard, project, gpu="ATI", extra={"avg_ncpus": 0.1})
    project.add_job("a", "app", "--steps 4 --gate 2")
    pulsard.start()
    wait_for_checkpoint(pulsard, 0.5)
    pulsard.stop()
    wait_for(lambda: not processes(pulsard))
    open_gate(pulsard, project)

    for name, card in cards.items():
        card.present = name in ("other", left) or left == "own"
    machine.save()
    pulsard.start()
    wait_for(lambda: project.reported)
    assert project.outcomes() == {"a_0": SUCCESS}
    assert ran_on(pulsard) == {"a": cards[left].uuid}
    assert said(project, "a", "start") == ["0", "2"]


def test_the_slower_of_two_cards_gets_more_time(pulsard, project, build, tmp_path):
    fast, slow = amd("Fast", units=64), amd("Slow", units=2)
    machine = spare_self_tests(Machine(build, tmp_path, [fast, slow], cuda=None))
    on_machine(pulsard, machine)
    serve(pulsard, project, gpu="ATI", flops=1e9, extra={"avg_ncpus": 0.1})
    for name in "ab":
        project.add_job(name, "app", "--gate 0", bounds={"rsc_fpops_bound": 200e9})
    pulsard.start()
    wait_past(pulsard, 0, 2)
    restart_aged(pulsard, 300)
    wait_for(lambda: pulsard.report() and [task for task in running(pulsard) if task["elapsed_s"] > 302])
    open_gate(pulsard, project)
    wait_for(lambda: len(pulsard.report()) == 2)
    assert {row["device"]: row["state"] for row in pulsard.report()} == {"Fast": "failed", "Slow": "done"}


def test_gpu_time_of_wrappers_children_on_a_shared_card(pulsard, project, build, tmp_path):
    machine = spare_self_tests(NvidiaMachine(build, tmp_path, computes=True))
    on_machine(pulsard, machine)
    serve(pulsard, project, "wrapper_app", gpu="NVIDIA", gpu_usage=0.25, flops=1e9, extra={"avg_ncpus": 0.1})
    folder = project.folder(pulsard)
    for name in "abcd":
        script = f"echo $$ > {folder}/{name}.pid; until [ -e {folder}/gate ]; do sleep 0.2; done"
        project.add_job(name, "app", f"'{script}'")
    pulsard.start()
    shares = dict(zip("abcd", (0.1, 0.2, 0.3, 0.4), strict=True))
    wait_for(lambda: sum(bool(path.read_text()) for path in folder.glob("*.pid")) == 4)
    for name, share in shares.items():
        machine.use(int((folder / f"{name}.pid").read_text()), share)
    wait_for(lambda: sum(task["gpu_s"] or 0 for task in running(pulsard)) > 6 or project.reported)
    open_gate(pulsard, project)
    wait_for(lambda: len(project.reported) == 4)

    assert list(project.outcomes().values()) == [SUCCESS] * 4
    report = pulsard.report()
    total_s = sum(row["gpu_s"] for row in report)
    assert 4 < total_s <= max(row["elapsed_s"] for row in report)
    for row in report:
        assert row["gpu_method"] == "nvml-samples"
        assert row["gpu_s"] / total_s == pytest.approx(shares[row["task"][0]], abs=0.08)
        assert row["wait_s"] > row["gpu_s"]


def test_a_quiet_application_is_restarted_only_if_it_leaves_its_card_idle(pulsard, project, build, tmp_path):
    machine = spare_self_tests(NvidiaMachine(build, tmp_path, computes=True))
    on_machine(pulsard, machine, "app_stall_seconds = 3")
    serve(pulsard, project, gpu="NVIDIA", gpu_usage=0.5, extra={"avg_ncpus": 0.1})
    for name in ("busy", "hung"):
        project.add_job(name, "app", "--at 1 hang")
    pulsard.start()
    wait_past(pulsard, 0, 2)
    pids = {task["task"]: task["pid"] for task in running(pulsard)}
    for pid in pids.values():
        machine.use(pid, 0.5)
    wait_for(lambda: all(task["gpu_s"] for task in running(pulsard)))
    machine.use(pids["hung_0"], 0)
    wait_for(lambda: pulsard.report() and "busy_0: it" in pulsard.log())
    assert "busy_0: its application has shown no progress" in pulsard.log()
    assert [row["task"] for row in pulsard.report()] == ["hung_0"]

    pulsard.process.send_signal(signal.SIGSTOP)  # as under load, the keeper hears no new GPU time
    time.sleep(8)
    pulsard.process.send_signal(signal.SIGCONT)
    machine.set(nvml="hang")  # its GPU time now stands still, though it is as busy as before
    later_s = running(pulsard)[0]["elapsed_s"] + 8
    wait_for(lambda: all(task["elapsed_s"] > later_s for task in running(pulsard)))
    assert "busy_0: it made no progress" not in pulsard.log()


def test_an_application_on_the_wrong_card_is_reported(pulsard, project, build, tmp_path):
    machine = spare_self_tests(NvidiaMachine(build, tmp_path, count=2, computes=True))
    on_machine(pulsard, machine)
    serve(pulsard, project, gpu="NVIDIA")
    project.add_job("a", "app", "--gate 0")
    pulsard.start()
    (task,) = wait_for(lambda: running(pulsard))
    wrong = int(task["device_id"] == machine.cards[0].uuid)
    machine.use(task["pid"], 1, wrong)
    wait_for(lambda: f"but runs on {machine.cards[wrong].uuid}" in pulsard.log())
    assert running(pulsard)[0]["ran_on"] == machine.cards[wrong].uuid
    assert f"its application used {machine.cards[wrong].uuid}" in pulsard.command("status").stdout


SMALL_HOST = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>
long sysconf(int name) {
    long (*real)(int) = dlsym(RTLD_NEXT, "sysconf");
    return name == _SC_PHYS_PAGES ? 400000000 / getpagesize() : real(name);
}
"""


def test_applications_wait_for_the_hosts_memory_only_if_they_use_it(pulsard, project, tmp_path):
    pulsard.env["LD_PRELOAD"] = str(compile_c(SMALL_HOST, tmp_path / "small.so", "-shared", "-fPIC"))
    serve(pulsard, project)
    project.add_version("modest", [File("modest", program(pulsard))])
    for name in "ab":
        project.add_job(name, "app", "--steps 2 --gate 1 --eat-mb 190")
        project.add_job(f"{name}-modest", "modest", "--steps 2 --gate 1", bounds={"rsc_memory_bound": 1e12})
    pulsard.start(*ON_CPU, "--tasks-per-gpu", "4")
    wait_for(lambda: any("host's memory" in (task["waiting"] or "") for task in pulsard.status()["tasks"]))
    wait_for(lambda: sorted(task["app"] for task in running(pulsard)) == ["app", "modest", "modest"])
    open_gate(pulsard, project)
    wait_for(lambda: len(project.reported) == 4, "the reports")
    assert set(project.outcomes().values()) == {SUCCESS}
