"""Input past the limits of docs/limits.md is refused by name, within caps on memory and processor time."""

import gzip
import json
import os
import socket
import struct
import subprocess
from contextlib import ExitStack

import faults
import pytest
from daemon import ON_CPU, PATIENCE_S, wait_for
from loopback import APP
from samples import HEADER_SIZE, make_unit

MIB = 1 << 20
CAP_BYTES = 256 * MIB
CAP_CPU_S = 10


@pytest.fixture
def caps(build):
    """The start of a command line. The sanitizers reserve terabytes, and are slow."""
    sanitized = b"__asan_init" in (build / "pulsard").read_bytes()
    return [] if sanitized else ["prlimit", f"--data={CAP_BYTES}", f"--cpu={CAP_CPU_S}"]


def refusal(command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=PATIENCE_S)
    assert 0 < done.returncode < 6, done
    (line,) = done.stderr.splitlines()
    return line


def header(count=1 << 16, interval_us=64.0, scale=1.0):
    return struct.pack("<d104xd8xI", interval_us, scale, count).ljust(HEADER_SIZE, b"\0")


def bomb(mib):
    return gzip.compress(bytes(MIB)) * mib


def inf(count=64, interval="0.001"):
    return f"Number of bins = {count}\nWidth of each time series bin = {interval}\n".encode()


def word(text):
    return struct.pack("<I", len(text)) + text.encode()


def tim(interval=0.001, more=b""):
    numbers = word("nbits") + struct.pack("<i", 32) + word("tsamp") + struct.pack("<d", interval)
    return word("HEADER_START") + numbers + more + word("HEADER_END")


NAN, INFINITY = float("nan"), float("inf")

# A file, what makes its bytes, the size that a hole brings it to, and the words of the refusal.
SEARCH_INPUTS = [
    ("a.bin4", lambda: header(1 << 28) + bytes(100), 0, "cut short after 200 of its 268435456 samples"),
    ("a.binary", lambda: gzip.compress(header(1 << 28)), 0, "cut short after 0 of its 268435456 samples"),
    ("a.bin4", lambda: gzip.compress(header(1 << 28)) + bomb(100), 0, "cut short after 209715200 of"),
    ("a.bin4", lambda: gzip.compress(header((1 << 28) + 1)) + bomb(4000), 0, "limits are 16 and 268435456"),
    ("a.bin4", lambda: bomb(4000), 0, "0 samples"),
    ("a.bin4", lambda: header(1 << 28, scale=NAN), 0, "a scale of nan"),
    ("a.bin4", lambda: header(scale=INFINITY), 0, "a scale of inf"),
    ("a.bin4", lambda: header(interval_us=0), 0, "interval of 0"),
    ("a.bin4", lambda: header(interval_us=-64), 0, "interval of -64"),
    ("a.inf", lambda: inf(1 << 28), 0, "it holds 64 samples"),
    ("a.inf", lambda: inf(0), 0, "0 samples"),
    ("a.inf", lambda: inf(interval="0"), 0, "interval of 0"),
    ("a.inf", lambda: inf(interval="nan"), 0, "not a number"),
    ("a.inf", inf, MIB + 1, "limit of 1048576 bytes"),
    ("a.tim", tim, 0, "0 samples"),
    ("a.tim", tim, 2048 * MIB, "limits are 16 and 268435456"),
    ("a.tim", lambda: tim(NAN), 1024 * MIB, "interval of nan"),
    ("a.tim", lambda: tim(more=word("FREQUENCY_END") * (1 << 17)), 0, "more keys than the limit of 131072"),
    ("a.bank", bytes, 512 * MIB + 1, "limit of 536870912 bytes"),
    ("a.bank", lambda: b"9 0 0\n" * ((1 << 23) + 1), 0, "more rows than the limit of 8388608"),
    ("a.bank", lambda: b"-5 0 0", 0, "period"),
    ("a.bank", lambda: b"1000 1e300 0", 0, "line 1"),
    ("a.zap", bytes, 64 * MIB + 1, "limit of 67108864 bytes"),
    ("a.zap", lambda: b"1 2\n" * ((1 << 20) + 1), 0, "more rows than the limit of 1048576"),
    ("a.zap", lambda: b"50 1 10000\n" * 105, 0, "more bands than the limit of 1048576"),
    ("a.zap", lambda: b"0 1e9\n" * 100_000, 0, "more bins than the limit of 16777216"),
]


