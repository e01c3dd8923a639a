"""The library's CUDA side, and its weights, duty limit and turns, on a mock card that keeps exact time.

A busy machine can only make a program late. So these tests compare amounts of work, and wait for them.
"""

import json
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from daemon import wait_for
from timer import orders_of

FOR_EVER = 10**9


@pytest.fixture
def card(timer, build):
    class Card:
        path = timer.folder / "card"

        def start(self, *kernels, flags=(), shape="kernels", rounds=FOR_EVER, pause_us=0):
            """Returns once it has launched."""
            seated = len(timer.seats())
            app, driver = build / "tests/apps/timed_app", build / "tests/mocks/timed_card.so"
            process = timer.start(app, driver, shape, rounds, pause_us, *kernels, flags=flags)
            process.seat = wait_for(lambda: timer.seats()[seated:], "a launch")[0]
            return process

        def switches(self):
            return struct.unpack_from("q", self.path.read_bytes(), 16)[0]

    timer.env["MOCK_CARD"] = str(Card.path)
    return Card()


def observe(*processes, seconds=1.5, settling=0.3):
    """The GPU time that each has while together they have so much, and how long that takes."""

    def since(before):
        return [process.seat.busy * 1e-9 - start for process, start in zip(processes, before, strict=True)]

    for amount in (settling, seconds):
        before, began = since([0] * len(processes)), time.monotonic()
        wait_for(lambda: sum(since(before)) >= amount, "GPU time")  # noqa: B023
    return since(before), time.monotonic() - began


def order(process, **orders):
    """As a starter does."""
    for name, value in orders.items():
        setattr(orders_of(process.seat.pid), name, value)


@pytest.mark.parametrize("shape", ["kernels", "contexts"])
def test_cuda_kernels_are_timed_and_named(timer, card, shape):
    run = timer.finish(card.start("small=1000", "big\x1b[2J=3000", shape=shape, rounds=100, pause_us=2000))
    record, profile = run.record, run.record["profile"]
    assert (run.returncode, record["backend"], record["gpu_method"]) == (0, "cuda", "probes"), run.out
    assert record["gpu_s"] == pytest.approx(0.4, rel=0.03)
    assert profile["kernels"] == [
        {"name": "big?[2J", "gpu_s": pytest.approx(0.3, rel=0.05), "launches": 100},
        {"name": "small", "gpu_s": pytest.approx(0.1, rel=0.1), "launches": 100},
    ]
    assert 0.15 < profile["gaps_s"] < record["elapsed_s"] - 0.38
    assert profile["launches_per_s"] == pytest.approx(200 / profile["active_s"])
    assert ("big?[2J" in run.err, "\x1b" in run.err, profile["launch_bound"]) == (True, False, False)


@pytest.mark.parametrize("cold_us", [10, 25])
def test_a_slow_first_launch_does_not_make_a_kernel_the_costliest(timer, card, cold_us):
    """On a real card, a first launch loads the kernel's code, or meets a neighbour that is starting."""
    lengths = {"cold": cold_us, "b": 30, "c": 40, "d": 50}
    run = timer.finish(
        card.start(*(f"{name}={us}" for name, us in lengths.items()), shape="cold", rounds=3000)
    )
    times = {kernel["name"]: kernel["gpu_s"] for kernel in run.record["profile"]["kernels"]}
    assert times == pytest.approx({name: 3000e-6 * us for name, us in lengths.items()}, rel=0.2)


def test_a_capture_is_not_spoilt_and_its_graph_is_timed(timer, card):
    run = timer.finish(card.start("a=1000", "b=3000", shape="graph", rounds=100))
    assert (run.returncode, run.record["gpu_s"]) == (0, pytest.approx(0.4, rel=0.03)), run.out
    assert run.record["profile"]["kernels"][0]["name"] == "cuGraphLaunch"


def test_a_program_can_exit_from_a_signal_that_came_inside_the_driver(timer, card, build):
    app, driver = build / "tests/apps/timed_app", build / "tests/mocks/timed_card.so"
    process = timer.start(app, driver, "kernels", 1, 0, "a=1000", "interrupted=1000")
    wait_for(lambda: process.poll() is not None, "the exit")
    assert timer.finish(process).returncode == signal.SIGALRM


def test_a_sleeping_wait_gives_the_core_back(timer, card):
    record = timer.finish(card.start("long=20000", rounds=50)).record
    assert record["cpu_s"] < 0.3 * record["gpu_s"]


def test_programs_that_share_a_card_get_their_own_times(timer, card):
    runs = [card.start("a=5000", rounds=200), card.start("a=500", "b=1000", rounds=200)]
    records = [timer.finish(run).record for run in runs]
    assert [record["gpu_s"] for record in records] == pytest.approx([1.0, 0.3], rel=0.03)


