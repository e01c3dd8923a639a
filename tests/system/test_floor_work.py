"""pulsard finishes all the work that the stock client finishes. See support/floor.py."""

from applications import SUCCESS, program, said
from daemon import wait_for
from floor import WITNESS, differences, play
from loopback import File, tags
from mocks import Card
from scripted import stand_in
from signing import Key

AMD = "Advanced Micro Devices, Inc."
ON_CARD = {"gpu": "ATI", "plan_class": "opencl_ati", "extra": {"avg_ncpus": 0.1}}
FINISH = "echo 0 > boinc_finish_called"


def script(project, app, text, **version):
    """Offers a shell script as an application. `$home` is the project's folder."""
    text = f'#!/bin/sh\nhome=$(dirname "$0")\n{text}\n'
    project.add_version(app, [File(app, text.encode())], **version)


def on_scripted_cards(side, build, folder, count):
    """A self-test takes long on a mock card, so pulsard gets those of scripted_faults.py."""
    side.pulsard.program = stand_in(build, folder, "scripted_faults") / "pulsard"
    side.env = {"FAULTS": str(folder), "CARD_COUNT": str(count)}


def test_a_bad_batch_and_odd_programs_cost_no_good_task(build, tmp_path):
    def scenario(side):
        project, side.has_failures = side.project(), True
        script(project, "bad", "exit 1")
        project.add_version("wrapper", [File("wrapper", program(side.pulsard, "wrapper_app"))])
        for number in range(8):
            project.add_job(f"bad{number}", "bad", outputs=[])
        # The step reports nothing for longer than app_stall_seconds, and the time limit is a millisecond.
        silent = "'for step in 1 2 3 4 5 6 7 8; do echo > saved; sleep 0.5; done'"
        project.add_job("silent", "wrapper", silent, bounds={"rsc_fpops_bound": 1e6})
        libc = "import ctypes; c = ctypes.CDLL(None); c.tmpfile.restype = ctypes.c_void_p; assert c.tmpfile()"
        lock = "import multiprocessing; assert multiprocessing.Lock().acquire()"
        project.add_job("temporary", "wrapper", f"'/usr/bin/python3 -c \"{libc}; {lock}\"'")
        # It is over its disk limit while it unpacks.
        unpack = "'sleep 1; head -c 2000000 /dev/zero > archive; sleep 3; rm archive'"
        project.add_job("unpacks", "wrapper", unpack, bounds={"rsc_disk_bound": 1e6})

    stock, ours = play(scenario, build, tmp_path, settings="app_stall_seconds = 2\ntasks_per_gpu = 4")
    assert differences(stock, ours) == {}
    good = {name for name, outcome in ours.projects[0].outcomes().items() if outcome == SUCCESS}
    assert good == {"silent_0", "temporary_0", "unpacks_0"}
    assert len(said(ours.projects[0], "silent", "began")) == 1


def test_a_restart_and_a_new_signing_key_cost_no_work(build, tmp_path):
    """The application takes its time to save when told to quit, and succeeds only from what it saved."""
    saver = f"""[ -e saved ] && {{ {FINISH}; exit; }}
        [ -e $home/begun ] && exit 1
        touch $home/begun
        until grep -q quit boinc_mmap_file; do sleep 0.1; done
        sleep 2; touch saved"""

    def scenario(side):
        project = side.project()
        script(project, "saver", saver)
        project.add_job("saves", "saver", outputs=[], fpops=1e15, deadline_s=1e8)

        def act():
            wait_for((side.folder(project) / "begun").exists, "the application")
            key = Key(2).public()
            voucher = project.key.sign(key.strip().encode())
            project.extra = tags(code_sign_key=key, code_sign_key_signature=voucher)
            side.update(project)
            wait_for(lambda: not project.extra, "the new key")
            side.update(project)
            wait_for(lambda: project.requests[-1].findtext("code_sign_key").split() == key.split(), "its use")
            before = len(project.requests)
            side.stop()
            side.facts["requests while it stops"] = len(project.requests) - before
            side.start()

        return act

    stock, ours = play(scenario, build, tmp_path)
    assert differences(stock, ours) == {}
    assert ours.projects[0].outcomes() == {"saves_0": SUCCESS}
    assert ours.facts["requests while it stops"] == 0


def test_two_models_of_card_are_both_kept_busy(build, tmp_path):
    """One holds a long task throughout. On the other, a task waits for memory until the next has ended."""

    def scenario(side):
        project = side.project(**ON_CARD)
        later = "printf '80000\\nno memory\\n' > boinc_temporary_exit"
        script(project, "hungry", f"if mkdir $home/first; then {later}; else {FINISH}; fi", **ON_CARD)
        project.add_job("long", "app", "--steps 4 --gate 1", fpops=1e14)

        def act():
            root = side.folder(project).parents[1]
            wait_for(lambda: list(root.glob("slots/*/step")), "a checkpoint")
            with project.lock:
                for name in "ab":
                    project.add_job(name, "hungry", outputs=[])
            side.update(project)
            wait_for(lambda: len(project.reported) == 2, "the other card's work")
            (side.folder(project) / "gate").touch()

        return act

    cards = [Card("Big", AMD, cuda=False, units=8), Card("Small", AMD, cuda=False)]
    stock, ours = play(
        scenario, build, tmp_path, cards, "tasks_per_gpu = 1", "<use_all_gpus>1</use_all_gpus>"
    )
    assert differences(stock, ours) == {}
    assert set(ours.projects[0].outcomes().values()) == {SUCCESS}


