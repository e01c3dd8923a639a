"""GUI RPC, driven by BOINC's own boinccmd, and by a strict reader of XML."""

import hashlib
import re
import shutil
import socket
import stat
import subprocess
from contextlib import ExitStack
from xml.etree import ElementTree

import faults
import pytest
from daemon import PATIENCE_S, wait_for
from loopback import EMAIL, KEY, PASSWORD, md5, message, tags
from rig import FOREVER, HOSTILE, HOSTILE_PROJECT, HOSTILE_PROJECT_READ, Rig, add_job

LOOKS = [
    *("exchange_versions", "get_state", "get_results", "get_project_status", "get_simple_gui_info"),
    *("get_file_transfers", "get_statistics", "get_cc_status", "get_host_info", "get_disk_usage"),
    *("get_messages", "get_message_count"),
]
OTHERS = [
    *("get_notices", "acct_mgr_info", "get_project_init_status", "get_all_projects_list"),
    *("get_newer_version", "get_old_results", "get_global_prefs_working", "get_cc_config"),
    *("get_proxy_settings", "project_attach_poll"),
]
CHANGES = [
    *("project_attach", "project_update", "project_suspend", "project_resume", "project_nomorework"),
    *("project_allowmorework", "project_reset", "project_detach", "suspend_result", "resume_result"),
    *("abort_result", "retry_file_transfer", "set_run_mode", "set_gpu_mode", "set_network_mode"),
    *("read_cc_config", "quit", "lookup_account", "lookup_account_poll", "get_project_config"),
    *("get_project_config_poll",),
]


def password_file(rig):
    return rig.state / "gui_rpc_auth.cfg"


def boinccmd(rig, *words, check=True):
    """It finds the password by itself, in the folder in which it runs."""
    if not shutil.which("boinccmd"):
        pytest.skip("boinccmd is not installed")
    argv = ["boinccmd", "--host", rig.gui_rpc, *words]
    result = subprocess.run(argv, cwd=rig.state, capture_output=True, timeout=PATIENCE_S, check=False)
    text = (result.stdout + result.stderr).decode()
    assert (result.returncode == 0) == check, text
    return text


def request(name, content=""):
    return f"<boinc_gui_rpc_request>\n<{name}>{content}</{name}>\n</boinc_gui_rpc_request>\n\x03".encode()


class Tool(socket.socket):
    def __init__(self, rig):
        super().__init__()
        self.settimeout(PATIENCE_S)
        self.connect(("127.0.0.1", int(rig.gui_rpc.split(":")[1])))
        self.unread = b""

    def reply(self):
        while b"\x03" not in self.unread:
            more = self.recv(1 << 16)
            if not more:
                raise ConnectionResetError
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\x03")
        return ElementTree.fromstring(text)[0]

    def call(self, _name, **arguments):
        self.sendall(request(_name, tags(**arguments)))
        return self.reply()

    def log_in(self, password):
        self.proof = hashlib.md5((self.call("auth1").text + password).encode()).hexdigest()
        return self.call("auth2", nonce_hash=self.proof).tag

    def poll(self, name):
        return wait_for(lambda: [r for r in [self.call(name)] if r.findtext("error_num") != "-204"], name)[0]


def trusted(rig):
    tool = Tool(rig)
    assert tool.log_in(password_file(rig).read_text()) == "authorized"
    return tool


def described(rig, project):
    return next((each for each in rig.api("status")["projects"] if each["url"] == project.url), None)


