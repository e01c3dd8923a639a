"""The cards' readings, each task's energy, and the limits on duty and temperature."""

import os
import time
from pathlib import Path

import pytest
from cards import DrmMachine, NvidiaMachine, replace
from daemon import ON_CPU, wait_for
from samples import make_unit

ON_MOCKS = ("--backend", "opencl")


def sensors(pulsard, card, condition=bool):
    def find():
        found = next((d["sensors"] for d in pulsard.json("devices")["devices"] if d["id"] == card), {})
        return found if found and condition(found) else None

    return wait_for(find, "the readings")


def submit(pulsard, count, templates):
    units = [make_unit(pulsard.folder, name=f"u{n}", templates=templates) for n in range(count)]
    pulsard.command("submit", *units[0].flags, *(unit.series for unit in units))


@pytest.fixture
def machine(build, tmp_path, pulsard):
    machine = NvidiaMachine(build, tmp_path, count=2, computes=True)
    pulsard.env = machine.env
    return machine


def test_readings_reach_their_card_and_nonsense_is_dropped(pulsard, machine):
    machine.set(card=1, temperature=71, throttle=0x44)
    pulsard.start(*ON_MOCKS)
    assert sensors(pulsard, machine.cards[0].uuid)["temperature_c"] == 60
    found = sensors(pulsard, machine.cards[1].uuid)
    wanted = {"temperature_c": 71, "power_w": 200, "clock_mhz": 1500, "memory_clock_max_mhz": 7000}
    wanted |= {"pcie_width": 8, "memory_free_bytes": 7 << 30, "throttle": ["power", "thermal"], "mig": False}
    assert {key: found[key] for key in wanted} == wanted
    machine.set(card=1, temperature=2**32 - 1, power_mw=2900000, sm_clock=0, utilization=250)
    found = sensors(pulsard, machine.cards[1].uuid, lambda found: "temperature_c" not in found)
    assert not {"power_w", "clock_mhz", "utilization"} & set(found) and found["memory_clock_mhz"] == 6800


def test_amd_readings_come_from_sysfs(pulsard, machine, tmp_path):
    amd = DrmMachine(tmp_path, "amdgpu")
    files = {"temp1_input": 55000, "power1_average": 123000000, "freq1_input": 2100000000}
    for name, value in files.items():
        amd.sense(f"device/hwmon/hwmon3/{name}", value)
    amd.sense("device/pp_dpm_sclk", "0: 500Mhz\n1: 2100Mhz *\n2: 2600Mhz")
    amd.sense("device/current_link_speed", "16.0 GT/s PCIe")
    amd.sense("device/max_link_speed", "Unknown")
    machine.cards[0].pci, machine.faults = amd.PCI, {"nvmlInit": 9}
    machine.save()
    pulsard.env = machine.env | amd.env
    pulsard.start(*ON_MOCKS)
    wanted = {
        "temperature_c": 55,
        "power_w": 123,
        "clock_mhz": 2100,
        "clock_max_mhz": 2600,
        "pcie_generation": 4,
    }
    assert sensors(pulsard, machine.cards[0].uuid) == wanted | {"others": []}


def test_heat_and_throttling_are_read_from_old_drivers_and_new(pulsard, machine):
    machine.set(card=0, lacks_calls="old", throttle=4)
    machine.set(card=1, lacks_calls="new", throttle=4)
    pulsard.start(*ON_MOCKS)
    for card in machine.cards:
        found = sensors(pulsard, card.uuid)
        assert (found.get("temperature_c"), found.get("throttle")) == (60, ["power"])


@pytest.mark.parametrize(
    ("driver", "chain", "lanes"),
    [
        ("xe", ["8086:a70d", "8086:e2ff", "8086:e2f0", "8086:e20b"], 4),
        ("amdgpu", ["1022:1483", "1002:1478", "1002:1479", "1002:73ff"], 4),
        ("amdgpu", ["8086:1901", "1022:1470", "1022:1471", "1002:687f"], 4),
        ("amdgpu", ["1022:1483", "1022:57ad", "1022:57a3", "1002:67df"], 1),  # the board's switch
    ],
)
def test_the_link_is_the_slots_and_the_power_limit_the_sustained_one(
    pulsard, machine, tmp_path, driver, chain, lanes
):
    drm = DrmMachine(tmp_path, driver)
    port = drm.root / "sys/devices"
    for ids, width in zip(chain, (16, 4, 8, 1), strict=True):
        port /= ids
        vendor, device = ids.split(":")
        for name, text in {
            "vendor": f"0x{vendor}",
            "device": f"0x{device}",
            "current_link_width": width,
        }.items():
            replace(port / name, f"{text}\n")
    (drm.card / "device/uevent").rename(port / "uevent")
    (drm.card / "device").rmdir()
    (drm.card / "device").symlink_to(port)
    limits = {"power1_max": 190, "power1_cap": 380} if driver == "xe" else {"power1_cap": 190}
    for name, watts in limits.items():
        drm.sense(f"device/hwmon/hwmon3/{name}", watts * 10**6)
    machine.cards[0].pci, machine.faults = drm.PCI, {"nvmlInit": 9}
    machine.save()
    pulsard.env = machine.env | drm.env
    pulsard.start(*ON_MOCKS)
    found = sensors(pulsard, machine.cards[0].uuid)
    assert (found["pcie_width"], found["power_limit_w"]) == (lanes, 190)


