"""pulsard-search as a command: files, flags, bundles, bad input, stopping and resuming."""

import contextlib
import gzip
import json
import os
import pty
import re
import signal
import struct
import subprocess
import zlib

import pytest
import samples
from searching import command, read_checkpoint, run, wait_for, with_failing_card

REPORT_FIELDS = """task project app app_version state device driver backend sync elapsed_s gpu_s gpu_method
    gpu_error_s wait_s cpu_s energy_j sharers shared_with"""


@pytest.fixture
def unit(tmp_path):
    return samples.make_unit(tmp_path)


def test_result_and_times(build, unit, tmp_path):
    done = run(
        build, [*unit.arguments(tmp_path / "out"), "--times", tmp_path / "times", "-c", tmp_path / "c"]
    )
    assert done.stdout == done.stderr == ""
    header = r"% User: 0 \(unknown\)\n% Host: 0 \(unknown\)\n% Date: \S{19}\+00:00\n% Exec: pulsard-search\n"
    assert re.match(header + r"% ERP git id: .+\n% BOINC rev.: .+\n\n\d", (tmp_path / "out").read_text())
    samples.assert_pulsar_found(samples.read_result(tmp_path / "out"))
    assert not (tmp_path / "c").exists()
    times = json.loads((tmp_path / "times").read_text())
    assert set(REPORT_FIELDS.split()) <= set(times)
    assert (times["state"], times["backend"], times["energy_j"]) == ("done", "cpu", None)
    assert 0 < times["gpu_s"] <= times["elapsed_s"]


@pytest.mark.parametrize("output", ["c.pulsard.tmp", "c.previous"])
def test_a_result_is_not_given_a_name_that_goes_with_the_checkpoint(build, unit, tmp_path, output):
    assert_refused(build, [*unit.arguments(tmp_path / output), "-c", tmp_path / "c"], tmp_path, 4, output)


@pytest.mark.parametrize("output", ["linked/c", "linked/c.pulsard.tmp", "linked/c.previous", "dangling"])
def test_links_do_not_hide_that_two_flags_name_one_file(build, unit, tmp_path, output):
    (tmp_path / "real").mkdir()
    (tmp_path / "linked").symlink_to("real")
    (tmp_path / "dangling").symlink_to("linked/c")
    arguments = [*unit.arguments(tmp_path / output), "-c", tmp_path / "real" / "c"]
    assert "would replace" in run(build, arguments, code=4).stderr
    assert not any((tmp_path / "real").iterdir())


