"""A BOINC project on loopback, which answers as the real server does and misbehaves on request.

    project.add_search("wu1", make_unit(folder))       a task for the built-in search (application APP)
    project.add_version("app", [File(...)])            a signed application, and then project.add_job(...)
    project.misbehave("scheduler", faults.cut())       see faults.py; or "download", or any of ROUTES

Afterwards `requests` has the parsed scheduler requests, `reported` the results, `uploads` the files, and
`trickles` what applications have sent.
"""

import gzip
import hashlib
import re
import ssl
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

from signing import Key

APP = "brp4"
KEY = "00112233445566778899aabbccddeeff"
EMAIL, PASSWORD = "ada@example.org", " open sesame"
PLATFORM = "x86_64-pc-linux-gnu"
COPROCS = {"NVIDIA": "coproc_cuda", "ATI": "coproc_ati", "intel_gpu": "coproc_intel_gpu"}
SEARCH_FLAGS = "-i in.bin4 -o out -t bank -l zap -c status.cpt -W -P 3 -f 400 -A 0.5"
TRICKLE = re.compile(
    rb"<msg_from_host>\s*<result_name>(.*?)</result_name>\s*<time>\d+</time>\n(.*?) *</msg_from_host>",
    re.DOTALL,
)


def md5(data):
    return hashlib.md5(data).hexdigest()


def tags(**values):
    """An element for each value, unescaped as the real server leaves them. True is a flag."""
    return "".join(
        f"<{name}/>\n" if value is True else f"<{name}>{value}</{name}>\n"
        for name, value in values.items()
        if value is not None and value is not False
    )


@dataclass
class File:
    """An input or a program; with no data, an output. `info` and `ref` add or replace elements."""

    name: str
    data: bytes | None = None
    open_name: str | None = None
    info: dict = field(default_factory=dict)
    ref: dict = field(default_factory=dict)
    mirrors: tuple = ()  # tried first
    gzipped: bool = False

    def reference(self):
        return tags(file_ref="\n" + tags(file_name=self.name, open_name=self.open_name, **self.ref))


@dataclass
class Version:
    app: str
    files: list
    number: int = 100
    plan_class: str | None = None
    gpu: str | None = None
    gpu_usage: float = 1
    flops: float = 1e9
    extra: dict = field(default_factory=dict)


@dataclass
class Job:
    name: str
    app: str
    command_line: str
    inputs: list
    outputs: list
    deadline_s: float = 7 * 86400
    fpops: float = 1e10
    bounds: dict = field(default_factory=dict)


@dataclass
class Trickle:
    task: str
    text: bytes
    request: int  # its place in `requests`


@dataclass
class Reply:
    body: bytes
    status: int = 200
    headers: dict = field(default_factory=dict)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def date_time_string(self, timestamp=None):
        return super().date_time_string(self.server.project.now())

    def begin(self, reply, length):
        """Sends the head. Without a length, the body ends with the connection."""
        self.send_response(reply.status)
        sized = {"Connection": "close"} if length is None else {"Content-Length": length}
        for name, value in (sized | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def send(self, reply):
        self.begin(reply, len(reply.body))
        self.wfile.write(reply.body)

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length)
        if len(self.body) < length:
            self.close_connection = True
        else:
            self.server.project.serve(self)

    def do_GET(self):
        self.do_POST()


class Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # clients hang up, and are killed
            self.project.crashes.append(sys.exception())
            super().handle_error(request, client_address)


