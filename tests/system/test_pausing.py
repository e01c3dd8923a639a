"""`pause`, `drain` and `resume`, and pausing for the sake of the machine's user."""

import os
import struct
import time

from cards import NvidiaMachine
from daemon import wait_for
from logind import Logind


def test_one_card_or_all_stay_paused_over_a_restart(host):
    host.env["CARD_COUNT"] = "2"
    host.submit("a", 6)
    host.start().expect("a", "a")
    assert "(GPU-1, 0000:01:00.0)" in host.command("devices").stdout
    assert "Scripted card (0000:01:00.0)" in host.command("status").stdout
    host.command("pause", "--gpu", "0000:01:00.0", "--wait")
    assert host.mix() == ["a", ""]
    assert "paused by the user" in host.reasons()[1]
    host.kill()
    host.start().expect("a", "")
    host.command("pause", "--wait")
    wait_for(lambda: not host.workers(), "the cards to be freed")
    host.command("resume", "--gpu", "GPU-1")
    host.expect("", "a")
    host.command("resume")
    host.expect("a", "a")
    assert host.status()["orders"] == []


def test_a_pause_for_a_time_ends_by_itself_and_leaves_a_cards_own(host):
    host.env["CARD_COUNT"] = "2"
    host.submit("a", 4)
    host.command("pause", "--gpu", "GPU-1")
    host.command("pause", "--for", "1h30m")
    assert 5000 < host.status()["orders"][1]["until"] - time.time() <= 5400
    assert "All cards: paused by the user until 2" in host.command("status").stdout
    end = time.time() + 1.5
    host.command("pause", "--for", "1.5s")
    host.start().expect("a", "")
    assert host.running()[0]["started"] > end


def test_a_drain_lets_tasks_end_and_starts_no_more(host):
    host.submit("a", 6)
    host.start("--tasks-per-gpu", "2").expect("aa")
    host.command("drain")
    host.finish(host.running()[0])
    assert host.mix() == ["a"]
    assert "draining" in host.command("status").stdout
    host.finish(host.running()[0])
    host.command("drain", "--wait")
    wait_for(lambda: "drained by the user" in host.reasons()[0], "the reason")
    assert host.status()["counts"]["ready"] == 4
    host.command("resume")
    host.expect("aa")


def test_bad_orders_are_refused(host):
    assert "no card" in host.refusal("pause", "--gpu", "GPU-5")
    assert "up to a year" in host.refusal("drain", "--for", "400d")
    assert "forced" in host.refusal("resume", "--for", "1h")
    for span in "soon", "0", "-5m", "1h30", "1e3":
        assert "not a time" in host.refusal("pause", f"--for={span}")
    assert host.status()["orders"] == []


def test_activity_pauses_work_and_without_a_source_it_is_unknown(host):
    def expect(user, mix, note=""):
        def is_told():
            told = host.status()["conditions"]
            return told["user"] == user and note in (told["user_note"] or "")

        wait_for(is_told, f"the user to be {user}")
        host.expect(mix)

    host.configure("pause_when_active = true\n")
    host.submit("a", 2)
    host.start()
    expect("unknown", "a", "does not answer")
    assert "User: unknown" in host.command("status").stdout
    with Logind(host.folder) as logind:
        expect("unknown", "a", "does not tell")
        logind.session |= {"IdleHint": True, "IdleSinceHint": 1}
        expect("idle", "a")
        logind.session |= {"IdleHint": False, "IdleSinceHint": int(1e6 * (time.time() - 3600))}
        wait_for(lambda: host.reasons() == ["paused while the user is active"], "the pause", timeout=5)
        expect("active", "")
        logind.session |= {"Type": "tty"}
        expect("idle", "a")
        logind.session |= {"IdleSinceHint": int(1e6 * time.time())}
        expect("active", "")
    expect("unknown", "a")


def test_a_desktop_that_never_tells_is_not_busy_for_ever_and_idle_detect_knows_better(host):
    def detect(updated_ago, input_ago, user):
        shared.with_suffix(".new").write_bytes(struct.pack("qq", now - updated_ago, now - input_ago))
        shared.with_suffix(".new").rename(shared)
        expect(user)

    def expect(user):
        wait_for(lambda: host.status()["conditions"]["user"] == user, f"the user to be {user}")

    now, shared = int(time.time()), host.folder / "dev/shm/idle_detect_shmem"
    shared.parent.mkdir(parents=True)
    host.configure("pause_when_active = true\n")
    with Logind(host.folder) as logind:
        logind.session |= {"Desktop": "GNOME", "Timestamp": (now - 3 * 3600) * 10**6}
        host.start()
        expect("active")
        detect(0, 200, "idle")
        detect(0, 10, "active")
        logind.session |= {"Timestamp": (now - 5 * 3600) * 10**6}
        detect(70, 70, "unknown")


def test_a_battery_pauses_work_unless_it_is_forced(host):
    def supply(name, **attributes):
        folder = host.folder / "sys/class/power_supply" / name
        folder.mkdir(parents=True, exist_ok=True)
        for attribute, text in attributes.items():
            (folder / attribute).write_text(f"{text}\n")

    supply("mouse", type="Battery", scope="Device", status="Discharging")
    host.configure("pause_on_battery = true\n")
    host.submit("a", 2)
    host.start().expect("a")
    wait_for(lambda: host.status()["conditions"]["power"] == "mains", "a look")
    supply("AC", type="Mains", online=0)
    supply("BAT0", type="Battery", status="Discharging")
    host.expect("")
    assert host.reasons() == ["paused while on battery"]
    host.command("resume", "--force")
    host.expect("a")
    host.command("resume")
    host.expect("")
    supply("AC", online=1)
    host.expect("a")


def test_work_keeps_to_its_hours(host):
    hour = time.localtime().tm_hour
    host.submit("a", 2)
    host.command("set", "work_hours", f"{(hour + 3) % 24}-{(hour + 5) % 24}")
    host.start()
    wait_for(lambda: "outside work_hours" in "".join(host.reasons()), "the reason")
    assert host.mix() == [""]
    host.command("set", "work_hours", f"{hour}:00-{(hour + 2) % 24}:00")
    host.expect("a")


def test_another_program_gets_its_card_but_a_desktop_does_not(pulsard, build, tmp_path):
    machine = NvidiaMachine(build, tmp_path, count=2, computes=True)
    pulsard.env = machine.env
    pulsard.configure("pause_when_gpu_in_use = true\nquiet_seconds = 1\ngpu_in_use_percent = 30\n")
    machine.use(os.getpid(), 0.8, card=0)
    machine.use(os.getpid(), 0.02, card=1)
    pulsard.start("--backend", "opencl")

    def held():
        devices = pulsard.status()["devices"]
        return {each["id"]: each["idle_reason"] for each in devices if "neighbour" in each["holds"]}

    ((card, reason),) = wait_for(held, "a pause").items()
    assert card == machine.cards[0].uuid
    assert "uses the card" in reason
    machine.use(os.getpid(), None, card=0)
    wait_for(lambda: not held(), "the pause to end")
