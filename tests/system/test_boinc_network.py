"""Bad networks and servers, and the moving of files."""

import gzip
import os
import random
import re
import shutil
import ssl
import subprocess
import threading
import zlib

import faults
import pytest
from daemon import ON_CPU, wait_for
from disk import Disk
from loopback import KEY, File, Handler, Project, Reply, tags
from samples import make_unit

SUCCESS = {"a_0": (5, 0)}
BIG = random.Random(1).randbytes(3 << 20)
QUICK = "retry_seconds = 0.02\nnetwork_timeout_seconds = 2\n"


@pytest.fixture
def job(pulsard, project, tmp_path):
    """One task, waiting at an attached project."""
    pulsard.configure(QUICK + "max_transfers = 1\n")
    project.delay_s = 0
    project.attach(pulsard)
    return project.add_search("a", make_unit(tmp_path, templates=4))


def ranges(project, name):
    return [headers.get("Range") for _, path, headers, _ in project.calls if path.endswith(f"/{name}")]


BAD_REPLIES = {
    "cut": ([faults.cut(0.9)], "bytes (remaining|missing)"),
    "cut unseen": ([faults.cut(0.99, honest=False)], "cut short"),
    "stall": ([faults.stall()], "Operation t"),
    "endless": ([faults.endless()], "longer than 16777216 bytes"),
    "trickle": ([faults.trickle()], "timed out"),
    "redirect loop": ([faults.redirect()] * 11, r"Maximum \(10\) redirects"),
    "login page": ([faults.login_page()], "login page"),
    "bomb": ([faults.encoded_bomb()], "longer than 16777216 bytes"),
    "nesting": ([faults.reply("<scheduler_reply>" + "<a>" * 100_000)], "nested more than 64"),
    "server error": ([faults.reply("oops", 500)], "HTTP status 500"),
}


@pytest.mark.parametrize("kind", BAD_REPLIES)
def test_a_bad_reply_changes_nothing(pulsard, project, job, kind):
    misbehaviour, words = BAD_REPLIES[kind]
    project.misbehave("scheduler", *misbehaviour)
    assert len(pulsard.run_until_idle(*ON_CPU)) == 1
    assert project.outcomes() == SUCCESS
    assert re.search(words, pulsard.log())
    retry = next(request for request in project.requests if request.findtext("rpc_seqno") == "1")
    assert (retry.findtext("hostid"), retry.findall("other_results/*")) == ("0", [])


def test_a_report_is_repeated_until_acknowledged(pulsard, project, job):
    down = faults.reply(tags(scheduler_reply=tags(request_delay=0.3, project_is_down=True)))
    deaf = faults.reply(tags(scheduler_reply=tags(userid=7)))
    pulsard.configure(QUICK + "work_buffer_hours = 0")
    project.misbehave("scheduler", None, down, deaf, faults.cut())
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == SUCCESS
    assert sum(b"<result>" in call[3] for call in project.calls) >= 3


def test_a_server_that_cannot_be_reached_ends_until_idle(pulsard, project, job):
    project.misbehave("page", *[faults.login_page()] * 5)
    assert pulsard.run_until_idle(*ON_CPU) == []
    assert "names no BOINC scheduler" in pulsard.log()


@pytest.mark.parametrize("kind", ["page", "scheduler", "download", "upload"])
def test_redirects_are_followed(pulsard, project, job, kind):
    project.misbehave(kind, faults.redirect(301))
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == SUCCESS
    assert "warning" not in pulsard.log()


def test_a_proxy_is_used(pulsard, project, tmp_path):
    """The loopback project takes a proxy's requests for its own, so it can stand for one."""
    with Project("Behind") as behind:
        project.server.RequestHandlerClass = faults.DigestProxy
        pulsard.configure(f'proxy = "http://ada:secret@127.0.0.1:{project.server.server_port}"')
        pulsard.env |= {"no_proxy": "", "NO_PROXY": ""}
        behind.attach(pulsard)
        pulsard.run_until_idle(*ON_CPU)
        assert (behind.calls, project.calls[0][1]) == ([], behind.url)