def test_the_result_of_a_skipped_pair_is_kept_from_the_checkpoint(build, unit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.pulsard.tmp").write_text("earlier")
    arguments = [*unit.arguments("c.pulsard.tmp"), "-i", unit.series, "-o", "two", "-c", "c"]
    assert_refused(build, arguments, tmp_path, 4, "c.pulsard.tmp", "-o", "-c")


def test_a_source_is_not_taken_for_a_temporary_file(build, unit, tmp_path):
    source = unit.bank.rename(tmp_path / "new.tmp")
    run(build, ["bank", "--from", source, "-o", tmp_path / "new"], None)
    assert source.exists()


def test_the_manual_has_every_flag(build, pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "search.md").read_text()
    text = run(build, ["--help"], None).stdout + run(build, ["simulate", "--help"], None).stdout
    flags = set(re.findall(r"--[a-z0-9-]+", text))
    assert len(flags) > 25
    assert [flag for flag in flags if flag not in manual] == []
    assert run(build, ["-v"], None).stdout.startswith("pulsard-search ")


def test_untidy_files_read_like_clean_ones(build, unit, tmp_path):
    run(build, unit.arguments(tmp_path / "clean"))
    unit.series.write_bytes(gzip.decompress(unit.series.read_bytes()) + b"trailing")
    unit.bank.write_text("\ufeffPb,tau,psi\r\n\r\n" + unit.bank.read_text().replace(" ", ",").strip())
    unit.zap.write_text("# mains\n" + unit.zap.read_text().replace(" ", "\t").replace("\n", " # Hz\r\n"))
    run(build, unit.arguments(tmp_path / "untidy"))
    assert samples.read_result(tmp_path / "untidy") == samples.read_result(tmp_path / "clean")


def test_a_bundle_skips_what_is_done_and_ends_at_a_failure(build, unit, tmp_path):
    run(build, unit.arguments(tmp_path / "0"))
    earlier = (tmp_path / "0").stat().st_ino
    inputs = [unit.series, unit.series, tmp_path / "absent.bin4", unit.series]
    pairs = [word for i, series in enumerate(inputs) for word in ("-i", series, "-o", tmp_path / str(i))]
    run(build, pairs + unit.flags, code=3)
    assert (tmp_path / "0").stat().st_ino == earlier
    samples.assert_pulsar_found(samples.read_result(tmp_path / "1"))
    assert not (tmp_path / "2").exists() and not (tmp_path / "3").exists()

    other = samples.make_unit(tmp_path, "absent", samples=1 << 15, seed=2)
    run(build, pairs + unit.flags)
    run(build, other.arguments(tmp_path / "alone"))
    assert samples.read_result(tmp_path / "2") == samples.read_result(tmp_path / "alone")
    assert samples.read_result(tmp_path / "3") == samples.read_result(tmp_path / "1")


def with_field(offset, layout, value):
    def change(packed):
        data = bytearray(gzip.decompress(packed))
        struct.pack_into(layout, data, offset, value)
        return data

    return change


def assert_refused(build, arguments, tmp_path, code, *words):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (line,) = run(build, arguments, None, code).stderr.splitlines()
    assert all(word in line for word in words), line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("which", "content", "code", "cause"),
    [
        ("series", None, 3, "No such file"),
        ("series", b"", 3, "cut short"),
        ("series", lambda data: data[:9000], 3, "cut short"),
        ("series", lambda data: gzip.decompress(data)[:-1], 3, "cut short"),
        ("series", lambda data: data[:-8] + bytes(8), 3, "damaged"),
        ("series", with_field(128, "<I", 0), 4, "0 samples"),
        ("series", with_field(128, "<I", 2**32 - 1), 4, "limits"),
        ("series", with_field(0, "<d", float("nan")), 4, "interval"),
        ("series", with_field(112, "<d", 0), 4, "scale"),
        ("bank", None, 3, "No such file"),
        ("bank", b"1000 0 0\n1000 0\n", 4, "line 2"),
        ("bank", b"0 0 0\n", 4, "period"),
        ("bank", b"1000 nan 0\n", 4, "not a number"),
        ("bank", b"# fast\n10 1 0\n", 4, "line 2: the orbit moves"),
        ("bank", b"<html>\n", 4, "no line with"),
        ("zap", None, 2, "no such"),
        ("zap", b"50 51\nsixty\n", 3, "line 2"),
        ("zap", b"60 0.1\n", 3, "lower and upper"),
    ],
)
def test_bad_file(build, unit, tmp_path, which, content, code, cause):
    path = getattr(unit, which)
    if content is None:
        path.unlink()
    else:
        path.write_bytes(content(path.read_bytes()) if callable(content) else content)
    assert_refused(build, unit.arguments(tmp_path / "out"), tmp_path, code, path.name, cause)