@pytest.mark.parametrize(("name", "make", "size", "cause"), SEARCH_INPUTS)
def test_the_search_refuses(build, caps, tmp_path, name, make, size, cause):
    unit, path = make_unit(tmp_path, "a", samples=1 << 12), tmp_path / name
    with path.open("wb") as file:
        file.write(make())
        file.truncate(size or None)
    (tmp_path / "a.dat").write_bytes(bytes(range(64)) * 4)
    if path not in (unit.bank, unit.zap):
        unit.series = tmp_path / name.replace(".inf", ".dat")
    line = refusal([*caps, build / "pulsard-search", "--backend", "cpu", *unit.arguments(tmp_path / "out")])
    assert name in line and cause in line, line
    assert not (tmp_path / "out").exists()
    path.unlink()


def test_what_the_memory_cannot_hold_is_refused(build, caps, tmp_path):
    if not caps:
        pytest.skip("the sanitizers cannot run under a cap")
    unit, program = make_unit(tmp_path, "a", samples=1 << 12), [*caps, build / "pulsard-search"]

    def search():
        return refusal([*program, "--backend", "cpu", *unit.arguments(tmp_path / "out")])

    unit.bank.write_bytes(b"9 0 0\n" * 8_000_000)
    assert "a.bank: too large for the memory" in search()
    os.truncate(unit.bank, 300 * MIB)
    assert "a.bank: too large for the memory" in search()
    unit.bank.write_bytes(b"9 0 0\n")
    unit.series = tmp_path / "a.tim"
    unit.series.write_bytes(tim())
    os.truncate(unit.series, len(tim()) + 512 * MIB)
    assert "a.tim: too large for the memory" in search()
    simulate = [*program, "simulate", "--samples", 1 << 27, "-o", tmp_path / "b.tim"]
    assert "too large for the memory" in refusal(simulate)


def test_a_series_that_compresses_well_is_read_whole(build, caps, tmp_path):
    """What follows the samples is not inflated to its end either."""
    unit, results = make_unit(tmp_path), []
    plain = gzip.decompress(unit.series.read_bytes())
    repeating = plain[:HEADER_SIZE] + plain[HEADER_SIZE:][:128] * 256
    for data in (repeating, gzip.compress(repeating), gzip.compress(repeating) + bomb(20_000)):
        unit.series.write_bytes(data)
        out = tmp_path / f"{len(results)}.cand"
        subprocess.run(
            [*caps, build / "pulsard-search", "--backend", "cpu", *unit.arguments(out)], check=True
        )
        results.append([line for line in out.read_text().splitlines() if line[:1].isdigit()])
    assert results[0] and results[0] == results[1] == results[2]


def numbered(form, count):
    return "".join(form.format(number) for number in range(count))


CONFIGURATIONS = {
    "limit of 1048576 bytes": "#" * (MIB + 1),
    "more values than the limit of 4096": "weight = 1\n" * 4097,
    "longer than 4096 bytes": f"proxy = {'a' * 4097}",
    "more sections than the limit of 1024": numbered("gpu {:x}{{}}", 90_000),
    "more names of cards than the limit of 256": numbered("app a{0} {{ use_gpus = c{0} }}\n", 257),
    "min_per_gpu than the limit of 128": numbered("app a{} {{ min_per_gpu = 0 }}\n", 129),
    "cannot stand inside": "gpu a {" * 1000 + "}" * 1000,
    "the comment is not closed": "/* " * 340_000,
    "the quote is not closed": '"' + '\\"' * 500_000,
    ":500001: ": "\r\n" * 500_000 + "weight = nan",
}


@pytest.mark.parametrize("cause", CONFIGURATIONS)
def test_a_configuration_is_refused(pulsard, caps, cause):
    pulsard.configure(CONFIGURATIONS[cause])
    line = refusal([*caps, *pulsard.argv("run", "--until-idle")])
    assert "pulsard.conf" in line and cause in line, line


LONG_FILE = f"<file_info><name>f</name>{'<a/>' * 100_000}</file_info>"
REFERENCES = "<file_ref><file_name>f</file_name></file_ref>" * 4000


