"""Plays the part of a stock BOINC client's GUI RPC that `pulsard watch` reads, on a loopback port."""

import socket
import socketserver
import threading
import time
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

URL = "http://127.0.0.1/played/"
DOWNLOADED, COMPUTE_ERROR, UPLOADED = 2, 3, 5


def element(name: str, /, *children: str, **values: object) -> str:
    lines = [f"<{key}>{escape(str(value))}</{key}>\n" for key, value in values.items()]
    return f"<{name}>\n{''.join(lines)}{''.join(children)}</{name}>\n"


@dataclass
class Task:
    name: str
    pid: int
    app: str = "app"
    version: int = 100
    fpops_est: float = 1e12
    started: float = field(default_factory=time.monotonic)
    final_s: float | None = None
    exit_status: int = 0
    reported: bool = False

    def end(self, exit_status: int = 0) -> None:
        self.exit_status, self.final_s = exit_status, time.monotonic() - self.started

    def result(self) -> str:
        final_s = self.final_s
        elapsed_s = time.monotonic() - self.started
        active = element("active_task", active_task_state=1, pid=self.pid, elapsed_time=elapsed_s)
        return element(
            "result",
            active if final_s is None else "",
            name=self.name,
            wu_name=self.name,
            version_num=self.version,
            project_url=URL,
            final_elapsed_time=final_s or 0,
            exit_status=self.exit_status,
            state=DOWNLOADED if final_s is None else COMPUTE_ERROR if self.exit_status else UPLOADED,
            resources="1 CPU + 0.33 NVIDIA GPUs",
        )


class PlayedClient:
    """Serves `tasks`, which the caller changes at will. `calls` collects the names of the calls made."""

    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self.calls: set[str] = set()
        self.garble: bytes | None = None  # sent in place of every reply
        serve = self.serve

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                serve(self.request)

        self.server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self.server.daemon_threads = True
        self.address = f"127.0.0.1:{self.server.server_address[1]}"
        threading.Thread(target=self.server.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self.server.shutdown()
        self.server.server_close()

    def answer(self, call: str) -> str:
        held = [task for task in self.tasks if not task.reported]
        if call == "get_results":
            return element("results", *(task.result() for task in held if task.final_s is None))
        if call == "get_state":
            units = (
                element("workunit", name=t.name, app_name=t.app, rsc_fpops_est=t.fpops_est) for t in held
            )
            project = element("project", master_url=URL, project_name="Played")
            return element("client_state", project, *units, *(task.result() for task in held))
        if call == "get_old_results":
            old = (
                element(
                    "old_result",
                    project_url=URL,
                    result_name=t.name,
                    exit_status=t.exit_status,
                    elapsed_time=t.final_s,
                )
                for t in self.tasks
                if t.reported
            )
            return element("old_results", *old)
        return "<unauthorized/>\n"

    def serve(self, connection: socket.socket) -> None:
        pending = b""
        try:
            while chunk := connection.recv(4096):
                pending += chunk
                while b"\003" in pending:
                    request, _, pending = pending.partition(b"\003")
                    call = request.decode().split()[1].strip("</>")
                    self.calls.add(call)
                    reply = element("boinc_gui_rpc_reply", self.answer(call)).encode()
                    connection.sendall((self.garble or reply) + b"\003")
        except ConnectionError:
            pass