@pytest.mark.parametrize(
    ("flags", "code", "word"),
    [
        ("-i more.bin4", 1, "-o"),
        ("--pb_min 3600", 4, "--pb_min"),
        ("-P 11", 4, "-P"),
        ("-B 1", 4, "-B"),
        ("-B 200000", 4, "-B"),
        ("-K", 5, "-K"),
        ("-D 0 --backend cpu", 5, "-D"),
        ("-c sample.bank", 4, "-c"),
        ("-c out", 4, "-c"),
        ("-c out.pulsard.tmp", 4, "-c"),
        ("-c c --times c.previous", 4, "--times"),
        ("-c absent/c", 3, "absent/c"),
        ("--times sample.bin4", 4, "--times"),
        ("--trace sample.bin4", 4, "--trace"),
        ("--trace t --times t", 4, "--trace"),
        ("--trace t.pulsard.tmp --times t", 4, "--trace"),
        ("--trace out.pulsard.tmp", 4, "--trace"),
        ("-i x.bin4.pulsard.tmp -o two --times x.bin4", 4, "x.bin4.pulsard.tmp"),
        ("-i x.bin4.pulsard.tmp -o two -c x.bin4", 4, "x.bin4.pulsard.tmp"),
        ("-i x.bin4 -o two -c x.bin4", 4, "x.bin4"),
        ("-i sample.bin4 -o out.pulsard.tmp", 4, "out.pulsard.tmp"),
        ("-i sample.bin4 -o ./out", 4, "./out"),
        ("-i sample.bin4 -o sample.bank", 4, "-t"),
    ],
)
def test_bad_flag(build, unit, tmp_path, monkeypatch, flags, code, word):
    monkeypatch.chdir(tmp_path)
    assert_refused(build, unit.arguments("out") + flags.split(), tmp_path, code, word)


def test_a_name_must_tell_the_sample_width(build, unit, tmp_path):
    unit.series = unit.series.rename(tmp_path / "series.raw")
    assert_refused(build, unit.arguments(tmp_path / "out"), tmp_path, 2, "series.raw", ".bin4")


def test_a_terminal_gets_a_progress_bar(build, unit, tmp_path):
    reader, writer = pty.openpty()
    with subprocess.Popen(command(build, unit.arguments(tmp_path / "out")), stderr=writer) as process:
        os.close(writer)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(reader, 4096):
                shown += piece
    os.close(reader)
    assert process.returncode == 0
    assert re.search(rb"\r\[[#-]+\] +\d+\.\d%", shown) and shown.endswith(b"\r\033[K")


def test_the_librarys_transform_leaves_room_on_a_processors_stack(build, unit, tmp_path):
    """PoCL keeps a whole work-group there. A quarter of the usual size stands for a larger cache."""
    search = command(build, [*unit.arguments(tmp_path / "out"), "--fft", "library"], "opencl")
    subprocess.run(["prlimit", f"--stack={2 << 20}", *search], check=True)
    samples.assert_pulsar_found(samples.read_result(tmp_path / "out"))


def long_arguments(unit, folder):
    return [*unit.arguments(folder / "out"), "-A", 1, "-c", folder / "c", "--times", folder / "times"]


def interrupt(build, unit, folder, backend, number=signal.SIGTERM):
    """Stops a search once it has got somewhere, and returns its checkpoint."""
    arguments = [*long_arguments(unit, folder), "--checkpoint-seconds", 0]
    with subprocess.Popen(command(build, arguments, backend)) as process:
        wait_for(lambda: read_checkpoint(folder / "c")["done"] or process.poll() is not None, "a checkpoint")
        process.send_signal(number)
    assert process.returncode == (-number if number == signal.SIGKILL else 8)
    assert not (folder / "out").exists()
    return read_checkpoint(folder / "c")


@pytest.fixture(scope="module")
def long_unit(build, tmp_path_factory):
    """A unit that lasts long enough to be interrupted, its result, and a checkpoint of it."""
    folder = tmp_path_factory.mktemp("long")
    unit = samples.make_unit(folder, templates=400)
    interrupt(build, unit, folder, "cpu", signal.SIGINT)
    run(build, [*unit.arguments(folder / "out"), "-A", 1])
    return unit, samples.read_result(folder / "out"), (folder / "c").read_bytes()


