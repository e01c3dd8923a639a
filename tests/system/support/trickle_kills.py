"""Kills the daemon and the keeper before one of the durable writes of trickles and an early upload."""

import itertools
from collections import Counter

from application_kills import cut_power, family, kill_named, on_disk
from applications import SUCCESS, open_gate, running, serve
from daemon import ON_CPU, Pulsard
from disk import Disk
from loopback import File, Project, md5, tags
from trial import soon

STEPS = (
    "gate:gate up:PID write:part:whole upload:part peek status:part 'sh:cat trickle_down_* > seen' gate:end"
)


def trickle_down(task, text, time=77):
    return tags(trickle_down="\n" + tags(result_name=task, time=time) + text)


def has_exchanged(pulsard):
    return any(pulsard.state.glob("slots/*/seen"))


def kill_in_exchange(build, folder, step, power):
    """Returns False if all was exchanged in fewer steps."""
    with Pulsard(build, folder) as pulsard, Project() as project:
        disk = on_disk(pulsard, Disk(build, folder, remembers=True))
        project.delay_s, numbers = 0, itertools.count()
        project.answer_trickle = lambda up: trickle_down(up.task, f"answer-{next(numbers)}\n")
        serve(pulsard, project, "trickle_app")
        outputs = [File(f"a_0_{name}", open_name=name) for name in ("out", "part")]
        outputs.append(File("a_0_seen", open_name="seen", ref={"copy_file": True}))
        project.add_job("a", "app", STEPS, outputs=outputs)
        pulsard.start(*ON_CPU)
        soon(lambda: any(pulsard.state.glob("slots/*/stderr.txt")) and running(pulsard), "the application")
        disk.kill_at(step)
        open_gate(pulsard, project)
        soon(lambda: disk.has_killed() or has_exchanged(pulsard), "the kill")
        struck = disk.has_killed()
        if power:
            cut_power(pulsard, disk)
        else:
            kill_named(disk, "pulsard-keeper")
            pulsard.kill()
            soon(lambda: not family(disk), "all processes to go")
            disk.kill_at(None)
        # The acknowledgement of the last request that had trickles may have been lost.
        forced = {up.text for up in project.trickles if up.request == project.trickles[-1].request}
        open_gate(pulsard, project)
        (project.folder(pulsard) / "end").touch()
        pulsard.run_until_idle(*ON_CPU)

        assert project.outcomes() == {"a_0": SUCCESS}
        assert project.uploads["a_0_part"] == b"whole"
        assert project.reported["a_0"].findall("file_info/md5_cksum")[1].text == md5(b"whole")
        counts = Counter(up.text for up in project.trickles)
        assert counts and all(count <= 1 + (text in forced) for text, count in counts.items()), counts
        answers = project.uploads["a_0_seen"].split()
        assert answers and len(set(answers)) == len(answers), answers
    return struck