def test_a_task_that_has_put_itself_off_leaves_the_card_to_another_project(build, tmp_path):
    def scenario(side):
        first, second = side.project("First"), side.project("Second")
        later = "printf '80000\\nno memory\\n' > boinc_temporary_exit"
        script(first, "hungry", f"if mkdir $home/tried; then {later}; else {FINISH}; fi", **ON_CARD)
        script(second, "quick", FINISH, **ON_CARD)
        first.add_job("long", "hungry", outputs=[], fpops=1e14)

        def act():
            wait_for(lambda: "no memory" in side.log(), "the task to be put off")
            second.add_job("a", "quick", outputs=[])
            wait_for(lambda: side.update(second) or second.reported, "the other project's work")
            with first.lock:
                first.in_progress.clear()  # the stock client would sit out the delay

        return act

    stock, ours = play(scenario, build, tmp_path, [Card("Red", AMD, cuda=False)], "tasks_per_gpu = 1")
    assert [side.projects[1].outcomes() for side in (stock, ours)] == [{"a_0": SUCCESS}] * 2


def test_one_task_that_was_far_too_slow_costs_no_other(build, tmp_path):
    """The first takes seconds for a foretold millisecond. At that rate the second would be late."""

    def scenario(side):
        project = side.project()
        script(project, "uneven", f"sleep $1; {FINISH}")
        project.add_job("slow", "uneven", "5", outputs=[], fpops=1e6)

        def act():
            wait_for(side.is_done, "the first report")
            project.add_job("quick", "uneven", "0", outputs=[], fpops=4e13, deadline_s=86400)
            side.update(project)

        return act

    stock, ours = play(scenario, build, tmp_path)
    assert differences(stock, ours) == {}
    assert set(ours.projects[0].outcomes().values()) == {SUCCESS}


def test_files_reach_the_slot_however_they_are_named(build, tmp_path):
    def scenario(side):
        project = side.project()
        table = File("table", b"one")
        project.add_version(
            "prefixed", [File("other", program(side.pulsard)), table], extra={"file_prefix": "shared"}
        )
        project.add_job(
            "prefix",
            "prefixed",
            "--shell 'cat shared/in > shared/made'",
            [File("input", b"two", "in")],
            [File("made", open_name="made")],
        )
        project.add_job("dot", "app", WITNESS, [File("dotted", b"three", "./in")])

    stock, ours = play(scenario, build, tmp_path)
    assert differences(stock, ours) == {}
    assert ours.facts["upload/made"] == b"two"
    assert set(ours.projects[0].outcomes().values()) == {SUCCESS}


def test_a_lesser_card_ruins_no_task(build, tmp_path):
    """The version runs only on the first card. The stock client leaves the other one unused."""

    def scenario(side):
        project = side.project()
        check = "grep -q '<gpu_device_num>0<' init_data.xml || exit 1"
        script(project, "choosy", f"{check}; sleep 0.2; {FINISH}", **ON_CARD | {"gpu": "NVIDIA"})
        for name in "abcd":
            project.add_job(name, "choosy", outputs=[])
        if not side.stock:
            on_scripted_cards(side, build, tmp_path, 2)
            (tmp_path / "mixed").touch()

    cards = [Card("Small", cuda=False, memory_bytes=2 << 30), Card("Big", cuda=False, units=8)]
    stock, ours = play(scenario, build, tmp_path, cards, "tasks_per_gpu = 1")
    assert [name for name in differences(stock, ours) if "/coprocs/" not in name] == []
    assert list(ours.projects[0].outcomes().values()) == [SUCCESS] * 4
    assert "will be started again" in ours.log()


def test_a_card_that_miscomputes_our_kernels_runs_the_projects(build, tmp_path):
    def scenario(side):
        project = side.project()
        script(project, "sound", FINISH, **ON_CARD | {"gpu": "NVIDIA"})
        if not side.stock:
            on_scripted_cards(side, build, tmp_path, 1)
            (tmp_path / "GPU-0").write_text("wrong")

        def act():
            wait_for(lambda: side.stock or "no other back end" in side.log(), "the self-tests")
            project.add_job("a", "sound", outputs=[])
            side.update(project)

        return act

    stock, ours = play(scenario, build, tmp_path, [Card(cuda=False)])
    assert [name for name in differences(stock, ours) if "/coprocs/" not in name] == []
    assert ours.projects[0].outcomes() == {"a_0": SUCCESS}