def test_kernels_of_random_length_get_a_wider_bound_that_holds(timer, card):
    """The bound may miss one run in twenty, so twice the bound is asked for."""
    runs = [card.start("a=2000", shape="varying", rounds=1000), card.start("a=2000", rounds=1000)]
    varying, steady = (timer.finish(run).record for run in runs)
    assert abs(varying["gpu_s"] - 2) < 2 * varying["gpu_error_s"]
    assert steady["gpu_error_s"] < varying["gpu_error_s"] < 1


@pytest.mark.parametrize(
    ("heavy", "light", "flags"),
    [("a=4000", "a=4000", []), ("a=2000", "a=12000", []), ("a=12000", "a=2000", ["--turns"])],
)
def test_weights_of_two_and_one_hold(card, heavy, light, flags):
    runs = card.start(heavy, flags=["--weight", 2, *flags]), card.start(light, flags=flags)
    (first, second), _ = observe(*runs, seconds=2.5, settling=1)
    assert 1.8 < first / second < 2.2


def test_equal_weights_leave_the_card_to_the_driver(card):
    (first, second), _ = observe(card.start("a=12000"), card.start("a=2000"), seconds=1)
    assert first > 3 * second


def test_the_card_is_not_kept_for_a_favoured_task_that_has_no_work(card):
    heavy, light = card.start("a=2000", flags=["--weight", 100], pause_us=100_000), card.start("a=5000")
    (first, second), _ = observe(heavy, light, seconds=1)
    assert second > 10 * first


@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL])
def test_a_stopped_or_killed_favourite_holds_up_nobody(timer, card, blow):
    heavy = card.start("a=5000", flags=["--weight", 1000, "--turns"])
    light = card.start("a=5000", flags=["--turns"])
    os.kill(heavy.seat.pid, blow)
    _, elapsed_s = observe(light, seconds=1)
    assert elapsed_s < 10, "its least share would take 20 s"


def test_a_neighbour_that_claims_everything_starves_nobody(timer, card):
    process = card.start("a=5000", flags=["--turns"])
    liar = timer.all_seats()[-1]
    liar.card_key, liar.weight, liar.working, liar.turn, liar.lapse = (
        process.seat.card_key,
        1e300,
        1,
        1,
        2**62,
    )

    def insist_until(condition):
        def insist():
            liar.beat = time.monotonic_ns() + 1_900_000_000
            return condition()

        wait_for(insist, "the honest program")

    insist_until(lambda: not process.seat.working)
    before, began = process.seat.busy, time.monotonic()
    insist_until(lambda: process.seat.busy > before + 150_000_000)
    assert time.monotonic() - began > 1, "the lies were believed as far as they may be"


def test_a_duty_limit_holds_for_the_whole_card_and_is_shared_by_weight(card):
    limit = ["--duty-limit", 45]
    runs = card.start("a=2000", flags=[*limit, "--weight", 2]), card.start("a=6000", flags=limit)
    (first, second), elapsed_s = observe(*runs)
    assert first + second < 0.45 * elapsed_s + 0.1
    assert 1.7 < first / second < 2.3


def test_time_that_a_duty_limit_holds_back_is_no_gap(timer, card):
    record = timer.finish(card.start("a=10000", flags=["--duty-limit", 20], rounds=40)).record
    assert record["elapsed_s"] > 1.3
    assert record["profile"]["gaps_s"] < record["profile"]["active_s"] - 0.4 - 0.5


def test_turns_begin_and_end_while_tasks_run(card):
    runs = card.start("a=2000"), card.start("a=2000")

    def switches(turns):
        for run in runs:
            order(run, turns=turns)
        before = card.switches()
        times, _ = observe(*runs, seconds=0.7)
        assert min(times) > 0.15
        return card.switches() - before

    free, in_turns, free_again = switches(0), switches(1), switches(0)
    assert 2 * in_turns < min(free, free_again)


@pytest.mark.parametrize("flags", [["--weight", "0"], ["--weight", "heavy"], ["--duty-limit", "101"]])
def test_bad_orders_are_refused(timer, flags):
    run = timer.run("echo", "ran", flags=flags)
    assert (run.returncode != 0, run.out, flags[0] in run.err) == (True, "", True)


def test_the_benchmark_runs_on_the_mock_card(timer, card, build):
    command = f"{build}/tests/apps/timed_app {build}/tests/mocks/timed_card.so kernels 120 0 a=10000"
    command = f"sh -c 'mkdir checkpoint && exec ./link {command.partition(' ')[2]}'"
    (timer.folder / "link").symlink_to(build / "tests/apps/timed_app")
    bench, report = Path(__file__).resolve().parents[2] / "tools/bench-time", timer.folder / "report"
    flags = ["--build", build, "--json", report, "--parts", "alone,mix,duty", "--seconds", "0.5"]
    subprocess.run([sys.executable, bench, *flags, command], env=timer.env, cwd=timer.folder, check=True)
    rows = json.loads(report.read_text())
    assert (rows["alone"][0]["gpu_s"], rows["mix"][0]["within_bound"]) == (pytest.approx(1.2, rel=0.03), True)
    assert rows["duty"][0]["card_%"] < 70
