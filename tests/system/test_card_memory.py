"""Whether a project's task starts, and more are fetched, by what the card's memory sensor says."""

import pytest
from applications import SUCCESS, on_machine, serve, spare_self_tests
from cards import DrmMachine
from daemon import wait_for
from loopback import demand
from mocks import Card, Machine

MIB = 1 << 20


def start(pulsard, project, build, offered, total, used, needed):
    """The sizes are in MiB. Returns once the daemon has read the sensor."""
    drm = DrmMachine(pulsard.folder, "amdgpu")
    drm.sense("device/mem_info_vram_total", total * MIB)
    drm.sense("device/mem_info_vram_used", used * MIB)
    card = Card("Red", "AMD", cuda=False, pci=drm.PCI, memory_bytes=offered * MIB)
    machine = spare_self_tests(Machine(build, pulsard.folder, [card], cuda=None))
    machine.env |= drm.env
    on_machine(pulsard, machine)
    serve(pulsard, project, gpu="ATI", plan_class="opencl_ati", extra={"gpu_ram": needed * MIB})
    pulsard.start()
    wait_for(lambda: any(device["sensors"] for device in pulsard.json("devices")["devices"]), "a reading")
    project.add_job("a", "app")
    pulsard.command("project", project.url, "update")
    return drm


@pytest.mark.parametrize(
    "sizes", [(16384, 512, 450, 750), (2048, 2048, 300, 1900)], ids=["an APU", "beside a desktop"]
)
def test_a_task_that_the_card_can_hold_starts(pulsard, project, build, sizes):
    start(pulsard, project, build, *sizes)
    wait_for(lambda: project.reported, "the task to end")
    assert project.outcomes() == {"a_0": SUCCESS}


def test_one_task_at_a_time_is_asked_for_while_another_program_has_the_memory(pulsard, project, build):
    drm = start(pulsard, project, build, offered=8192, total=8192, used=7168, needed=2048)
    wait_for(lambda: any("memory" in (task["waiting"] or "") for task in pulsard.status()["tasks"]))
    asked = len(project.requests)
    pulsard.command("project", project.url, "update")
    wait_for(lambda: len(project.requests) > asked, "a request")
    assert float(project.requests[-1].findtext("coprocs/coproc_ati/available_ram")) == 1024 * MIB
    assert demand(project.requests[-1], "ATI") == [1, 1]
    drm.sense("device/mem_info_vram_used", 0)
    wait_for(lambda: project.reported, "the task to end")
    assert project.outcomes() == {"a_0": SUCCESS}
