"""Listing devices, choosing a back end and falling back, on mock drivers."""

import json
import subprocess
import time

import mocks
import pytest
from mocks import Card, Machine, cuda_build
from samples import assert_pulsar_found, assert_same_candidates, make_unit, read_result
from worker import PATIENCE_S, Worker


def list_devices(build, machine, *flags):
    command = [build / "pulsard-search", "--list-devices", *flags]
    return json.loads(subprocess.check_output(command, env=machine.env))


def gpus(listing):
    return [device for device in listing["devices"] if not device["is_cpu"]]


def refusals(device):
    return {entry["backend"]: entry["refusal"] for entry in device["backends"]}


def choice(device):
    return next((name for name, refusal in refusals(device).items() if refusal is None), None)


@pytest.fixture
def usable(build):
    """A capability that this build has machine code for."""
    return cuda_build(build).newest_capability


@pytest.fixture(scope="module")
def unit(build, tmp_path_factory):
    """Padded to 2^20, as the known-answer search is, so that PoCL has no other kernels to compile."""
    folder = tmp_path_factory.mktemp("unit")
    made = make_unit(folder, samples=1 << 19, templates=16, amplitude=0.1)
    made.command = [build / "pulsard-search", "-i", made.series, *made.flags, "-P", "2"]
    subprocess.run([*made.command, "-o", folder / "expected", "--backend", "cpu"], check=True)
    made.expected = read_result(folder / "expected")
    return made