class Project:
    def __init__(self, name="Loopback", certificate=None):
        """With `certificate`, the path of a PEM file that also holds the key, it speaks HTTPS."""
        self.name = name
        self.delay_s = 0.1
        self.per_reply = 100
        self.resend_lost = True
        self.clock_ahead_s = 0
        self.preferences = "<resource_share>100</resource_share>"
        self.extra = ""  # added to the next ordinary reply
        self.footer = ""  # and to every one
        self.key = Key(1)
        self.versions, self.unsent, self.in_progress = [], [], {}
        self.downloads, self.uploads, self.reported = {}, {}, {}
        self.requests, self.calls, self.hosts, self.too_soon, self.crashes = [], [], [], 0, []
        self.trickles, self.takes_trickles = [], True
        self.answer_trickle = lambda trickle: ""  # added to the reply
        self.faults = {}
        self.last_contact = float("-inf")
        self.lock, self.closing = threading.RLock(), threading.Event()
        self.server = Server(("127.0.0.1", 0), Handler)
        self.server.project = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server.server_port}/home/"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()
        assert not self.crashes

    def now(self):
        return time.time() + self.clock_ahead_s

    def folder(self, pulsard):
        return pulsard.state / "projects" / f"127.0.0.1_{self.server.server_port}_home"

    def attach(self, pulsard, builtin=True):
        flags = ("--builtin", APP) if builtin else ()
        return pulsard.command("attach", self.url, "--key", KEY, "--offline", *flags)

    def add_job(self, name, app, command_line="", inputs=(), outputs=None, **more):
        """The result is called NAME_0. Unless given, its one output is NAME_0_out, opened as "out"."""
        outputs = [File(f"{name}_0_out", open_name="out")] if outputs is None else outputs
        job = Job(name, app, command_line, list(inputs), outputs, **more)
        with self.lock:
            self.unsent.append(job)
        return job

    def add_search(self, name, unit, command_line=SEARCH_FLAGS, **more):
        bank, zap = unit.bank.read_bytes(), unit.zap.read_bytes()
        inputs = [
            File(f"{name}.bin4", unit.series.read_bytes(), "in.bin4"),
            File(f"{md5(bank)[:6]}.bank", bank, "bank", {"sticky": True}, gzipped=True),
            File(f"{md5(zap)[:6]}.zap", zap, "zap"),
        ]
        return self.add_job(name, APP, command_line, inputs, **more)

    def add_version(self, app, files, **more):
        """The first file is the program. Each is signed, unless its `info` has a file_signature already."""
        files[0].ref["main_program"] = files[0].info["executable"] = True
        for file in files:
            file.info = {"md5_cksum": None, "file_signature": self.key.sign(file.data)} | file.info
        self.versions.append(Version(app, files, **more))
        return self.versions[-1]

    def misbehave(self, kind, *faults):
        """Each fault meets one call of that kind, in turn; None lets a call pass."""
        self.faults.setdefault(kind, []).extend(faults)

    def outcomes(self):
        with self.lock:
            return {
                name: (int(result.findtext("state")), int(result.findtext("exit_status")))
                for name, result in self.reported.items()
            }

    def log_of(self, name):
        return "".join(self.reported[name].find("stderr_out").itertext())

    def count(self, kind):
        return sum(call[0] == kind for call in self.calls)

    def serve(self, handler):
        path = urlsplit(handler.path).path
        kind = "download" if "/download/" in path else ROUTES.get(path, "missing")
        with self.lock:
            self.calls.append((kind, handler.path, handler.headers, handler.body))
            fault = self.faults[kind].pop(0) if self.faults.get(kind) else None

        def answer():
            with self.lock:
                reply = getattr(self, f"answer_{kind}")(handler)
            return reply if isinstance(reply, Reply) else Reply(reply.encode())

        if fault:
            fault(handler, answer)
        else:
            handler.send(answer())

    def answer_missing(self, _):
        return Reply(b"no such page", 404)

    def answer_page(self, _):
        scheduler = f"{self.url}cgi"
        link = f'<link rel="boinc_scheduler" href="{scheduler}">'
        return (
            f"<html><head><!-- <scheduler>{scheduler}</scheduler> -->\n{link}</head><body><br></body></html>"
        )

    def answer_config(self, _):
        return tags(project_config=tags(name=self.name, master_url=self.url, web_rpc_url_base=self.url))

    def answer_lookup(self, handler):
        query = parse_qs(urlsplit(handler.path).query)
        if query["email_addr"] != [EMAIL]:
            return tags(error=tags(error_num=-136, error_msg="Not found"))
        if query["passwd_hash"] != [md5((PASSWORD + EMAIL).encode())]:
            return tags(error=tags(error_num=-206, error_msg="Invalid password"))
        return '<?xml version="1.0" encoding="ISO-8859-1" ?>\n' + tags(account_out=tags(authenticator=KEY))

    def answer_account(self, handler):
        if parse_qs(urlsplit(handler.path).query)["account_key"] != [KEY]:
            return tags(error=tags(error_num=-136, error_msg="Not found"))
        return tags(am_get_info_reply=tags(success=True, id=7))

    def answer_download(self, handler):
        data = self.downloads.get(unquote(handler.path.rpartition("/download/")[2]))
        start = int(re.sub(r"\D", "", handler.headers.get("Range", "0")))
        if data is None or (start and start >= len(data)):
            return Reply(b"", 404 if data is None else 416)
        if not start:
            return Reply(data)
        return Reply(data[start:], 206, {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"})

    def answer_upload(self, handler):
        head, _, data = handler.body.partition(b"<data>\n")
        fields = dict(re.findall(r"^ *<(\w+)>(.*)</\1>$", head.decode(), re.MULTILINE))
        if "get_file_size" in fields:
            held = self.uploads.get(fields["get_file_size"], b"")
            return tags(data_server_reply=tags(status=0, file_size=len(held)))
        name, offset = fields["name"], int(fields["offset"])
        signed = re.search(r"<xml_signature>(.*)</xml_signature>", head.decode(), re.DOTALL)
        if not signed or signed[1].strip() != certificate(name, int(float(fields["max_nbytes"]))).strip():
            return tags(data_server_reply=tags(status=-1, message="invalid signature"))
        if offset > len(self.uploads.get(name, b"")):
            return tags(data_server_reply=tags(status=1, message="length of file < offset"))
        self.uploads[name] = self.uploads.get(name, b"")[:offset] + data
        return tags(data_server_reply=tags(status=int(len(self.uploads[name]) != int(fields["nbytes"]))))

    def answer_scheduler(self, handler):
        request = ElementTree.fromstring(TRICKLE.sub(b"", handler.body))  # all else is well-formed
        self.requests.append(request)
        head = tags(scheduler_version=803, dont_use_dcf=True, master_url=self.url, project_name=self.name)
        if request.findtext("authenticator") != KEY:
            refusal = message("Invalid or missing account key.") + tags(request_delay=3600)
            return tags(scheduler_reply="\n" + head + refusal)
        too_soon = time.monotonic() - self.last_contact < self.delay_s
        self.too_soon += too_soon
        self.last_contact = time.monotonic()
        parts = [
            head + tags(request_delay=self.delay_s, userid=7, user_name="Ada &amp; co", team_name=""),
            tags(
                user_total_credit=1234.5,
                user_expavg_credit=56.25,
                host_total_credit=10.0 * len(self.reported),
            ),
            tags(project_preferences=f"\n{self.preferences}\n", hostid=self.identify(request)),
            tags(code_sign_key=None if request.findtext("code_sign_key") else self.key.public()),
            self.take_reports(request),
            self.take_trickles(handler.body),
            message("Not sending work. Last request too recent.") if too_soon else self.give_work(request),
            self.extra + self.footer,
            tags(rss_feeds=tags(rss_feed=tags(url=f"{self.url}notices.php?userid=7&auth=7_0"))),
        ]
        self.extra = ""
        return tags(scheduler_reply="\n" + "".join(parts))

    def identify(self, request):
        """`hosts` has the latest sequence number of each. A number that goes back makes a new host."""
        host, number = int(request.findtext("hostid")), int(request.findtext("rpc_seqno"))
        if host and number >= self.hosts[host - 1]:
            self.hosts[host - 1] = number
            return None
        self.hosts.append(0)
        return len(self.hosts)

    def take_reports(self, request):
        for result in request.findall("result"):
            self.in_progress.pop(result.findtext("name"), None)
            self.reported.setdefault(result.findtext("name"), result)
        return "".join(tags(result_ack=tags(name=name.text)) for name in request.findall("result/name"))

    def take_trickles(self, body):
        found = TRICKLE.findall(body) if self.takes_trickles else []
        taken = [Trickle(task.decode(), text, len(self.requests) - 1) for task, text in found]
        self.trickles += taken
        return tags(message_ack=bool(taken)) + "".join(map(self.answer_trickle, taken))

    def offers(self, request):
        if request.findtext("platform_name") != "anonymous":
            return sorted(self.versions, key=lambda version: -version.number)
        return [
            Version(
                version.findtext("app_name"),
                [],
                int(version.findtext("version_num")),
                version.findtext("plan_class"),
                version.findtext("coproc/type", "").replace("CUDA", "NVIDIA") or None,
                float(version.findtext("coproc/count", "1")),
                float(version.findtext("flops", "1e9")),
            )
            for version in request.findall("app_versions/app_version")
        ]

    def give_work(self, request):
        needs = {gpu: demand(request, gpu) for gpu in (None, *COPROCS)}
        if not any(need[0] for need in needs.values()):
            return ""
        held = {name.text for name in request.findall("other_results/other_result/name")}
        lost = [job for name, job in self.in_progress.items() if name not in held and self.resend_lost]
        text, sent = "", 0
        for job in lost or list(self.unsent):
            fitting = [
                v for v in self.offers(request) if v.app == job.app and (lost or max(needs[v.gpu]) > 0)
            ]
            if not fitting or sent == self.per_reply:
                continue
            version = fitting[0]
            needs[version.gpu][0] -= job.fpops / version.flops * version.gpu_usage
            needs[version.gpu][1] -= version.gpu_usage
            if lost:
                text += message(f"Resent lost task {job.name}_0")
            else:
                self.unsent.remove(job)
            self.in_progress[f"{job.name}_0"] = job
            text += self.describe_version(version) + self.describe_job(job, version)
            sent += 1
        return text or message("Project has no tasks available")

    def describe_file(self, file):
        if file.data is None:
            limit = file.info.get("max_nbytes", 10_000_000)
            info = {"generated_locally": True, "upload_when_present": True, "max_nbytes": limit}
            info |= {"url": f"{self.url}file_upload_handler", "xml_signature": certificate(file.name, limit)}
        else:
            self.downloads.setdefault(file.name, file.data)
            info = {"url": f"{self.url}download/{file.name}", "md5_cksum": md5(file.data)}
            info["nbytes"] = f"{len(file.data):f}"
        if file.gzipped:
            packed = self.downloads.setdefault(f"{file.name}.gz", gzip.compress(file.data))
            info |= {"gzipped_url": f"{info['url']}.gz", "gzipped_nbytes": len(packed)}
        mirrors = "".join(tags(url=url) for url in file.mirrors)
        return tags(file_info="\n" + tags(name=file.name) + mirrors + tags(**(info | file.info)))

    def describe_version(self, version):
        if not version.files:
            return ""
        fields = {"app_name": version.app, "version_num": version.number, "api_version": "7.20.5"}
        fields |= {"platform": PLATFORM, "plan_class": version.plan_class, "flops": version.flops}
        fields |= {"avg_ncpus": 1, "coproc": version.gpu and tags(type=version.gpu, count=version.gpu_usage)}
        references = "".join(file.reference() for file in version.files)
        return (
            tags(app=tags(name=version.app, user_friendly_name=version.app.title()))
            + "".join(map(self.describe_file, version.files))
            + tags(app_version=tags(**(fields | version.extra)) + references)
        )

    def describe_job(self, job, version):
        bounds = {"rsc_fpops_bound": job.fpops * 1000, "rsc_memory_bound": 1e9, "rsc_disk_bound": 1e8}
        workunit = tags(rsc_fpops_est=job.fpops, **(bounds | job.bounds), name=job.name, app_name=job.app)
        workunit += tags(command_line=f"\n{job.command_line}\n")
        result = tags(
            report_deadline=int(self.now() + job.deadline_s), wu_name=job.name, name=f"{job.name}_0"
        )
        result += tags(platform=PLATFORM, version_num=version.number, plan_class=version.plan_class)
        return (
            "".join(map(self.describe_file, job.inputs + job.outputs))
            + tags(workunit=workunit + "".join(file.reference() for file in job.inputs))
            + tags(result=result + "".join(file.reference() for file in job.outputs))
        )


ROUTES = {
    "/home/": "page",
    "/home/cgi": "scheduler",
    "/home/file_upload_handler": "upload",
    "/home/get_project_config.php": "config",
    "/home/lookup_account.php": "lookup",
    "/home/am_get_info.php": "account",
}


def message(text, priority="low"):
    return f'<message priority="{priority}">{text}</message>\n'


def certificate(name, limit):
    return f"\n{md5(f'{name} {limit}'.encode()) * 2}\n.\n"


def demand(request, gpu=None):
    """The seconds and instances that a request asks for, of a kind of GPU or of the processor."""
    prefix = f"coprocs/{COPROCS[gpu]}/" if gpu else "cpu_"
    return [float(request.findtext(prefix + name, "0")) for name in ("req_secs", "req_instances")]
