"""When a card is set aside and when it returns, for our search and for projects' applications."""

import pytest
from applications import SUCCESS, configure, open_gate, running, said, serve, wait_for_checkpoint
from daemon import Pulsard, wait_for
from loopback import File
from mocks import Sleeper
from scripted import stand_in

NVIDIA_APP = {"gpu": "NVIDIA", "plan_class": "cuda", "extra": {"avg_ncpus": 0.01}}


class Ward(Pulsard):
    """The real daemon on the cards of scripted_faults.py."""

    def __init__(self, build, folder):
        programs, self.faults = stand_in(build, folder, "scripted_faults"), folder / "faults"
        self.faults.mkdir()
        (self.faults / "starts").touch()
        super().__init__(programs, folder, {"FAULTS": str(self.faults), "CARD_COUNT": "1"})

    def infect(self, name, fault):
        (self.faults / name).write_text(fault)

    def starts(self, what):
        return (self.faults / "starts").read_text().splitlines().count(what)

    def card(self):
        return self.status()["devices"][0]

    def wait_until_idle_for(self, words):
        wait_for(
            lambda: any(words in (each["idle_reason"] or "") for each in self.status()["devices"][:1]), words
        )

    def wait_until_ready(self):
        wait_for(lambda: " is ready" in self.log(), "the worker")

    def submit(self, count, prefix="n"):
        names = [f"{prefix}{number}" for number in range(count)]
        for name in ("bank", *names):
            (self.folder / name).touch()
        self.command("submit", "-t", "bank", *names)

    def all_done(self, count):
        wait_for(lambda: len(self.report()) == count, "the tasks")
        assert {record["state"] for record in self.report()} == {"done"}
        return self.report()


@pytest.fixture
def ward(build, tmp_path):
    with Ward(build, tmp_path) as instance:
        yield instance


@pytest.mark.parametrize(("fault", "most_starts"), [("lost", 2), ("crash", 3)])
def test_a_failing_card_is_given_up_and_the_other_goes_on(ward, fault, most_starts):
    ward.infect("GPU-0", fault)
    ward.submit(100)
    ward.start().wait_until_idle_for("every back end")
    assert ward.starts("GPU-0 task") <= most_starts
    assert ward.status()["counts"]["ready"] == 100
    assert ward.stop() == 0

    ward.env["CARD_COUNT"] = "2"
    ward.start()
    assert {record["device_id"] for record in ward.all_done(100)} == {"GPU-1"}


def test_a_card_returns_only_after_a_self_test_and_goes_back_to_cuda(ward):
    ward.configure("recovery_seconds = 0.2\n")
    ward.start().wait_until_ready()
    ward.infect("GPU-0", "dead")
    ward.submit(3)
    wait_for(lambda: ward.starts("GPU-0 worker") >= 5, "further self-tests")
    assert not ward.card()["usable"]
    assert ward.starts("GPU-0 task") == 1

    ward.infect("GPU-0.cuda", "dead")
    ward.infect("GPU-0", "")
    assert {record["backend"] for record in ward.all_done(3)} == {"opencl"}
    ward.infect("GPU-0.cuda", "")
    ready = ward.log().count("is ready, on cuda")
    wait_for(lambda: ward.log().count("is ready, on cuda") > ready, "CUDA")
    ward.submit(1, "later")
    assert [r["backend"] for r in ward.all_done(4) if "later" in r["task"]] == ["cuda"]


def test_applications_burn_no_queue_on_a_broken_card(ward, project):
    configure(ward, "recovery_seconds = 0.3\ntasks_per_gpu = 1")
    serve(ward, project, **NVIDIA_APP)
    ward.start().wait_until_ready()
    ward.infect("GPU-0", "dead")
    for number in range(3):
        project.add_job(f"t{number}", "app", "--needs card")
    ward.command("project", project.url, "update")
    ward.wait_until_idle_for("set aside")
    tested = ward.starts("GPU-0 worker")
    wait_for(lambda: ward.starts("GPU-0 worker") > tested + 1, "another self-test")
    assert ward.log().count("its application ended") == 1
    assert not project.reported

    asked = len(project.requests)
    project.add_job("unwanted", "app")
    ward.command("project", project.url, "update")
    wait_for(lambda: len(project.requests) > asked, "a request")
    assert all("unwanted" not in task["task"] for task in ward.status()["tasks"])

    (project.folder(ward) / "card").touch()
    ward.infect("GPU-0", "")
    wait_for(lambda: len(project.reported) == 4, "the reports")
    assert set(project.outcomes().values()) == {SUCCESS}


@pytest.mark.parametrize("our_search", ["", "dead"])
def test_a_bad_batch_holds_up_no_other_work(ward, project, our_search):
    ward.infect("GPU-0", our_search)
    configure(ward, "tasks_per_gpu = 1\nrecovery_seconds = 3600")
    serve(ward, project, **NVIDIA_APP)
    project.add_version("bad", [File("bad", b"#!/bin/sh\nexit 1\n")], **NVIDIA_APP)
    for number in range(5):
        project.add_job(f"bad{number}", "bad")
    project.add_job("good", "app")
    ward.run_until_idle()
    assert project.outcomes() == {f"bad{number}_0": (3, 1) for number in range(5)} | {"good_0": SUCCESS}


def two_models(ward, settings=""):
    ward.env["CARD_COUNT"] = "2"
    ward.infect("mixed", "")
    configure(ward, f"tasks_per_gpu = 1\nrecovery_seconds = 3600\n{settings}")


