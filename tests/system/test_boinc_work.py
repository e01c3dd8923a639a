"""Work from a project: fetched, searched by the built-in search, uploaded and reported."""

import random
import subprocess
import threading
import time

import faults
import pytest
from astronomy import search, signal, write_dat
from daemon import ON_CPU, wait_for
from loopback import APP, SEARCH_FLAGS, File, Project, demand, md5
from samples import assert_pulsar_found, make_unit, parse_result, read_result

SUCCESS = (5, 0)
TASKS_UNDER_KILLS = 10


@pytest.fixture
def unit(tmp_path):
    return make_unit(tmp_path)


def test_work_is_fetched_searched_uploaded_and_reported(pulsard, project, unit, build, tmp_path):
    project.delay_s, project.per_reply = 0.5, 2
    for name in "abc":
        project.add_search(name, unit)
    assert "anonymous platform" in project.attach(pulsard).stdout
    report = pulsard.run_until_idle(*ON_CPU)

    assert project.outcomes() == {"a_0": SUCCESS, "b_0": SUCCESS, "c_0": SUCCESS}
    assert {(row["project"], row["app"], row["state"]) for row in report} == {("Loopback", APP, "done")}
    subprocess.run(
        [build / "pulsard-search", "--backend", "cpu", *unit.arguments(tmp_path / "own")], check=True
    )
    result = project.uploads["a_0_out"]
    assert parse_result(result.decode()) == read_result(tmp_path / "own")
    assert b"% User: 7 (Ada & co)" in result
    assert project.reported["a_0"].findtext("file_info/md5_cksum") == md5(result)
    assert float(project.reported["a_0"].findtext("final_elapsed_time")) > 0
    assert project.too_soon == 0
    assert [path.suffix for path in project.folder(pulsard).iterdir()] == [".bank"], "only sticky files stay"
    assert not list(pulsard.state.glob("slots/*")) + list(pulsard.state.glob("transfers/*/*"))


@pytest.mark.parametrize(
    "flags",
    [
        "-l a.zap --zap-kind peasoup --velocity 0.005 --fmin 20",
        "--no-whitening -t a.bank --bank-kind 3d-peasoup",
    ],
)
def test_an_astronomers_flags_reach_the_built_in_search(
    pulsard, project, build, tmp_path, monkeypatch, flags
):
    monkeypatch.chdir(tmp_path)
    series = write_dat(tmp_path / "a.dat", signal())
    (tmp_path / "a.zap").write_text("74.6 0.5\n")
    (tmp_path / "a.bank").write_text("0.3 0.002 1\n")
    names = ("a.dat", "a.inf", "a.zap", "a.bank")
    inputs = [File(f"x_{name}", (tmp_path / name).read_bytes(), name) for name in names]
    project.add_job("a", APP, f"-i a.dat -o out {flags}", inputs)
    project.attach(pulsard)
    pulsard.run_until_idle(*ON_CPU)
    assert parse_result(project.uploads["a_0_out"].decode()) == search(build, series, *flags.split()) != []


def test_requests_keep_one_host_of_our_own(pulsard, project):
    project.attach(pulsard)
    for _ in range(3):
        assert pulsard.run_until_idle(*ON_CPU) == []
    numbers = [(request.findtext("hostid"), request.findtext("rpc_seqno")) for request in project.requests]
    assert numbers == [("0", "0"), ("1", "0"), ("1", "1")], "one reply without work ends --until-idle"
    assert {request.findtext("allow_multiple_clients") for request in project.requests} == {"1"}
    assert len({request.findtext("host_info/host_cpid") for request in project.requests}) == 1
    assert project.requests[0].findtext("platform_name") == "anonymous"
    assert demand(project.requests[0]) == [4 * 3600, 1]
    assert max(map(len, project.calls[-1][3].splitlines())) < 255


def test_the_servers_delay_outlasts_a_restart(pulsard, project):
    project.delay_s = 2
    project.attach(pulsard)
    pulsard.run_until_idle(*ON_CPU)
    pulsard.run_until_idle(*ON_CPU)
    assert (len(project.requests), project.too_soon) == (2, 0)


def test_several_projects_may_use_the_same_names(pulsard, project, tmp_path):
    with Project("Other") as other:
        for seed, each in enumerate((project, other)):
            each.add_search("same", make_unit(tmp_path, seed=seed))
            each.attach(pulsard)
        assert len(pulsard.run_until_idle(*ON_CPU)) == 2
        assert project.outcomes() == other.outcomes() == {"same_0": SUCCESS}
        ours, theirs = (parse_result(each.uploads["same_0_out"].decode()) for each in (project, other))
        assert ours != theirs


def test_flags_of_another_application_are_never_run(pulsard, project, unit):
    project.add_search("brp7", unit, "-i in.bin4 -o out -W --pb_min 3600 --mc_max 1.6 a<b & c")
    project.add_search("good", unit)
    project.attach(pulsard)
    report = {row["task"]: row for row in pulsard.run_until_idle(*ON_CPU)}
    assert project.outcomes() == {"brp7_0": (3, -185), "good_0": SUCCESS}
    assert "--pb_min" in report["brp7_0"]["error"]
    assert "use the project's application" in report["brp7_0"]["error"]
    assert report["brp7_0"]["started"] is None