def make_certificate(pem, name):
    make = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -addext"
    make = [*make.split(), "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run(make, check=True, capture_output=True)
    return pem


@pytest.fixture
def pem(tmp_path):
    return make_certificate(tmp_path / "server.pem", "loopback")


def test_a_move_to_https_is_followed(pulsard, project, pem):
    pulsard.configure(f'ca_file = "{pem}"')
    project.attach(pulsard)
    secure_url = project.url.replace("http:", "https:")
    project.misbehave("scheduler", faults.reply(tags(scheduler_reply=tags(userid=7, master_url=secure_url))))
    pulsard.run_until_idle(*ON_CPU)
    assert "has moved" in pulsard.log()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    project.server.get_request = lambda: (
        context.wrap_socket(project.server.socket.accept()[0], server_side=True),
        None,
    )
    project.url = secure_url
    for _ in range(2):
        pulsard.run_until_idle(*ON_CPU)
    assert (project.count("page"), len(project.requests)) == (2, 2)


def test_a_move_to_another_address_is_followed(pulsard, project, job):
    with Project() as new:
        project.misbehave("scheduler", faults.reply(tags(scheduler_reply=tags(userid=7, master_url=new.url))))
        new.unsent.append(job)
        for _ in range(2):
            pulsard.run_until_idle(*ON_CPU)
        assert f"has moved to {new.url}" in pulsard.log()
        assert new.outcomes() == SUCCESS
        assert f"again to {project.url}" in pulsard.command("attach", new.url, "--key", KEY).stdout


def test_a_move_from_https_to_http_is_named_and_not_followed(pulsard, project, pem):
    pulsard.configure(f'ca_file = "{pem}"')
    with Project(certificate=pem) as secure:
        secure.attach(pulsard)
        secure.extra = tags(master_url=project.url)
        for _ in range(2):
            pulsard.run_until_idle(*ON_CPU)
    assert f"{project.url}, which is not followed" in pulsard.log()
    assert project.calls == []


def test_certificates_are_verified(pulsard, project, pem, tmp_path):
    with Project(certificate=pem) as secure:
        secure.add_search("a", make_unit(tmp_path, templates=4))
        secure.attach(pulsard)
        pulsard.configure(QUICK)
        assert pulsard.run_until_idle(*ON_CPU) == []
        assert "certificate" in pulsard.log()
        assert secure.calls == []

        pulsard.configure(QUICK + f'ca_file = "{pem}"')
        secure.misbehave("scheduler", faults.reply("", 307, Location=f"{project.url}cgi"))
        pulsard.run_until_idle(*ON_CPU)
        assert secure.outcomes() == SUCCESS
        assert project.calls == [], "the key never goes on to plain HTTP"


def test_ca_file_replaces_the_trust_of_the_system(pulsard, pem, tmp_path):
    if subprocess.run(["unshare", "-cm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    (trusted := tmp_path / "trusted").mkdir()
    shutil.copy(pem, trusted / "ca-certificates.crt")
    subprocess.run(["openssl", "rehash", trusted], check=True)
    other = make_certificate(tmp_path / "other.pem", "other")
    mount = f'mount --bind {trusted} /etc/ssl/certs && exec "$@"'
    within = ["unshare", "-cm", "--keep-caps", "sh", "-c", mount, "-"]
    with Project(certificate=pem) as secure:
        secure.attach(pulsard)
        for ca_file in other, "":
            pulsard.configure(QUICK + f'ca_file = "{ca_file}"')
            run = [*within, *pulsard.argv("run", "--until-idle", *ON_CPU)]
            subprocess.run(run, env=os.environ | pulsard.env, check=True, timeout=60)
            assert bool(secure.calls) == (not ca_file)


# With whether each request resumes. From where varies: at a cut, libcurl 8.5 drops what it held in a pause.
BAD_DOWNLOADS = {
    "cut": ([faults.cut()], [False, True]),
    "stall": ([faults.stall()], [False, True]),
    "range ignored": ([faults.cut(), faults.ignore_range()], [False, True]),
    "wrong range": ([faults.cut(), faults.reply(BIG[: 3 << 19], 206)], [False, True, False]),
    "cut unseen": ([faults.cut(honest=False)], [False, False]),
    "login page": ([faults.login_page()], [False, False]),
    "busy": ([faults.reply("busy", 503)] * 5, [False] * 6),
}


@pytest.mark.parametrize("kind", BAD_DOWNLOADS)
def test_a_download_survives(pulsard, project, job, kind):
    misbehaviour, expected = BAD_DOWNLOADS[kind]
    job.inputs = [File("big", BIG, info={"sticky": True}), *job.inputs]
    project.misbehave("download", *(faults.only_for("download", "/big", fault) for fault in misbehaviour))
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == SUCCESS
    assert [asked is not None for asked in ranges(project, "big")] == expected
    assert (project.folder(pulsard) / "big").read_bytes() == BIG


def test_a_download_resumes_after_a_restart(pulsard, project, job):
    job.inputs = [File("big.dat", BIG), *job.inputs]
    project.misbehave("download", faults.stall())
    pulsard.start(*ON_CPU)
    wait_for(lambda: any(part.stat().st_size for part in pulsard.state.glob("transfers/*/big*")), "a part")
    assert pulsard.stop() == 0
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == SUCCESS
    assert [asked is not None for asked in ranges(project, "big.dat")] == [False, True]


def test_a_task_may_have_many_files(pulsard, project, job):
    job.inputs += [File(f"part{number}", b"x") for number in range(60)]
    pulsard.run_until_idle(*ON_CPU)
    assert (project.outcomes(), project.count("download")) == (SUCCESS, 63)


def test_mirrors_are_tried_in_turn(pulsard, project, job):
    project.downloads["damaged"] = bytes(len(job.inputs[0].data))
    job.inputs[0].mirrors = (f"{project.url}download/absent", f"{project.url}download/damaged")
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == SUCCESS
    assert [len(ranges(project, name)) for name in ("absent", "damaged", "a.bin4")] == [1, 1, 1]


@pytest.mark.parametrize("kind", ["gzip", "encoding", "endless"])
def test_a_download_cannot_outgrow_its_stated_size(pulsard, project, job, kind):
    job.inputs[0] = File("big.bin4", bytes(1 << 20), "in.bin4", {"url": None} if kind == "gzip" else {})
    if kind == "gzip":
        job.inputs[0].info["gzipped_url"] = f"{project.url}download/bomb"
        project.downloads["bomb"] = faults.bomb(500)
    else:
        project.misbehave("download", faults.endless() if kind == "endless" else faults.encoded_bomb())
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": (1, -186)}
    assert "its stated size" in project.log_of("a_0")
    assert not list(pulsard.state.glob("transfers/*/big*"))


ENCODINGS = {
    "gzip": lambda: faults.bomb(1) * 2,
    "deflate": lambda: zlib.compress(bytes(2 << 20)),
    "identity": lambda: bytes(2 << 20),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_encoded_download_is_decoded_and_a_garbled_one_tried_again(pulsard, project, job, encoding):
    job.inputs.insert(0, File("big", bytes(2 << 20)))
    page = faults.reply(gzip.compress(b"<html>Sign in"), Content_Type="text/html", Content_Encoding="gzip")
    garbled = faults.reply("no gzip", Content_Encoding="gzip")
    whole = faults.reply(ENCODINGS[encoding](), Content_Encoding=encoding)
    project.misbehave("download", *(faults.only_for("download", "/big", f) for f in (page, garbled, whole)))
    pulsard.run_until_idle(*ON_CPU)
    assert (project.outcomes(), ranges(project, "big")) == (SUCCESS, [None] * 3)
    assert "a web page came" in pulsard.log() and "cannot be decoded" in pulsard.log()


def test_a_download_may_decode_to_more_than_libcurl_holds_in_a_pause(pulsard, project, job):
    zeros = bytes(100 << 20)
    job.inputs.insert(0, File("big", zeros))
    packed = faults.reply(gzip.compress(zeros), Content_Encoding="gzip")
    project.misbehave("download", faults.only_for("download", "/big", packed))
    pulsard.run_until_idle(*ON_CPU)
    assert (project.outcomes(), ranges(project, "big")) == (SUCCESS, [None])


class Hasty(Handler):
    """Redirects a large request without waiting for its body, which it then drains, as web servers do."""

    def do_POST(self):
        if int(self.headers.get("Content-Length", 0)) < len(BIG) or self.path.count("moved") == 3:
            super().do_POST()
        else:
            self.send(Reply(b"moved", 301, {"Location": self.path + "?moved", "Connection": "close"}))
            self.rfile.read(int(self.headers["Content-Length"]))


def test_an_upload_follows_redirects_that_come_while_its_file_is_read(build, pulsard, project, job, tmp_path):
    def plant(handler, answer):
        (project.folder(pulsard) / "a_1").write_bytes(BIG)
        handler.send(answer())

    pulsard.env |= Disk(build, tmp_path).env | {"DISK_ROOT": str(project.folder(pulsard)), "DISK_SEEKS": "1"}
    job.outputs.append(File("a_1", open_name="more"))
    project.server.RequestHandlerClass = Hasty
    project.misbehave("upload", plant)
    pulsard.run_until_idle(*ON_CPU)
    assert "warning" not in pulsard.log()
    assert (project.outcomes(), project.uploads["a_1"]) == (SUCCESS, BIG)


def test_downloads_run_in_parallel(pulsard, project, job):
    pulsard.configure("max_transfers = 2")
    project.misbehave("download", *[faults.stall()] * 3)
    pulsard.start(*ON_CPU)
    wait_for(lambda: project.count("download") == 2, "two downloads")
    assert [each["active"] for each in pulsard.status()["projects"][1]["transfers"]] == [True, True, False]
    assert pulsard.stop() == 0


@pytest.mark.parametrize("packed", [False, True])
def test_an_upload_resumes(pulsard, project, job, packed):
    """The search writes no large result, so one is put in the place of an output that it leaves alone."""

    def plant(handler, answer):
        (project.folder(pulsard) / "a_1").write_bytes(BIG)
        handler.send(answer())

    job.outputs.append(File("a_1", open_name="more", info={"gzip_when_done": packed}))
    busy = faults.reply(tags(data_server_reply=tags(status=1, message="Uploads are disabled.")))
    cut = faults.keep_part_of_upload(300_000)
    trouble = [faults.login_page(), faults.reply("", 404), busy, faults.redirect(307)]
    project.misbehave(
        "upload", plant, *(faults.only_for("upload", "<name>a_1<", each) for each in [cut, *trouble])
    )
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == SUCCESS
    assert (gzip.decompress if packed else bytes)(project.uploads["a_1"]) == BIG
    assert any(b"<offset>300000</offset>" in call[3][:1000] for call in project.calls)


def test_a_link_in_place_of_an_output_is_not_followed(pulsard, project, job):
    def plant(handler, answer):
        (project.folder(pulsard) / "a_1").symlink_to(pulsard.config)
        handler.send(answer())

    job.outputs.append(File("a_1", open_name="more"))
    project.misbehave("upload", plant)
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == {"a_0": (3, 0)}
    assert "a_1" not in project.uploads


def test_sticky_files_stay_until_the_project_lets_them_go(pulsard, project, job, tmp_path):
    bank = job.inputs[1].name
    job.inputs.append(File("brief", b"x", info={"sticky": True, "sticky_lifetime": 3600}))
    pulsard.run_until_idle(*ON_CPU)
    project.add_search("b", make_unit(tmp_path, templates=4))
    pulsard.run_until_idle(*ON_CPU)
    assert (len(ranges(project, f"{bank}.gz")), ranges(project, bank)) == (1, [])
    assert {name.text for name in project.requests[-1].findall("file_info/name")} == {bank, "brief"}

    project.extra = tags(delete_file_info=bank) + tags(delete_file_info="../../token")
    project.clock_ahead_s = 7200
    pulsard.run_until_idle(*ON_CPU)
    assert list(project.folder(pulsard).iterdir()) == []


def test_downloads_wait_for_room_on_the_disk(pulsard, project, job):
    job.inputs.append(File("big", BIG))
    pulsard.configure(QUICK + "disk_limit_gb = 0.002")
    pulsard.start(*ON_CPU)
    wait_for(lambda: "big: there is no room" in pulsard.command("status").stdout, "the reason")
    pulsard.stop()
    assert ranges(project, "big") == []
    pulsard.configure(QUICK)
    pulsard.run_until_idle(*ON_CPU)
    assert project.outcomes() == SUCCESS


@pytest.mark.parametrize("kind", ["scheduler", "download", "upload"])
def test_a_project_can_be_detached_in_mid_transfer(pulsard, project, job, kind):
    pulsard.env["MALLOC_PERTURB_"] = "165"  # so that freed memory does not go on working
    job.inputs.insert(0, File("big", BIG))
    reached = threading.Event()
    project.misbehave(kind, *[faults.stall(reached)] * 5)
    pulsard.start(*ON_CPU)
    wait_for(reached.is_set, "the transfer")
    for _ in range(2 if kind == "upload" else 1):  # the second gives up the result
        pulsard.command("project", project.url, "detach")
    wait_for(lambda: len(pulsard.status()["projects"]) == 1, "the project to go")
    wait_for(lambda: not [*pulsard.state.glob("projects/*"), *pulsard.state.glob("transfers/*")], "its files")
    assert kind != "download" or project.outcomes() == {"a_0": (6, 203)}
    assert pulsard.stop() == 0


@pytest.mark.parametrize("kind", ["upload", "scheduler"])
def test_a_detach_waits_for_a_finished_result(pulsard, project, job, kind):
    def fail_from_now_on(handler, _):
        project.misbehave(kind, *[faults.reply(b"busy", 503)] * 1000)
        handler.close_connection = True

    project.misbehave("upload", fail_from_now_on)
    pulsard.start(*ON_CPU)
    wait_for(lambda: project.count("upload"), "the task to finish")
    pulsard.command("project", project.url, "detach")
    pulsard.kill()
    tries = project.count(kind)
    pulsard.start(*ON_CPU)
    wait_for(lambda: project.count(kind) > tries + 1, "more failures")
    assert "detach it again" in pulsard.command("status").stdout
    project.faults.clear()
    wait_for(lambda: len(pulsard.status()["projects"]) == 1, "the project to go")
    assert project.outcomes() == SUCCESS


def test_a_task_that_is_aborted_leaves_its_download_to_others(pulsard, project, job, tmp_path):
    other = project.add_search("b", make_unit(tmp_path, templates=4))
    for each in job, other:
        each.inputs.insert(0, File("big", BIG))
    reached = threading.Event()
    project.misbehave("download", faults.stall(reached))
    pulsard.start(*ON_CPU, "--until-idle")
    wait_for(reached.is_set, "the transfer")
    pulsard.command("task", "a_0", "cancel")
    assert pulsard.wait() == 0
    assert project.outcomes() == {"a_0": (6, 203), "b_0": (5, 0)}