def test_a_driver_that_hangs_stops_nothing(pulsard, machine):
    pulsard.start(*ON_MOCKS)
    sensors(pulsard, machine.cards[0].uuid)
    machine.set(nvml="hang")
    wait_for(lambda: not any(device["sensors"] for device in pulsard.status()["devices"]))
    machine.set(nvml="")
    sensors(pulsard, machine.cards[0].uuid)
    assert "the driver does not answer" in pulsard.log() and pulsard.stop() == 0


def test_short_tasks_share_out_the_energy_and_the_time(pulsard, machine):
    machine.cards.pop()
    machine.set(counted_w=150, power_mw=150000, throttle=0x04)
    submit(pulsard, 8, templates=10)
    records = pulsard.run_until_idle(*ON_MOCKS, "--tasks-per-gpu", "4")
    wall_s = max(r["ended"] for r in records) - min(r["started"] for r in records)
    gpu_s = sum(record["gpu_s"] for record in records)
    assert all(r["state"] == "done" and r["energy_j"] > 0 and r["clock_mhz"] == 1500 for r in records)
    assert all((r["clock_max_mhz"], r["throttled"], r["throttle"]) == (1800, 1, ["power"]) for r in records)
    assert all(record["gpu_method"] and record["cpu_s"] > 0 for record in records)
    assert gpu_s <= wall_s and 0.9 * gpu_s <= sum(r["energy_j"] for r in records) / 150 <= 1.05 * wall_s


def test_a_timed_program_hears_that_its_cards_clock_was_held_down(timer, machine):
    machine.set(card=1, sm_clock=1200, throttle=0x04)
    timer.env |= machine.env

    def sampled_run():
        run = timer.run("sh", "-c", 'echo 1 >"$0/$$"; sleep 1.5', machine.cards[1].faults["users"])
        return run if "clock_mhz" in run.record else None

    run = wait_for(sampled_run, "a run that the sampler saw")
    assert (run.record["clock_mhz"], run.record["throttle"]) == (1200, ["power"])
    assert "1200 MHz, held down for 100 % of the time (power)" in run.err


@pytest.mark.parametrize("steps_aside", [False, True])
def test_a_timed_programs_neighbour_is_a_stranger_after_stepping_aside(timer, machine, build, steps_aside):
    timer.env |= machine.env | {"MOCK_CARD": str(timer.folder / "card")}
    app, driver = build / "tests/apps/timed_app", build / "tests/mocks/timed_card.so"
    run = timer.start(app, driver, "kernels", 10**9, 0, "a=1000")
    machine.use(timer.seated(), 0.5)
    neighbour = timer.all_seats()[-1]
    neighbour.pid = os.getpid()

    def beat(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            neighbour.beat = time.monotonic_ns()
            time.sleep(0.02)

    beat(0.5)
    machine.use(neighbour.pid, 0.5)
    (time.sleep if steps_aside else beat)(6)
    run.terminate()
    assert ("without the library" in timer.finish(run).err) == steps_aside, run.err


def test_energy_is_null_without_a_sensor(pulsard):
    submit(pulsard, 1, templates=2)
    assert pulsard.run_until_idle(*ON_CPU)[0]["energy_j"] is None


def test_a_hot_card_rests_alone_until_it_has_cooled(pulsard, machine):
    pulsard.configure("temperature_limit = 80\ntemperature_hysteresis = 10\n")
    submit(pulsard, 2, templates=20000)
    pulsard.start(*ON_MOCKS)
    hot, cool = (card.uuid for card in machine.cards)

    def working():
        return {task["device_id"] for task in pulsard.status()["tasks"] if task["state"] == "running"}

    wait_for(lambda: working() == {hot, cool})
    machine.set(temperature=81)
    wait_for(lambda: working() == {cool})
    assert "reached 81 °C" in pulsard.command("status").stdout
    machine.set(temperature=71)
    sensors(pulsard, hot, lambda found: found.get("temperature_c") == 71)
    machine.set(temperature=0)
    sensors(pulsard, hot, lambda found: "temperature_c" not in found)
    assert working() == {cool}
    machine.set(temperature=70)
    wait_for(lambda: working() == {hot, cool})


def test_a_duty_limit_of_half_gives_half_the_time(pulsard):
    pulsard.configure("duty_limit = 50\n")
    submit(pulsard, 1, templates=20000)
    pulsard.start(*ON_CPU)

    def times(after_s):
        return wait_for(
            lambda: next((t for t in pulsard.status()["tasks"] if t["elapsed_s"] > after_s), None)
        )

    first = times(0.5)
    last = times(first["elapsed_s"] + 4)
    share = (last["gpu_s"] - first["gpu_s"]) / (last["elapsed_s"] - first["elapsed_s"])
    waited = (last["wait_s"] - first["wait_s"]) / (last["elapsed_s"] - first["elapsed_s"])
    assert share <= 0.55 and share + waited >= 0.45  # on a busy machine, others take some of the processor


def test_sensors_let_an_idle_daemon_sleep(pulsard, build, tmp_path):
    pulsard.env = NvidiaMachine(build, tmp_path).env
    pulsard.start().json("devices")

    def wake_ups():
        lines = Path(f"/proc/{pulsard.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("voluntary_ctxt_switches"))

    def is_quiet_for_a_while():
        before = wake_ups()
        time.sleep(3)
        return wake_ups() - before < 3

    wait_for(is_quiet_for_a_while, timeout=20)