def test_boinccmd_joins_steers_and_leaves_a_project(rig, project):
    rig.start()
    assert "bad password" in boinccmd(rig, "--lookup_account", project.url, EMAIL, "no")
    assert f"account key: {KEY}" in boinccmd(rig, "--lookup_account", project.url, EMAIL, PASSWORD)
    assert "name: Loopback" in boinccmd(rig, "--get_project_config", project.url)
    boinccmd(rig, "--project_attach", project.url, KEY)
    wait_for(lambda: "user_total_credit: 1234.5" in boinccmd(rig, "--get_project_status"), "credit")
    assert "Already attached" in boinccmd(rig, "--project_attach", project.url, KEY, check=False)
    for verb, field, value in (
        ("suspend", "suspended", True),
        ("resume", "suspended", False),
        ("nomorework", "no_new_work", True),
        ("allowmorework", "no_new_work", False),
    ):
        boinccmd(rig, "--project", project.url, verb)
        assert described(rig, project)[field] is value

    add_job(project, "one", FOREVER)
    add_job(project, "two", FOREVER)
    project.attach(rig)
    boinccmd(rig, "--project", project.url, "update")
    rig.running(1)
    wait_for(lambda: len(project.in_progress) == 2, "both tasks")
    state = boinccmd(rig, "--get_state")
    assert "WU name: one" in state and "active_task_state: EXECUTING" in state
    boinccmd(rig, "--task", project.url, "one_0", "abort")
    boinccmd(rig, "--project", project.url, "reset")
    wait_for(lambda: project.outcomes() == {"one_0": (6, 203), "two_0": (6, 203)}, "both to be given back")
    assert "got 2 new tasks" in boinccmd(rig, "--get_messages", "0")
    assert KEY not in state + boinccmd(rig, "--get_messages", "0") + rig.log()
    boinccmd(rig, "--project", project.url, "detach")
    wait_for(lambda: not described(rig, project), "the project to go")
    assert "No such project" in boinccmd(rig, "--project", project.url, "update", check=False)


def test_boinccmd_steers_local_tasks_modes_and_the_daemon(rig):
    rig.configure("tasks_per_gpu = 1\n")
    rig.submit({"one": FOREVER, "two": FOREVER})
    rig.start().running(1)
    assert re.findall(r"^ +name: (.*)", boinccmd(rig, "--get_tasks"), re.M) == ["one-1", "two-2"]
    assert "GPU s on Mock GeForce" in boinccmd(rig, "--get_simple_gui_info")
    boinccmd(rig, "--task", "local", "one-1", "suspend")
    wait_for(lambda: rig.running(1)[0]["task"] == "two-2", "the other task")
    boinccmd(rig, "--task", "local", "one-1", "resume")
    rig.configure("tasks_per_gpu = 2\n")
    boinccmd(rig, "--read_cc_config")
    rig.running(2)

    boinccmd(rig, "--set_gpu_mode", "never")
    rig.running(0)
    assert re.search(
        r"GPU status\s+suspended: user request\s+current mode: never", boinccmd(rig, "--get_cc_status")
    )
    boinccmd(rig, "--set_run_mode", "always", "600")
    rig.running(2)
    assert re.search(
        r"mode: always\s+perm mode: according.*\s+perm becomes current in [56]\d\d",
        boinccmd(rig, "--get_cc_status"),
    )
    boinccmd(rig, "--quit")
    assert rig.wait() == 0


def test_boinccmd_holds_the_network_and_retries_a_transfer(rig, project):
    add_job(project, "job", 0.1)
    project.misbehave("upload", faults.reply("down", 503))
    boinccmd(rig.start(), "--set_network_mode", "never")
    project.attach(rig)
    rig.stop()
    rig.start()
    wait_for(lambda: "network activity is suspended" in described(rig, project)["note"], "the reason")
    assert re.search(r"Network status\s+suspended: user request", boinccmd(rig, "--get_cc_status"))
    assert project.calls == []

    boinccmd(rig, "--set_network_mode", "auto")
    wait_for(lambda: [t for t in described(rig, project)["transfers"] if t["failures"]], "a failed upload")
    assert re.search(r"name: job_0_out\s+direction: upload", boinccmd(rig, "--get_file_transfers"))
    boinccmd(rig, "--set_network_mode", "never", "1")
    boinccmd(rig, "--file_transfer", project.url, "job_0_out", "retry")
    wait_for(lambda: project.outcomes() == {"job_0": (5, 0)}, "the report", timeout=50)


