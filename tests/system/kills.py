"""Kills the daemon and its workers, and checks that no task is lost, doubled or wrong.

python tests/system/kills.py random --count 1000        at random moments
python tests/system/kills.py writes                     before each durable write in turn
python tests/system/kills.py applications --count 200   at random, with a project's own application
python tests/system/kills.py trickles                   before each write of trickles and an early upload
"""

import argparse
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("support")))

from application_kills import kill_applications
from trial import BUILD, Trial, soon
from trickle_kills import kill_in_exchange

KINDS = ("worker", "daemon", "both", "power", "power, some writes kept")
ROUND = 25  # kills on one state folder


def has_work(trial):
    unreported = len(trial.remote) - len(trial.project.reported)
    return unreported > 1 and not all((trial.out / f"{name}.cand").exists() for name in trial.local)


def strike(trial, kind, chance):
    if kind == "worker":
        soon(trial.kill_workers, "a worker")
        return
    if kind == "both":
        soon(trial.kill_workers, "a worker")
    if kind.startswith("power"):
        trial.disk.kill_at(1)  # nothing is synced from this moment on
    trial.kill()
    trial.disk.kill_at(None)
    if kind.startswith("power"):
        trial.disk.cut_power(lambda: kind != "power" and chance.random() < 0.5)


def await_moment(trial, chance):
    """Counted in durable writes, so that the moments spread over the work on a machine of any speed."""
    step, latest = trial.disk.steps + chance.randrange(60), time.monotonic() + 2
    soon(lambda: trial.disk.steps >= step or time.monotonic() > latest, "some writes")
    trial.note_records()
    time.sleep(chance.uniform(0, 0.02))


def kill_at_random(build, folder, count, seed):
    chance, tally = random.Random(seed), Counter()
    with Trial(build, folder, remembers=True, templates=30) as trial:
        kind = None
        for _ in range(count):
            if not has_work(trial):
                trial.add(2, 3)
            if kind != "worker":
                trial.launch()
            await_moment(trial, chance)
            assert trial.pulsard.process.poll() is None, "the daemon has exited"
            # A worker that dies again and again is rightly taken for a fault of the task or the card.
            kind = chance.choice(KINDS[1:] if kind in ("worker", "both") else KINDS)
            strike(trial, kind, chance)
            tally[kind] += 1
        if kind == "worker":
            trial.kill()
        trial.finish()
        assert "damaged" not in trial.pulsard.log()
        return tally + Counter(tasks=len(trial.local + trial.remote))


def kill_at_write(build, folder, step, power):
    """Strikes before that write in the life of a local and a project task. False if there is none."""
    with Trial(build, folder, remembers=True, templates=30) as trial:
        trial.add(1, 1)
        trial.disk.kill_at(step)
        trial.launch("--until-idle")
        soon(lambda: trial.disk.has_killed() or trial.pulsard.process.poll() is not None, "the write")
        trial.kill()
        reached = trial.disk.has_killed()
        trial.disk.kill_at(None)
        if power:
            trial.disk.cut_power()
        trial.finish("--checkpoint-seconds", "60")  # a new checkpoint would replace a half-written one
        assert "damaged" not in trial.pulsard.log()
        return reached


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=["random", "writes", "applications", "trickles"])
    parser.add_argument("--count", type=int, default=1000, help="random kills (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="of the first round; or the first write")
    arguments, tally = parser.parse_args(), Counter()
    for number in itertools.count(arguments.seed):
        with tempfile.TemporaryDirectory() as folder:
            left = arguments.count - sum(tally[kind] for kind in (*KINDS, "strikes"))
            if arguments.mode == "random" and left:
                tally += kill_at_random(BUILD, folder, min(left, ROUND), number)
            elif arguments.mode == "applications" and left:
                count = min(left, ROUND)
                tally.update(strikes=count, tasks=kill_applications(BUILD, Path(folder), count, number))
            elif arguments.mode == "writes" and kill_at_write(BUILD, f"{folder}/power", number, power=True):
                tally.update(cuts=1, kills=kill_at_write(BUILD, f"{folder}/kill", number, power=False))
            elif arguments.mode == "trickles" and kill_in_exchange(
                BUILD, Path(folder, "power"), number, True
            ):
                tally.update(cuts=1, kills=kill_in_exchange(BUILD, Path(folder, "kill"), number, False))
            else:
                break
        print(number, dict(tally), flush=True)
    print("nothing was lost, doubled or wrong")


if __name__ == "__main__":
    main()