def test_nothing_from_a_server_reaches_outside_its_folders(pulsard, project, unit, tmp_path):
    outside = tmp_path / "outside"
    project.add_search("reads", unit, SEARCH_FLAGS.replace("in.bin4", str(unit.series)))
    project.add_search("writes", unit, SEARCH_FLAGS.replace("-o out", f"-o {outside}"))
    project.add_search("extras", unit, f"{SEARCH_FLAGS} -c {outside} --times {outside} --cache-dir {outside}")
    project.add_search("input", unit).inputs.append(File("../../../outside", b"x", "x"))
    project.add_search("opened", unit).inputs.append(File("x", b"x", "../../../outside"))
    project.add_search("output", unit, outputs=[File("../../../outside", open_name="out")])
    project.add_search("volunteer", unit).inputs.append(File("app_info.xml", b"<app_info/>", "x"))
    project.add_search("link", unit).inputs[0].data = f"<soft_link>{unit.series}</soft_link>\n".encode()
    project.add_search("scheme", unit).inputs[0].info["url"] = f"file://{unit.series}"
    project.unsent[-1].deadline_s = 3  # it is never fetched, and so is given back
    project.attach(pulsard)
    pulsard.run_until_idle(*ON_CPU)
    refused = dict.fromkeys(("input_0", "opened_0", "output_0", "volunteer_0", "link_0"), (1, -186))
    others = {"reads_0": (3, -185), "writes_0": (3, -185), "extras_0": SUCCESS, "scheme_0": (6, 200)}
    assert project.outcomes() == refused | others
    assert not outside.exists()
    assert not (project.folder(pulsard) / "app_info.xml").exists()


@pytest.mark.parametrize("planted", ["set", "set/bank"])
def test_the_search_follows_no_link_in_place_of_an_input(pulsard, project, unit, tmp_path, planted):
    """The link comes while the series is still on its way."""
    (secret := tmp_path / "secret" / "set" / "bank").parent.mkdir(parents=True)
    secret.write_bytes(unit.bank.read_bytes())
    project.add_search("a", unit).inputs[1] = File("set/bank", unit.bank.read_bytes(), "bank")
    folder = project.folder(pulsard)

    def plant(handler, answer):
        wait_for((folder / "set/bank").exists, "the bank")
        (folder / planted).rename(folder / "aside")
        (folder / planted).symlink_to(tmp_path / "secret" / planted)
        handler.send(answer())

    project.misbehave("download", faults.only_for("download", "/a.bin4", plant))
    project.attach(pulsard)
    (record,) = pulsard.run_until_idle(*ON_CPU)
    assert record["state"] == "failed" and "No such file" in record["error"]


def test_a_bad_task_fails_alone(pulsard, project, unit):
    project.add_search("senseless", unit).inputs[0].data = b"not a series"
    project.add_search("md5", unit).inputs[0].info["md5_cksum"] = "0" * 32
    project.add_search("missing", unit).inputs[0].info["url"] = f"{project.url}download/nothing"
    project.add_search("big", unit, outputs=[File("big_out", open_name="out", info={"max_nbytes": 10})])
    project.add_search("refused", unit).outputs[0].info["xml_signature"] = "forged"
    project.add_search("unwritten", unit).outputs.append(File("unwritten_1", open_name="more"))
    project.add_search("good", unit).outputs.append(File("good_1", open_name="more", ref={"optional": True}))
    project.attach(pulsard)
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {
        "senseless_0": (3, 3),
        "md5_0": (1, -186),
        "missing_0": (1, -186),
        "big_0": (3, 0),
        "refused_0": (7, -187),
        "unwritten_0": (3, 0),
        "good_0": SUCCESS,
    }
    for name, code in ("md5_0", "-119"), ("big_0", "-131"), ("unwritten_0", "-161"):
        assert code in project.log_of(name)


@pytest.mark.parametrize(
    ("kind", "passed"), [("scheduler", 1), ("download", 0), ("upload", 0), ("scheduler", 2)], ids=str
)
def test_a_kill_at_each_step_loses_nothing(pulsard, project, unit, kind, passed):
    """The server has served the request, and the daemon dies before it has the reply."""
    project.attach(pulsard)
    project.misbehave(kind, *[None] * passed, faults.stall(reached := threading.Event()))
    pulsard.run_until_idle(*ON_CPU)
    project.add_search("a", unit)
    pulsard.start("--until-idle", *ON_CPU)
    wait_for(reached.is_set, f"the {kind}")
    pulsard.kill()
    assert [row["state"] for row in pulsard.run_until_idle(*ON_CPU)] == ["done"]
    assert project.outcomes() == {"a_0": SUCCESS}
    assert_pulsar_found(parse_result(project.uploads["a_0_out"].decode()))
    numbers = [int(request.findtext("rpc_seqno")) for request in project.requests[1:]]
    assert numbers == sorted(set(numbers))
    assert (len(project.hosts), project.too_soon) == (1, 0)


def test_kills_at_random_moments_lose_and_double_nothing(pulsard, project, unit):
    project.delay_s, project.per_reply = 0, 2
    names = [f"t{number}" for number in range(TASKS_UNDER_KILLS)]
    for name in names:
        project.add_search(name, unit)
    project.attach(pulsard)
    moments = random.Random(1)
    for _ in names:
        calls = len(project.calls) + moments.randint(1, 6)
        pulsard.start("--until-idle", *ON_CPU)
        wait_for(
            lambda calls=calls: len(project.calls) >= calls or pulsard.process.poll() is not None, "traffic"
        )
        time.sleep(moments.uniform(0, 0.1))
        pulsard.kill()
    report = pulsard.run_until_idle(*ON_CPU)
    assert sorted((row["task"], row["state"]) for row in report) == sorted(
        (f"{name}_0", "done") for name in names
    )
    assert set(project.outcomes().values()) == {SUCCESS}
    for name in names:
        result = project.uploads[f"{name}_0_out"]
        assert_pulsar_found(parse_result(result.decode()))
        assert project.reported[f"{name}_0"].findtext("file_info/md5_cksum") == md5(result)