def test_every_reply_is_well_formed_whatever_the_names(build, tmp_path, project):
    project.name = HOSTILE_PROJECT
    project.extra = message("&lt;img src=x&gt; &amp; ]]&gt; &lt;/body&gt;&lt;/msg&gt;", "high")
    add_job(project, "job", FOREVER)
    with Rig(build, tmp_path, env={"RIG_NAME": " ".join(HOSTILE)}) as rig:
        project.attach(rig)
        rig.submit(dict.fromkeys(HOSTILE, FOREVER))
        rig.start("--tasks-per-gpu", "4").running(4)
        with trusted(rig) as tool:
            replies = {name: tool.call(name) for name in LOOKS + OTHERS}
            assert not {"error", "unauthorized"} & {reply.tag for reply in replies.values()}
            project.misbehave(
                "config", faults.reply("<project_config><name>a & b < c</name></project_config>")
            )
            tool.call("get_project_config", url=project.url)
            assert tool.poll("get_project_config_poll").findtext("name") == "a & b < c"
            project.misbehave("lookup", faults.login_page())
            tool.call("lookup_account", url=project.url, email_addr=EMAIL, passwd_hash=md5(b""))
            assert tool.poll("lookup_account_poll").findtext("error_num") == "-189"

        state = replies["get_state"]
        names = [re.sub("[\x03\x1b]", "?", f"{name}-{i + 1}") for i, name in enumerate(HOSTILE)]
        assert [name.text for name in state.findall("result/name")] == [*names, "job_0"]
        order = " ".join(child.tag for child in state)
        assert re.search(r"(project app app_version (workunit )+(result )+){2}platform_name", order)
        assert state.findall("project/project_name")[1].text == HOSTILE_PROJECT_READ
        assert state.findtext("host_info/coprocs/coproc_cuda/count") == "1"
        assert "&lt;img src=x&gt;" in replies["get_notices"].findtext("notice/description")
        assert "<img src=x> & ]]> </body></msg>" in boinccmd(rig, "--get_messages", "0")
        assert float(replies["get_disk_usage"].findtext("project/disk_usage")) > 0
        assert boinccmd(rig, "--get_state").count("WU name: ") == 4


def test_changes_need_the_password(rig):
    rig.start()
    assert stat.S_IMODE(password_file(rig).stat().st_mode) == 0o600
    with Tool(rig) as tool, trusted(rig) as owner:
        assert "unauthorized" not in {tool.call(name).tag for name in LOOKS}
        assert tool.log_in("wrong") == "unauthorized"
        tool.call("auth1")
        assert tool.call("auth2", nonce_hash=owner.proof).tag == "unauthorized"
        assert {tool.call(name, never=True).tag for name in CHANGES} == {"unauthorized"}
        assert owner.call("no_such_call").tag == owner.call("set_run_mode").tag == "error"
        assert owner.call("get_cc_status").findtext("task_mode") == "2"


@pytest.mark.parametrize("saved", ["\ufeffse cret\r\n", "\n se cret \n\n", ""])
def test_the_password_file_as_people_save_it(rig, saved):
    rig.state.mkdir(mode=0o700)
    password_file(rig).write_bytes(saved.encode())
    with Tool(rig.start()) as tool:
        assert tool.log_in("se cret" if saved else "") == ("authorized" if saved else "unauthorized")
    assert saved or len(password_file(rig).read_text()) == 32


def test_limits_cost_only_the_connection_that_breaks_them(rig):
    with ExitStack() as stack:
        owner = stack.enter_context(trusted(rig.start()))
        idle = [stack.enter_context(Tool(rig)) for _ in range(40)]
        assert idle[0].recv(1) == b""
        for bad in (b"x" * 70000, b"\x03", b"<boinc_gui_rpc_request><get_state/>\x03", b"\xff\0\x03"):
            with Tool(rig) as tool, pytest.raises(ConnectionError):
                tool.sendall(bad)
                tool.reply()
        with Tool(rig) as tool:
            tool.sendall(request("get_disk_usage"))  # and it goes before the answer

        several = request("get_disk_usage") + request("get_state") + request("get_message_count")
        owner.sendall(several[:30])
        owner.sendall(several[30:])
        assert [owner.reply().tag for _ in range(3)] == ["disk_usage_summary", "client_state", "seqno"]
        count = int(owner.call("get_message_count").text)
        assert owner.call("get_messages", seqno=count - 1).findtext("msg/seqno") == str(count)
        assert rig.stop() == 0


def test_a_taken_port_is_only_a_warning(rig):
    with socket.create_server(("127.0.0.1", int(rig.gui_rpc.split(":")[1]))):
        assert rig.start().status()["running"]
    assert "going on without GUI RPC" in rig.log()
