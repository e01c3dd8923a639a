"""pulsard-search as a BOINC application, driven through a slot's shared memory as a client does."""

import json
import mmap
import os
import re
import subprocess
import time

import pytest
import samples
from mocks import Card, Machine
from searching import command, read_checkpoint, wait_for, with_failing_card

CONTROL, STATUS, CHANNEL_SIZE = 0, 5120, 1024
ARGUMENTS = ["-i", "in", "-o", "out", "-t", "bank", "-l", "zap", "-c", "state", "-W", "--times", "times"]


class Slot:
    def __init__(self, build, folder):
        self.build, self.project, self.path = build, folder / "project", folder / "slot"
        self.project.mkdir()
        self.path.mkdir()
        self.process = None
        (self.path / "boinc_mmap_file").write_bytes(bytes(8 * CHANNEL_SIZE))
        with open(self.path / "boinc_mmap_file", "r+b") as file:
            self.memory = mmap.mmap(file.fileno(), 0)

    def fill(self, **shape):
        unit = samples.make_unit(self.project, **shape)
        targets = {"in": unit.series.name, "bank": unit.bank.name, "zap": unit.zap.name, "out": "result"}
        for name, target in targets.items():
            (self.path / name).write_text(f"<soft_link>../project/{target}</soft_link>\n")

    def start(self, backend="cpu", extra=""):
        (self.path / "init_data.xml").write_text(
            f"<app_init_data>\n<shm_key>-1</shm_key>\n<client_pid>{os.getpid()}</client_pid>\n"
            "<userid>12</userid>\n<user_name>a volunteer</user_name>\n<hostid>34</hostid>\n"
            "<checkpoint_period>1</checkpoint_period>\n<fraction_done_end>1</fraction_done_end>\n"
            f"<host_info>\n<host_cpid>abc123</host_cpid>\n</host_info>\n{extra}</app_init_data>\n"
        )
        self.process = subprocess.Popen(command(self.build, ARGUMENTS, backend), cwd=self.path)

    def send(self, word):
        message = f"<{word}/>\0".encode()
        self.memory[CONTROL + 1 : CONTROL + 1 + len(message)] = message
        self.memory[CONTROL] = 1
        wait_for(lambda: not self.memory[CONTROL], f"{word} to be read")

    def status(self, field):
        wait_for(lambda: self.memory[STATUS], "a status message")
        text = self.memory[STATUS + 1 : STATUS + CHANNEL_SIZE].split(b"\0")[0].decode()
        self.memory[STATUS] = 0
        found = re.search(f"<{field}>(.*?)<", text)
        return float(found[1]) if found else 0

    def is_idle(self):
        def ticks():
            with open(f"/proc/{self.process.pid}/stat") as file:
                return sum(map(int, file.read().rsplit(")", 1)[1].split()[11:13]))

        before = ticks()
        time.sleep(0.5)
        return ticks() - before <= 1


@pytest.fixture
def slot(build, tmp_path):
    slot = Slot(build, tmp_path)
    yield slot
    if slot.process:
        slot.process.kill()
        slot.process.wait()


def test_finishes_through_soft_links(slot):
    slot.fill()
    slot.start()
    assert slot.process.wait() == 0
    assert (slot.path / "boinc_finish_called").read_text().split()[0] == "0"
    assert (slot.project / "result").read_text().startswith("% User: 12 (a volunteer)\n% Host: 34 (abc123)\n")
    samples.assert_pulsar_found(samples.read_result(slot.project / "result"))


def test_another_program_s_checkpoint_costs_only_a_restart(slot):
    slot.fill()
    (slot.path / "state").write_bytes(b"\x2a\0\0\0../project/sample.bin4".ljust(24_000, b"\1"))
    slot.start()
    assert slot.process.wait() == 0
    samples.assert_pulsar_found(samples.read_result(slot.project / "result"))


def test_reports_checkpoints_suspends_and_quits(slot):
    slot.fill(templates=100_000)
    slot.start()
    assert wait_for(lambda: slot.status("fraction_done"), "progress") < 1
    wait_for(lambda: slot.status("checkpoint_cpu_time"), "a checkpoint")
    assert read_checkpoint(slot.path / "state")["done"] > 0

    slot.send("suspend")
    wait_for(slot.is_idle, "the search to rest")
    suspended_at = read_checkpoint(slot.path / "state")["done"]
    slot.send("resume")
    wait_for(lambda: read_checkpoint(slot.path / "state")["done"] > suspended_at + 100, "more progress")

    slot.send("quit")
    assert slot.process.wait() == 0
    assert not (slot.path / "boinc_finish_called").exists() and not (slot.project / "result").exists()
    assert json.loads((slot.path / "times").read_text())["state"] == "aborted"

    resumed = f"resuming after {read_checkpoint(slot.path / 'state')['done']} of"
    slot.start()
    wait_for(lambda: resumed in (slot.path / "stderr.txt").read_text(), "the search to resume")
    slot.process.terminate()
    assert slot.process.wait() == 0
    assert not (slot.path / "boinc_finish_called").exists()