def test_a_version_that_dies_on_one_model_runs_on_the_other(ward, project):
    two_models(ward)
    folder = project.folder(ward)
    script = f"""#!/bin/sh
        grep -q '<gpu_device_num>0<' init_data.xml || {{ echo >> {folder}/deaths; exit 1; }}
        until [ -e {folder}/gate ]; do sleep 0.05; done
        echo 0 > boinc_finish_called"""
    project.add_version("app", [File("choosy", script.encode())], **NVIDIA_APP)
    project.attach(ward, builtin=False)
    for number in range(6):
        project.add_job(f"t{number}", "app", outputs=[])
    ward.start()
    wait_for(
        lambda: any("failed on this model" in (c["idle_reason"] or "") for c in ward.status()["devices"])
        and "3 times in a row" in ward.log()
        and running(ward)
    )
    open_gate(ward, project)
    assert len({record["device"] for record in ward.all_done(6)}) == 1
    assert (folder / "deaths").read_text() == "\n" * 3


def test_a_task_that_fails_on_every_model_has_failed(ward, project):
    two_models(ward)
    serve(ward, project, **NVIDIA_APP)
    project.add_job("bad", "app", "--needs luck")
    ward.run_until_idle()
    assert project.outcomes() == {"bad_0": (3, 43)}
    assert ward.log().count("will be started again") == 1


def test_a_task_that_fails_twice_on_a_sound_card_has_failed(ward, project):
    serve(ward, project, **NVIDIA_APP)
    project.add_job("bad", "app", "--needs luck")
    ward.run_until_idle()
    assert project.outcomes() == {"bad_0": (3, 43)}
    assert ward.log().count("will be started again") == 1


def test_a_card_that_breaks_in_a_tasks_last_try_costs_no_work(ward, project):
    configure(ward, "recovery_seconds = 0.2")
    folder = project.folder(ward)
    script = f"""#!/bin/sh
        mkdir {folder}/first && exit 1
        mkdir {folder}/second && until [ -e {folder}/gate ]; do sleep 0.05; done && exit 1
        echo 0 > boinc_finish_called"""
    project.add_version("app", [File("unlucky", script.encode())], **NVIDIA_APP)
    project.attach(ward, builtin=False)
    project.add_job("a", "app", outputs=[])
    ward.start()
    wait_for((folder / "second").exists, "the second try")
    ward.wait_until_ready()
    ward.infect("GPU-0", "dead")
    open_gate(ward, project)
    ward.wait_until_idle_for("set aside")
    ward.infect("GPU-0", "")
    wait_for(lambda: project.reported, "the report")
    assert project.outcomes() == {"a_0": SUCCESS}


def test_an_application_that_fails_on_waking_goes_on_from_its_checkpoint(build, ward, project):
    sleeper = Sleeper(build, ward)
    serve(ward, project, **NVIDIA_APP)
    project.add_job("a", "app", "--steps 4 --gate 2 --at 3 crash")
    ward.start()
    wait_for_checkpoint(ward, 0.5)
    sleeper.sleep()
    open_gate(ward, project)
    wait_for(lambda: project.reported, "the report")
    assert project.outcomes() == {"a_0": SUCCESS}
    assert said(project, "a", "start") == ["0", "3"]


@pytest.mark.parametrize(
    ("name", "fault"), [("old", ""), *(("GPU-0", how) for how in ("dead", "full", "wrong"))]
)
def test_a_card_that_our_search_cannot_use_runs_applications(ward, project, name, fault):
    ward.infect(name, fault)
    serve(ward, project, **NVIDIA_APP)
    project.add_job("a", "app")
    ward.run_until_idle()
    assert project.outcomes() == {"a_0": SUCCESS}


def test_a_card_that_has_begun_to_fail_our_search_runs_applications_until_one_fails(ward, project):
    configure(ward, "recovery_seconds = 3600")
    ward.start().wait_until_ready()
    ward.infect("GPU-0", "wrong")
    ward.submit(1)
    ward.wait_until_idle_for("every back end")
    project.add_job("good", "app")
    serve(ward, project, **NVIDIA_APP)
    wait_for(lambda: project.reported, "the report")
    project.add_job("hit", "app", "--needs card")
    ward.command("project", project.url, "update")
    ward.wait_until_idle_for("set aside")
    assert project.outcomes() == {"good_0": SUCCESS}


def test_an_idle_worker_lets_go_of_its_card_and_comes_back_for_work(ward):
    ward.configure("worker_idle_seconds = 0.2\n")
    ward.start("--trace", ward.folder / "trace").wait_until_ready()
    wait_for(lambda: not ward.workers(), "the worker to leave")
    assert ward.card()["usable"]
    ward.submit(2)
    ward.all_done(2)
    wait_for(lambda: not ward.workers(), "the worker to leave again")
    assert ward.starts("GPU-0 worker") == 2
    assert sorted(path.name for path in ward.folder.glob("trace*")) == ["trace", "trace.1"]


def test_a_new_driver_is_tested_even_with_no_work(ward, project):
    configure(ward, "worker_idle_seconds = 0.1\nprobe_seconds = 0.1\n")
    ward.start().wait_until_ready()
    wait_for(lambda: not ward.workers(), "the worker to leave")
    ward.infect("GPU-0", "wrong")
    ward.infect("updated", "")
    ward.wait_until_idle_for("every back end")
    serve(ward, project, **NVIDIA_APP)
    project.add_job("bad", "app", "--needs luck")
    ward.command("project", project.url, "update")
    wait_for(lambda: project.reported, "the report")
    assert "set aside" not in ward.log(), "our kernels have never run with that driver"