@pytest.mark.parametrize(
    ("first", "second", "number"),
    [("cpu", "cpu", signal.SIGKILL), ("cpu", "opencl", signal.SIGTERM), ("opencl", "cpu", signal.SIGTERM)],
)
def test_resumes_on_any_back_end(build, long_unit, tmp_path, first, second, number):
    unit, expected, _ = long_unit
    checkpoint = interrupt(build, unit, tmp_path, first, number)
    assert (
        f"resuming after {checkpoint['done']} of" in run(build, long_arguments(unit, tmp_path), second).stderr
    )
    samples.assert_same_candidates(expected, samples.read_result(tmp_path / "out"))
    assert json.loads((tmp_path / "times").read_text())["gpu_s"] > checkpoint["times"]["gpu_s"] > 0


def rewritten(checkpoint, **changes):
    body = json.dumps(json.loads(checkpoint.split(b"\n", 1)[1]) | changes).encode()
    return b"pulsard checkpoint %08x\n" % zlib.crc32(body) + body


def test_times_add_up_over_restarts(build, long_unit, tmp_path):
    unit, _, checkpoint = long_unit
    earlier = {"elapsed_s": 3000, "gpu_s": 1000, "cpu_s": 2000}
    (tmp_path / "c").write_bytes(rewritten(checkpoint, done=399, times=earlier))
    run(build, long_arguments(unit, tmp_path))
    times = json.loads((tmp_path / "times").read_text())
    assert all(seconds < times[field] < seconds + 300 for field, seconds in earlier.items())


def test_a_damaged_checkpoint_is_not_used(build, long_unit, tmp_path):
    unit, expected, checkpoint = long_unit
    (tmp_path / "c").write_bytes(re.sub(rb'"done":\d+', b'"done":400', checkpoint))
    assert "is damaged" in run(build, long_arguments(unit, tmp_path)).stderr
    assert samples.read_result(tmp_path / "out") == expected


@pytest.mark.parametrize("change", ["series", "bank", "zap", "flag"])
def test_a_foreign_checkpoint_is_not_used(build, unit, tmp_path, change):
    (
        tmp_path / "out.pulsard.tmp"
    ).mkdir()  # the result cannot be written, so the finished search is checkpointed
    run(build, long_arguments(unit, tmp_path), code=3)
    assert read_checkpoint(tmp_path / "c")["done"] == 8
    (tmp_path / "out.pulsard.tmp").rmdir()

    if change == "series":
        samples.make_unit(tmp_path, seed=2)
    elif change == "bank":
        unit.bank.write_text(samples.table_text(samples.make_bank(8, seed=2)))
    elif change == "zap":
        unit.zap.write_text(samples.table_text(samples.BANDS[::-1]))
    flags = ["-f", 300] * (change == "flag")
    assert "other inputs" in run(build, long_arguments(unit, tmp_path) + flags).stderr
    run(build, [*unit.arguments(tmp_path / "fresh"), "-A", 1, *flags])
    assert samples.read_result(tmp_path / "out") == samples.read_result(tmp_path / "fresh")


def test_a_newer_checkpoint_is_refused_untouched(build, long_unit, tmp_path):
    unit, _, checkpoint = long_unit
    (tmp_path / "c").write_bytes(rewritten(checkpoint, version=3))
    assert_refused(build, [*unit.arguments(tmp_path / "out"), "-c", tmp_path / "c"], tmp_path, 2, "newer")


def test_goes_on_elsewhere_when_the_card_is_lost(build, long_unit, tmp_path):
    unit, expected, _ = long_unit
    failing = with_failing_card(build, tmp_path)
    arguments = [*unit.arguments(tmp_path / "out"), "-A", 1, "--cache-dir", tmp_path / "cache"]
    assert "the card is lost" in run(failing, arguments, "opencl", code=209).stderr
    log = run(failing, arguments, None).stderr
    assert "falling back to the processor" in log and "resuming after" in log
    assert samples.read_result(tmp_path / "out") == expected