def search(unit, machine, *flags):
    """Runs the search on its own, checks its result, and returns the back end and what it said."""
    output, times = machine.folder / "out", machine.folder / "times"
    command = [*unit.command, "-o", output, "--times", times, *flags]
    done = subprocess.run(command, env=machine.env, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stderr
    assert_same_candidates(unit.expected, read_result(output))
    return json.loads(times.read_text())["backend"], done.stderr


def refused_search(unit, machine, *flags):
    command = [*unit.command, "-o", machine.folder / "out", *flags]
    done = subprocess.run(command, env=machine.env, stderr=subprocess.PIPE, text=True)
    assert done.returncode != 0
    assert not (machine.folder / "out").exists()
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


@pytest.mark.parametrize("driver", [12090, 13000])
def test_each_capability_gets_the_documented_choice(build, tmp_path, driver):
    built = cuda_build(build)
    capabilities = ["2.1", "3.5", "6.1", "7.5", "8.6", "8.7", "12.0", "99.0"]
    machine = Machine(build, tmp_path, [Card(capability=each) for each in capabilities], cuda=driver)
    devices = gpus(list_devices(build, machine))
    assert [device["capability"] for device in devices] == capabilities
    for device in devices:
        capability = device["capability"]
        if not built.has_code_for(capability):
            assert (choice(device), capability in refusals(device)["cuda"]) == ("opencl", True)
        elif driver < built.least_driver(capability):
            assert choice(device) == "opencl"
            assert f"supports CUDA {driver // 1000}.{driver % 1000 // 10}" in refusals(device)["cuda"]
            assert f"for CUDA {built.toolkit // 1000}" in refusals(device)["cuda"]
        else:
            assert choice(device) == "cuda"
    assert [choice(device) for device in devices[:2]] == ["opencl", "opencl"]
    assert devices[-1]["backends"][0]["from_ptx"]


def test_a_card_newer_than_the_build_runs_on_cuda(build, tmp_path, unit):
    cuda_build(build)
    machine = Machine(build, tmp_path, [Card(capability="99.0")])
    assert search(unit, machine)[0] == "cuda"
    assert machine.events() == [(0, "cuda")], "one context, and OpenCL is never loaded"


def test_min_cuda_capability_sends_a_card_to_opencl(build, tmp_path, unit):
    cuda_build(build)
    machine = Machine(build, tmp_path, [Card(capability="50.0")])
    [device] = gpus(list_devices(build, machine, "--min-cuda-capability", "60.0"))
    assert refusals(device) == {
        "cuda": "compute capability 50.0, but min_cuda_capability asks for 60.0",
        "opencl": None,
    }
    backend, said = search(unit, machine, "--min-cuda-capability", "60.0")
    assert backend == "opencl"
    assert refusals(device)["cuda"] in said


def test_with_no_driver_there_is_only_the_processor(build, tmp_path, unit):
    machine = Machine(build, tmp_path, [], cuda=None, pocl=True)
    listing = list_devices(build, machine)
    [device] = listing["devices"]
    assert (device["id"], list(refusals(device))) == ("cpu", ["cpu", "opencl"])
    assert [problem["backend"] for problem in listing["problems"]] == ["cuda"]
    backend, said = search(unit, machine)
    assert backend == "cpu"
    assert "falling back to the processor" in said
    assert "no GPU" in said


def test_each_of_sixteen_cards_counts_once(build, tmp_path, usable):
    cards = [Card(capability=usable, platforms=(0, 1) if n % 3 == 0 else (n % 2,)) for n in range(16)]
    cards[4].extensions, cards[5].extensions = "cl_khr_device_uuid", "cl_khr_pci_bus_info"
    machine = Machine(build, tmp_path, cards)
    devices = gpus(list_devices(build, machine))
    assert [(device["id"], device["pci"]) for device in devices] == [(c.uuid, c.pci) for c in cards]
    assert all(list(refusals(device).items()) == [("cuda", None), ("opencl", None)] for device in devices)


def test_cards_with_no_identity_get_distinct_stable_ids(build, tmp_path):
    cards = [Card(name="Radeon (tm)", cuda=False, extensions="") for _ in range(2)]
    cards.append(Card(cuda=False, extensions="cl_khr_pci_bus_info", opencl_version="OpenCL 1.1 old"))
    machine = Machine(build, tmp_path, cards, cuda=None)
    old, *twins = gpus(list_devices(build, machine))
    assert [twin["id"] for twin in twins] == ["radeon--tm--0", "radeon--tm--1"]
    assert (old["id"], choice(old)) == (cards[2].pci, None)
    assert "1.1" in refusals(old)["opencl"]


@pytest.mark.parametrize(("backend", "number"), [("cuda", 11), ("opencl", 5)])
def test_a_worker_lands_on_its_own_card(build, tmp_path, usable, backend, number):
    cards = [Card(capability=usable) for _ in range(16)]
    cards[5].extensions = "cl_khr_pci_bus_info"  # so its id is a UUID that OpenCL does not know
    machine = Machine(build, tmp_path, cards)
    with Worker(build, backend=backend, device=cards[number].uuid, env=machine.env) as worker:
        worker.expect("ready")
    assert machine.contexts() == [(number, backend)]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("hang", "did not answer"), ("crash", "crashed (Segmentation fault): the mock driver gives up")],
)
def test_a_bad_driver_leaves_the_other_working(build, tmp_path, usable, fault, reason):
    machine = Machine(build, tmp_path, [Card(capability=usable)])
    machine.faults["cuInit"] = fault
    machine.save()
    machine.env["PULSARD_PROBE_SECONDS"] = "4"
    listing = list_devices(build, machine)
    assert [choice(device) for device in gpus(listing)] == ["opencl"]
    assert reason in listing["problems"][0]["reason"]


def test_the_self_test_goes_down_each_list(build, tmp_path, usable):
    faults = [mocks.CUDA_PTX_TOO_NEW, mocks.CUDA_WRONG_NUMBERS | mocks.OPENCL_WRONG_NUMBERS, {}]
    machine = Machine(build, tmp_path, [Card(capability=usable, faults=each) for each in faults])
    devices = gpus(list_devices(build, machine, "--self-test"))
    assert [choice(device) for device in devices] == ["opencl", None, "cuda"]
    assert "driver" in refusals(devices[0])["cuda"]
    assert all("known-answer" in refusal for refusal in refusals(devices[1]).values())


def test_wrong_numbers_get_no_work(build, tmp_path, unit):
    card = Card(cuda=False, faults=mocks.OPENCL_WRONG_NUMBERS)
    machine = Machine(build, tmp_path, [card], cuda=None)
    with Worker(build, backend="opencl", device=card.uuid, env=machine.env) as worker:
        assert "known-answer" in worker.expect("refused")["reason"]
    assert "known-answer" in refused_search(unit, machine, "--backend", "opencl")
    backend, said = search(unit, machine)
    assert backend == "cpu"
    assert "known-answer" in said


