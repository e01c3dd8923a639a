"""Once a screen has been caught outside its margin, no restart goes by what it cleared, or uses it again."""

import contextlib
import subprocess

import pytest
import samples
from searching import command, read_checkpoint, run, wait_for, with_failing_card
from worker import Worker


@contextlib.contextmanager
def as_a_command(card, folder, unit):
    arguments = [*unit.arguments(folder / "a.cand"), "-c", folder / "a.checkpoint"]
    with subprocess.Popen(command(card, [*arguments, "--checkpoint-seconds", 3600], "opencl")) as process:
        try:
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def in_a_worker(card, folder, unit):
    with Worker(card, backend="opencl", device="0000:01:00.0") as worker:
        worker.expect("ready")
        worker.send("configure", checkpoint_s=3600)
        worker.start("a", folder, unit)
        yield


@pytest.mark.parametrize("searching", [as_a_command, in_a_worker])
def test_distrust_outlives_a_kill(build, tmp_path, monkeypatch, searching):
    card, unit = with_failing_card(build, tmp_path), samples.make_unit(tmp_path, templates=400)
    checkpoint = tmp_path / "a.checkpoint"
    arguments = [*unit.arguments(tmp_path / "a.cand"), "-c", checkpoint]

    monkeypatch.setenv("FAILING_BACKEND_SCREEN", "lost")
    run(card, arguments, "opencl", code=209)
    cleared = read_checkpoint(checkpoint)
    assert (cleared["version"], cleared["hits"]) == (1, [])
    assert cleared["done"] > 1, "the pulsar's template is not among those that the screen has cleared"

    monkeypatch.setenv("FAILING_BACKEND_SCREEN", "caught")
    with searching(card, tmp_path, unit):
        wait_for(lambda: read_checkpoint(checkpoint).get("distrusts_screen"), "a new checkpoint")
    assert read_checkpoint(checkpoint)["done"] == 0
    assert not (tmp_path / "a.checkpoint.previous").exists()

    monkeypatch.setenv("FAILING_BACKEND_SCREEN", "lasting")
    run(card, arguments, "opencl")
    samples.assert_pulsar_found(samples.read_result(tmp_path / "a.cand"))