def test_bad_input_fails_the_task(slot):
    slot.fill()
    (slot.project / "sample.bin4").write_bytes(b"short")
    slot.start()
    assert slot.process.wait() == 3
    assert "sample.bin4: cut short" in (slot.path / "stderr.txt").read_text()


def test_a_missing_gpu_puts_the_task_off(slot):
    slot.fill()
    slot.start(None, "<gpu_type>NVIDIA</gpu_type>\n<gpu_device_num>99</gpu_device_num>\n")
    assert slot.process.wait() == 0
    seconds, reason = (slot.path / "boinc_temporary_exit").read_text().splitlines()
    assert seconds == "900" and "99: there is no such GPU" in reason
    assert not (slot.path / "boinc_finish_called").exists()


def test_a_full_card_puts_the_task_off(slot, tmp_path, monkeypatch):
    monkeypatch.setenv("FAILING_BACKEND_FULL", "1")
    slot.build = with_failing_card(slot.build, tmp_path)
    slot.fill()
    slot.start(None, "<gpu_type>ATI</gpu_type>\n<gpu_device_num>0</gpu_device_num>\n")
    assert slot.process.wait() == 0
    delay, reason = (slot.path / "boinc_temporary_exit").read_text().splitlines()
    assert delay == "900" and "the card is full" in reason


def test_falls_back_within_the_slot(slot, tmp_path):
    slot.build = with_failing_card(slot.build, tmp_path)
    slot.fill(templates=400)
    slot.start(None)
    assert slot.process.wait() == 0
    assert "resuming after" in (slot.path / "stderr.txt").read_text()
    assert json.loads((slot.path / "times").read_text())["backend"] == "cpu"
    samples.assert_pulsar_found(samples.read_result(slot.project / "result"))


@pytest.mark.parametrize(("number", "index", "card"), [(0, 0, 2), (0, 1, 1), (1, -1, 1), (2, 2, None)])
def test_the_clients_card_is_counted_among_its_vendors(
    slot, build, tmp_path, monkeypatch, number, index, card
):
    amd = [Card(vendor="Advanced Micro Devices, Inc.", cuda=False, platforms=(1,)) for _ in range(2)]
    machine = Machine(
        build, tmp_path, [Card(cuda=False), *amd], cuda=None
    )  # a platform lists them last first
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    slot.fill()
    chosen = (
        f"<gpu_device_num>{number}</gpu_device_num>\n<gpu_opencl_dev_index>{index}</gpu_opencl_dev_index>\n"
    )
    slot.start(None, f"<gpu_type>ATI</gpu_type>\n{chosen}")
    wait_for(lambda: machine.contexts() or slot.process.poll() is not None, "a card to be opened")
    assert machine.contexts()[:1] == ([] if card is None else [(card, "opencl")])
    assert (slot.path / "boinc_temporary_exit").exists() == (card is None)


def test_the_clients_card_is_found_by_its_place_on_a_platform_that_is_not_used(
    slot, build, tmp_path, monkeypatch
):
    """The client sees only Clover. On rusticl, which the search turns on, another card comes first."""
    radeon = Card("Radeon", "AMD", cuda=False, platforms=(0, 1))
    radeon.faults = {"extensions on 0": "cl_khr_fp64", "opencl_version on 0": "OpenCL 1.1 Mesa"}
    machine = Machine(build, tmp_path, [radeon, Card(vendor="Intel", cuda=False, platforms=(1,))], cuda=None)
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    slot.fill()
    chosen = "<gpu_device_num>0</gpu_device_num>\n<gpu_opencl_dev_index>0</gpu_opencl_dev_index>\n"
    slot.start(None, f"<gpu_type>ATI</gpu_type>\n{chosen}")
    wait_for(lambda: machine.contexts() or slot.process.poll() is not None, "a card to be opened")
    assert machine.contexts()[:1] == [(0, "opencl")]
