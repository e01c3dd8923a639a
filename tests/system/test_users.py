"""The users of one service can neither see nor touch what is another's."""

import json
import subprocess
import uuid
from pathlib import Path

import pytest
from daemon import free_port, wait_for
from samples import make_unit
from service import ALICE, BOB, SERVICE, STRANGER, as_user, running_service

SECRET = "hunter2"


@pytest.fixture
def service(build):
    http, gui_rpc = free_port(), free_port()
    configuration = (
        f'http = "127.0.0.1:{http}"\ngui_rpc = "127.0.0.1:{gui_rpc}"\napp_read_paths = "/{SECRET}"\n'
        f'app_environment = "LICENCE={SECRET}"\napp "a" {{ app_environment = "A=1 B=\'x {SECRET}\'" }}\n'
    )
    with running_service(build, configuration) as instance:
        instance.http, instance.gui_rpc = http, gui_rpc
        yield instance


def curl(uid, *words, stdin=""):
    command = [*as_user(uid), "curl", "-s", "--noproxy", "*", *words]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


def look(service, uid, path):
    return curl(uid, f"http://127.0.0.1:{service.http}/{path}")


def post(service, uid, route, body):
    token = (service.state / "token").read_text()
    url = f"http://127.0.0.1:{service.http}/api/{route}"
    return json.loads(curl(uid, "--oauth2-bearer", token, "-d", json.dumps(body), url))


def read_messages(service, uid):
    script = 'exec 3<>/dev/tcp/127.0.0.1/$0; cat >&3; read -r -d "$1" reply <&3; echo "$reply"'
    request = "<boinc_gui_rpc_request><get_messages/></boinc_gui_rpc_request>\x03"
    command = [*as_user(uid), "bash", "-c", script, str(service.gui_rpc), "\x03"]
    return subprocess.run(command, input=request, capture_output=True, text=True, check=True).stdout


def submit(service, uid, *words, status=0):
    unit = make_unit(service.home(uid))
    service.by(uid, "submit", *unit.flags, *words, unit.series, status=status)
    return unit


def test_a_soft_link_does_not_lead_to_anothers_series(service):
    submit(service, ALICE)
    (series,) = service.state.glob("spool/*/series/*")
    unit = make_unit(service.home(BOB))
    unit.series.write_text(f"<soft_link>{series}</soft_link>\n")
    service.by(BOB, "submit", *unit.flags, "--wait", unit.series, status=1)
    assert not (service.home(BOB) / "sample.cand").exists()


def test_the_configuration_stays_private(service):
    assert "LICENCE=(hidden)" in look(service, STRANGER, "api/config")
    assert f"={SECRET}" not in look(service, SERVICE, "api/config")
    service.config.write_text(f'app_environment = "LICENCE= {SECRET}"\n')
    service.command("--config", "/dev/null", "reload", check=False)
    assert SECRET in look(service, SERVICE, "api/status")
    for path in ("api/config", "api/status", "metrics"):
        assert SECRET not in look(service, STRANGER, path)
    assert SECRET not in service.by(STRANGER, "config").stdout


def test_the_log_needs_the_password_or_the_services_user(service):
    assert "is running on" in read_messages(service, SERVICE)
    assert "<unauthorized/>" in read_messages(service, STRANGER)


def test_only_its_owner_root_and_the_service_may_touch_a_task(service):
    service.command("pause")
    submit(service, ALICE)
    for action in ("cancel", "suspend", "resume", "retry"):
        assert "another user's" in service.by(BOB, "task", "sample-1", action, status=1).stderr
    forged = {"names": ["sample-1"], "action": "cancel", "caller": ALICE}
    assert "another user's" in post(service, BOB, "task", forged)["error"]
    assert "done" in post(service, ALICE, "task", forged)
    assert "another user's" in service.by(BOB, "task", "sample-1", "retry", status=1).stderr
    service.by(0, "task", "sample-1", "retry")
    service.by(BOB, "task", "sample-1", "cancel", status=1)
    service.by(ALICE, "task", "sample-1", "suspend")
    service.command("task", "sample-1", "cancel")


def test_candidates_paths_and_errors_are_their_owners(service):
    (service.home(ALICE) / "bad.bin4").touch()
    submit(service, ALICE, "--wait", "bad.bin4", status=1)
    wait_for(lambda: "frequency_hz" in look(service, ALICE, "api/recent"), "the candidates")
    service.command("pause")
    submit(service, ALICE, "--out-dir", "again")
    for path in ("api/recent", "api/report", "api/status", "api/candidates?id=2"):
        own, others = (look(service, uid, path) for uid in (ALICE, BOB))
        assert "spool" in own or "frequency_hz" in own
        assert "spool" not in others and "frequency_hz" not in others
    assert "spool" not in service.by(STRANGER, "report", "--json").stdout


def test_the_daemons_rights_do_not_become_the_submitters(service):
    submit(service, ALICE, "--out-dir", "found")
    (batch,) = service.batches()
    piece = {"batch": str(uuid.uuid4()), "kind": "series", "name": "b.bin4", "offset": 0, "data": "AAAA"}
    own = post(service, BOB, "spool/put", piece)
    body = {"batch": piece["batch"], "files": [own["path"]], "bank": own["path"], "out_dir": own["out_dir"]}
    dat = post(service, BOB, "spool/put", piece | {"name": "c.dat"})
    link = service.folder / "link.bin4"
    link.symlink_to(own["path"])  # which could lead elsewhere by the time of the search
    for beyond in (
        {"files": [str(link)]},
        {"files": [str(next(batch.glob("series/*")))]},
        {"bank": str(service.config)},
        {"zap": str(service.state / "missing")},
        {"files": [dat["path"]], "known": str(service.config)},
        {"out_dir": str(service.state / "checkpoints")},
        {"out_dir": f"{own['out_dir']}/../../{batch.name}/out/planted"},
    ):
        assert "not in your batch" in post(service, BOB, "submit", body | beyond)["error"]
    assert not Path(batch, "out/planted").exists()
    assert "flags" in post(service, BOB, "submit", body | {"flags": ["-t", str(link)]})["error"]
    among_flags = {"files": [dat["path"]], "flags": ["--known", str(service.config)]}
    assert "among the flags" in post(service, BOB, "submit", body | among_flags)["error"]
    assert "tasks" in post(service, BOB, "submit", body)
    assert "tasks" in post(service, 0, "submit", body | {"files": [str(link)]})
