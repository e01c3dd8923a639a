"""The command line and the API, as users and scripts meet them."""

import csv
import http.client
import json
import socket
import subprocess

import pytest
from daemon import ON_CPU, free_port
from samples import assert_pulsar_found, make_unit, read_result


def refusal(pulsard, *words):
    result = pulsard.command(*words, check=False)
    assert result.returncode != 0
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.parametrize("running", [False, True])
def test_submit_refuses_all_or_nothing(pulsard, tmp_path, running):
    if running:
        pulsard.start("--backend", "cpu")
    (tmp_path / "other").mkdir()
    unit, twin, fresh = make_unit(tmp_path), make_unit(tmp_path / "other"), make_unit(tmp_path, "fresh")
    submit = ("submit", *unit.flags, fresh.series)
    assert "missing.bin4" in refusal(pulsard, *submit, "missing.bin4")
    assert "none.bank" in refusal(pulsard, *submit, "-t", "none.bank")
    assert "-P" in refusal(pulsard, *submit, "-P", "lots")
    assert "--frob" in refusal(pulsard, *submit, "--frob")
    assert "would both give" in refusal(pulsard, *submit, unit.series, twin.series)
    pulsard.command("submit", *unit.flags, unit.series)
    assert "already the output" in refusal(pulsard, *submit, twin.series, "--out-dir", "other/..")
    (tmp_path / "fresh.cand").write_text("precious")
    assert "already exists" in refusal(pulsard, *submit)
    assert pulsard.status()["counts"]["ready"] == 1


def test_wait_and_the_forms_of_report(pulsard, tmp_path):
    unit = make_unit(tmp_path, '=SUM(1,2)"\x1b[31m')
    pulsard.start(*ON_CPU)
    pulsard.command("submit", *unit.flags, "--out-dir", "new/out", "--wait", unit.series)
    assert_pulsar_found(read_result(tmp_path / "new/out" / (unit.series.stem + ".cand")))
    (tmp_path / "junk.bin4").write_text("junk")
    assert "junk.bin4" in refusal(pulsard, "submit", *unit.flags, "--wait", "junk.bin4")

    rows = list(csv.DictReader(pulsard.command("report", "--csv").stdout.splitlines()))
    assert [row["state"] for row in rows] == ["done", "failed"]
    assert rows[0]["task"].startswith("'=SUM(1,2)\"")
    assert float(rows[0]["gpu_s"]) == pytest.approx(pulsard.report()[0]["gpu_s"])
    table = pulsard.command("report").stdout
    assert "=SUM(1,2)" in table
    assert "\x1b" not in table
    assert "no task is ready" in pulsard.command("status").stdout
    assert "chosen" in pulsard.command("devices").stdout


@pytest.mark.parametrize("joint", "-_")
def test_submit_spells_long_flags_as_the_search_does(pulsard, build, tmp_path, joint):
    unit = make_unit(tmp_path)
    values = {"template-bank-file": unit.bank, "zaplist-file": unit.zap, "false-alarm": 0.5}
    flags = ["--whitening", *(f"--{name.replace('-', joint)}={value}" for name, value in values.items())]
    search = [build / "pulsard-search", "--backend", "cpu", "-i", unit.series, "-o", tmp_path / "alone"]
    subprocess.run(search + flags, check=True)
    pulsard.command("submit", *flags, unit.series)
    pulsard.run_until_idle(*ON_CPU)
    assert read_result(tmp_path / "sample.cand") == read_result(tmp_path / "alone")


def test_wait_says_that_no_device_can_be_used(pulsard, tmp_path):
    unit = make_unit(tmp_path)
    pulsard.start(*ON_CPU).command("pause")
    argv = pulsard.argv("submit", *unit.flags, "--wait", unit.series)
    with subprocess.Popen(argv, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as waiting:
        said = waiting.stderr.readline()
        pulsard.command("resume")
        assert waiting.stderr.read() == ""
    assert "waiting for a device" in said
    assert waiting.returncode == 0


def test_attach_says_when_no_daemon_would_fetch(pulsard, project):
    assert "'pulsard run'" in project.attach(pulsard).stderr
    assert project.attach(pulsard.start("--backend", "cpu")).stderr == ""


@pytest.mark.parametrize("words", ["project suspend local", "task cancel a-1"])
def test_an_action_in_the_wrong_place_is_wrong_usage(pulsard, words):
    result = pulsard.command(*words.split(), check=False)
    assert result.returncode == 2
    assert "the action comes last" in result.stderr


def test_mistakes_in_flags_and_configuration(pulsard):
    assert "--trace" in refusal(pulsard, "run", "--until-idle", "--trace", "absent/trace.json")
    assert "--tasks-per-gpu" in refusal(pulsard, "run", "--tasks-per-gpu", "0")
    assert "--http" in refusal(pulsard, "run", "--http", "nowhere")
    assert "frob" in refusal(pulsard, "frob")
    assert "submit" in pulsard.command("--help").stdout
    assert "--until-idle" in pulsard.command("run", "--help").stdout
    pulsard.configure("# one\n# two\nsync = sometimes\n")
    assert "pulsard.conf:3" in refusal(pulsard, "run")


def test_the_api_on_tcp_guards_changes(pulsard):
    port = free_port()
    pulsard.start(*ON_CPU, "--http", f"127.0.0.1:{port}")

    def ask(method, path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        assert isinstance(json.load(reply), dict)
        connection.close()
        return reply.status

    token = (pulsard.state / "token").read_text()
    assert ask("GET", "/api/status", Origin=f"http://127.0.0.1:{port}") == 200
    assert ask("GET", "/api/status", Host="example.invalid") == 403
    assert ask("GET", "/api/status", Origin="http://example.invalid") == 403
    assert ask("GET", "/api/nothing") == 404
    assert ask("POST", "/api/submit") == 401
    assert ask("POST", "/api/submit", Authorization="Bearer " + "0" * len(token)) == 401
    assert ask("POST", "/api/submit", Authorization="Bearer " + token) == 400


def test_an_ipv4_caller_of_an_ipv6_socket_is_not_foreign(pulsard):
    try:
        with socket.create_server(
            ("::ffff:127.0.0.2", 0), family=socket.AF_INET6, dualstack_ipv6=True
        ) as probe:
            port = probe.getsockname()[1]
    except (OSError, ValueError):
        pytest.skip("this host has no IPv6")
    pulsard.start(*ON_CPU, "--http", f"[::ffff:127.0.0.2]:{port}")
    connection = http.client.HTTPConnection("127.0.0.2", port, timeout=60)
    connection.request("GET", "/api/status")
    assert connection.getresponse().status == 200
    connection.close()


def test_a_port_that_is_taken_is_a_warning(pulsard):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        pulsard.start(*ON_CPU, "--http", f"127.0.0.1:{taken.getsockname()[1]}")
        assert pulsard.status()["running"]
    assert "cannot listen" in pulsard.log()