@pytest.mark.parametrize(
    ("cause", "text"),
    [
        ("limit of 1048576 bytes", " " * MIB),
        ("nested more than 64", "<a>" * 65),
        ("exceeds 67108864 bytes", f"{LONG_FILE}<app_version>{REFERENCES}</app_version>"),
    ],
    ids=["size", "depth", "joined"],
)
def test_a_volunteers_file_is_refused(pulsard, caps, tmp_path, cause, text):
    folder = tmp_path / "stock/projects/127.0.0.1"
    folder.mkdir(parents=True)
    account = "<master_url>http://127.0.0.1/</master_url><authenticator>key</authenticator>"
    (tmp_path / "stock/account_a.xml").write_text(f"<account>{account}</account>")
    (folder / "app_info.xml").write_text(f"<app_info>{text}</app_info>")
    line = refusal([*caps, *pulsard.argv("import", tmp_path / "stock")])
    assert "app_info.xml" in line and cause in line, line


def assert_goes_on(pulsard, project, tmp_path, fault, cause):
    pulsard.configure("retry_seconds = 0.02")
    project.delay_s = 0
    project.attach(pulsard)
    project.add_search("a", make_unit(tmp_path, templates=2))
    project.misbehave("scheduler", fault)
    pulsard.start(*ON_CPU)
    wait_for(project.outcomes, "the next reply's task")
    assert project.outcomes() == {"a_0": (5, 0)}
    assert cause in pulsard.log()


def test_a_reply_cannot_multiply_its_size_by_references(pulsard, project, tmp_path):
    workunit = f"<workunit><name>w</name><app_name>{APP}</app_name>{REFERENCES}</workunit>"
    results = numbered("<result><name>r{}</name><wu_name>w</wu_name></result>", 100)
    reply = faults.reply(f"<scheduler_reply>{LONG_FILE}{workunit}{results}</scheduler_reply>")
    assert_goes_on(pulsard, project, tmp_path, reply, "67108864 bytes in a reply")


def test_a_replys_headers_are_bounded(pulsard, project, tmp_path):
    reply = faults.reply("", **{f"X_{number}": "a" * 1000 for number in range(1000)})
    assert_goes_on(pulsard, project, tmp_path, reply, "headers are longer than 262144 bytes")


def post(pulsard, body, length=None):
    """The status and the body of the answer."""
    token = (pulsard.state / "token").read_text().strip()
    head = f"POST /api/pause HTTP/1.0\r\nAuthorization: Bearer {token}\r\n"
    with socket.socket(socket.AF_UNIX) as stream:
        stream.connect("api.sock")
        stream.sendall(f"{head}Content-Length: {length or len(body)}\r\n\r\n{body}".encode())
        answer = stream.makefile().read()
    return int(answer.split()[1]), answer.partition("\n\n")[2]


def test_the_api_refuses(pulsard, monkeypatch):
    pulsard.start("--backend", "cpu")
    monkeypatch.chdir(pulsard.state)  # a socket's path is short
    assert post(pulsard, "", 32 * MIB + 1)[0] == 413
    for body, cause in [
        ('{"a": [' + "{}," * 1_000_000 + "{}]}", "more values than the limit of 250000"),
        ('{"a": ' + "[" * 3000 + "]" * 3000 + "}", "depth"),
    ]:
        status, answer = post(pulsard, body)
        assert status == 400 and cause in answer
    assert pulsard.status()["orders"] == []
    assert post(pulsard, json.dumps({"text is no value": '",' * 600_000}))[0] == 200


def test_idle_connections_give_way_to_new_ones(pulsard, monkeypatch):
    pulsard.start("--backend", "cpu")
    monkeypatch.chdir(pulsard.state)
    with ExitStack() as stack:
        streams = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(300)]
        for stream in streams:
            stream.connect("api.sock")
            stream.settimeout(PATIENCE_S)
        assert [stream.recv(1) for stream in streams[:-256]] == [b""] * (300 - 256)
        streams[-256].sendall(b"GET /api/status HTTP/1.0\r\n\r\n")
        assert streams[-256].makefile().read().split()[1] == "200"
        for _ in range(300):  # those that have closed take no room
            assert post(pulsard, "[]")[0] == 400
        streams[-255].sendall(b"GET /api/status HTTP/1.0\r\n\r\n")
        assert streams[-255].makefile().read().split()[1] == "200"