def test_falling_back_stays_on_the_chosen_card(build, tmp_path, usable, unit):
    cards = [Card(capability=usable, faults=mocks.CUDA_PTX_TOO_NEW) for _ in range(3)]
    machine = Machine(build, tmp_path, cards)
    assert "-D 3" in refused_search(unit, machine, "-D", "3")
    assert search(unit, machine, "-D", "2")[0] == "opencl"
    assert machine.contexts() == [(2, "cuda"), (2, "opencl")]


def templates_saved(checkpoint):
    return json.loads(checkpoint.read_text().splitlines()[1])["done"] if checkpoint.exists() else 0


def test_a_search_goes_on_from_where_cuda_failed(build, tmp_path, usable, unit):
    machine = Machine(build, tmp_path, [Card(capability=usable)])
    checkpoint, trace = tmp_path / "checkpoint", tmp_path / "trace"
    flags = ["-o", tmp_path / "out", "-c", checkpoint, "--checkpoint-seconds", "0.01", "--trace", trace]
    with subprocess.Popen([*unit.command, *flags], env=machine.env, stderr=subprocess.PIPE, text=True) as run:
        while templates_saved(checkpoint) == 0 and run.poll() is None:
            time.sleep(0.005)
        machine.cards[0].faults = mocks.CUDA_LOST_CONTEXT
        machine.save()
        said = run.communicate(timeout=PATIENCE_S)[1]
    assert run.returncode == 0
    assert "falling back to OpenCL" in said
    assert_same_candidates(unit.expected, read_result(tmp_path / "out"))
    events = json.loads(trace.read_text())["traceEvents"]
    assert min(event["args"]["first"] for event in events if event["name"] == "templates") > 0
    assert {"kernel", "wait", "turn"} <= {event.get("cat") for event in events}


def test_other_lengths_use_cufft_or_else_opencl(build, tmp_path, usable):
    small = make_unit(tmp_path, samples=50000)
    for name, cufft, expected in (("with", True, "cuda"), ("without", False, "opencl")):
        machine = Machine(build, tmp_path / name, [Card(capability=usable)], cufft=cufft)
        output, times = machine.folder / "out", machine.folder / "times"
        command = [build / "pulsard-search", *small.arguments(output), "--times", times]
        subprocess.run(command, env=machine.env, check=True)
        assert json.loads(times.read_text())["backend"] == expected
        assert_pulsar_found(read_result(output))


def test_a_worker_outlives_a_full_card_but_not_a_lost_one(build, tmp_path, usable, unit):
    card = Card(capability=usable)
    machine = Machine(build, tmp_path, [card])
    long_unit = make_unit(tmp_path, samples=1 << 19, templates=2000, amplitude=0.1)
    args = [*long_unit.arguments("out"), "-P", "2"]
    with Worker(build, backend="cuda", device=card.uuid, env=machine.env) as worker:
        worker.expect("ready")
        card.faults = mocks.CUDA_NO_MEMORY
        machine.save()
        worker.prepare("large", tmp_path, [*args, "-P", "4"])
        assert worker.expect("ended", id="large")["outcome"] == "no_memory"

        card.faults = {}
        machine.save()
        worker.prepare("a", tmp_path, args)
        worker.run("a")
        worker.expect("progress", lambda message: message["fraction"] > 0)
        card.present = False
        machine.save()
        stopped = worker.expect("ended", id="a", outcome="stopped")
        assert worker.heard[-2]["type"] == "failed"
        assert worker.process.wait(PATIENCE_S) != 0
    with Worker(build, env=machine.env) as successor:
        successor.prepare("a", tmp_path, args)
        assert successor.expect("prepared")["fraction"] == stopped["fraction"] > 0


def test_a_worker_quits_while_its_card_hangs(build, tmp_path, usable):
    card = Card(capability=usable)
    machine = Machine(build, tmp_path, [card])
    long_unit = make_unit(tmp_path, samples=1 << 19, templates=2000, amplitude=0.1)
    with Worker(build, backend="cuda", device=card.uuid, env=machine.env) as worker:
        worker.prepare("a", tmp_path, [*long_unit.arguments("out"), "-P", "2"])
        worker.run("a")
        worker.expect("progress", lambda message: message["fraction"] > 0)
        card.faults = mocks.CUDA_HANG
        machine.save()
        while (0, "fault") not in machine.events():
            worker.expect("progress")
        worker.send("quit")
        worker.expect("ended", outcome="stopped")
        assert worker.process.wait(PATIENCE_S) == 0
    assert (tmp_path / "a.checkpoint").exists()
