"""The daemon on hosts whose cards come late, hang, or are many; on mock drivers."""

import time

import pytest
from daemon import wait_for
from mocks import Card, Machine, cuda_build
from samples import make_unit


@pytest.fixture
def capability(build):
    return cuda_build(build).newest_capability


def install(build, pulsard, cards, **more):
    machine = Machine(build, pulsard.folder, cards, **more)
    pulsard.env |= machine.env
    return machine


def submit(pulsard, *names):
    """Padded to 2^20, as the known-answer search is, so that PoCL has no other kernels to compile."""
    unit = make_unit(pulsard.folder, name=names[0], samples=1 << 19, templates=1)
    for name in names[1:]:
        (pulsard.folder / f"{name}.bin4").hardlink_to(unit.series)
    pulsard.command("submit", "-t", unit.bank, "-A", "1e-9", "-P", "2", *(f"{name}.bin4" for name in names))


def gpus(pulsard):
    return [device for device in pulsard.json("devices")["devices"] if not device["is_cpu"]]


def ended(pulsard, count):
    wait_for(lambda: len(pulsard.report()) == count, "the tasks", timeout=600)
    report = pulsard.report()
    assert {record["state"] for record in report} == {"done"}
    return report


def test_twenty_tasks_wait_for_a_card_that_comes_late(build, pulsard, capability):
    machine = install(build, pulsard, [Card(capability=capability, present=False)])
    submit(pulsard, *(f"n{number}" for number in range(20)))
    pulsard.configure("probe_seconds = 0.3\ntasks_per_gpu = 4\n")
    assert gpus(pulsard.start()) == []
    assert pulsard.stop() == 0
    assert gpus(pulsard.start()) == []
    assert pulsard.status()["counts"]["ready"] == 20
    assert "No card has been found yet" in pulsard.command("status").stdout
    machine.cards[0].present = True
    machine.save()
    assert {record["device_id"] for record in ended(pulsard, 20)} == {machine.cards[0].uuid}
    assert len(list(pulsard.folder.glob("*.cand"))) == 20


def test_a_hanging_driver_leaves_the_controls_and_the_other_card(build, pulsard, capability):
    cards = [Card(capability=capability, platforms=()), Card(vendor="AMD", cuda=False)]
    machine = install(build, pulsard, cards)
    machine.faults["cuInit"] = "hang"
    machine.save()
    pulsard.env["PULSARD_PROBE_SECONDS"] = "4"
    pulsard.start()
    assert pulsard.status()["running"]
    submit(pulsard, "a")
    assert [(r["device_id"], r["backend"]) for r in ended(pulsard, 1)] == [(cards[1].uuid, "opencl")]
    assert "did not answer" in pulsard.json("devices")["problems"][0]["reason"]


def test_tasks_land_on_their_own_cards_among_sixteen(build, pulsard, capability):
    """OpenCL lists them in another order than CUDA, and some twice. Only three may work, to save time."""
    cards = [Card(capability=capability, platforms=(0, 1) if n % 3 == 0 else (n % 2,)) for n in range(16)]
    machine = install(build, pulsard, cards)
    chosen = {10: "cuda", 11: "opencl", 12: "opencl"}
    sections = [f'gpu "{cards[n].pci}" {{ backend = {name} }}' for n, name in chosen.items()]
    pulsard.configure("\n".join(["backend = cpu", *sections]))
    submit(pulsard, "a", "b", "c")
    pulsard.start()
    assert [device["id"] for device in gpus(pulsard)] == [card.uuid for card in cards]
    used = {(record["device_id"], record["backend"]) for record in ended(pulsard, 3)}
    assert used <= {(cards[n].uuid, name) for n, name in chosen.items()}
    wait_for(lambda: len(machine.contexts()) >= 3, "the workers")
    assert sorted(machine.contexts()) == list(chosen.items())


def test_compiled_kernels_outlast_a_restart(build, pulsard):
    def entries():
        return {(path.name, path.stat().st_mtime_ns) for path in (pulsard.state / "cache/opencl").iterdir()}

    install(build, pulsard, [Card(cuda=False)], cuda=None)
    submit(pulsard, "a")
    pulsard.start()
    ended(pulsard, 1)
    assert pulsard.stop() == 0
    first = entries()
    submit(pulsard, "b")
    pulsard.start()
    ended(pulsard, 2)
    assert entries() == first != set()


def test_a_slow_start_is_no_tasks_time(build, pulsard, capability):
    machine = install(build, pulsard, [Card(capability=capability, faults={"cuModuleLoadData": "hang"})])
    submit(pulsard, "a")
    pulsard.start()
    wait_for(lambda: (0, "fault") in machine.events(), "the driver to start compiling")
    released = time.monotonic()
    machine.cards[0].faults.clear()
    machine.save()
    (record,) = ended(pulsard, 1)
    assert record["backend"] == "cuda"
    assert record["gpu_s"] <= record["elapsed_s"] <= time.monotonic() - released
    assert (pulsard.state / "cache/cuda").is_dir(), "the driver's own cache is kept with the state"


@pytest.mark.parametrize(("call", "reason"), [("cuModuleLoadData", "not ready"), ("cufftPlan1d", "planned")])
def test_a_start_that_never_ends_costs_the_back_end_but_not_the_task(
    build, pulsard, capability, call, reason
):
    machine = install(build, pulsard, [Card(capability=capability, platforms=())])
    machine.faults[call] = "hang"
    machine.save()
    if call == "cufftPlan1d":
        pulsard.start()
        wait_for(lambda: " is ready" in pulsard.log(), "the worker", timeout=600)
    pulsard.command("set", "startup_seconds", "1")
    unit = make_unit(pulsard.folder, samples=50000)
    pulsard.command("submit", *unit.flags, unit.series)
    if not pulsard.process:
        pulsard.start()
    assert reason in wait_for(lambda: gpus(pulsard)[0]["backends"][0]["refusal"], "the refusal")
    wait_for(lambda: not pulsard.workers(), "the worker to go")
    assert pulsard.status()["counts"]["ready"] == 1
