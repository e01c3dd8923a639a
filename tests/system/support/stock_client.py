"""Drives the stock BOINC client in a folder of its own.

Left to itself that client fetches a list of projects, news and its latest version, and tests the network
against a well-known site. It also asks every X server whether someone is typing. All of that is turned off
here, and it attaches to loopback addresses only.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from daemon import PATIENCE_S, free_port, wait_for

BUILD = Path(os.environ.get("PULSARD_BUILD", Path(__file__).resolve().parents[3] / "build")).resolve()
NO_DISPLAY = BUILD / "tests" / "apps" / "no_display.so"
FAST_CLOCK = NO_DISPLAY.with_name("fast_clock.so")

CONFIG = """<cc_config>
<options>
<dont_contact_ref_site>1</dont_contact_ref_site>
<no_info_fetch>1</no_info_fetch>
<allow_multiple_clients>1</allow_multiple_clients>
<suppress_net_info>1</suppress_net_info>
<skip_cpu_benchmarks>1</skip_cpu_benchmarks>
<report_results_immediately>1</report_results_immediately>
<no_priority_change>1</no_priority_change>
{options}
</options>
</cc_config>
"""

# It works however busy the machine is.
PREFERENCES = """<global_preferences>
<run_on_batteries>1</run_on_batteries>
<run_if_user_active>1</run_if_user_active>
<run_gpu_if_user_active>1</run_gpu_if_user_active>
<suspend_if_no_recent_input>0</suspend_if_no_recent_input>
<suspend_cpu_usage>0</suspend_cpu_usage>
<disk_min_free_gb>0.01</disk_min_free_gb>
<disk_max_used_pct>100</disk_max_used_pct>
</global_preferences>
"""


def folder_name(url):
    """What BOINC calls a project's folder."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", url.split("://")[1].rstrip("/"))


class StockClient:
    """`options` goes into cc_config.xml, and `env` is added to the client's environment.

    If `hurried`, its clock runs fast, and the times that it reports mean nothing.
    """

    password = "a-password-for-tests"

    def __init__(self, folder, options="", env=None, hurried=False):
        self.program = shutil.which("boinc")
        if not self.program:
            pytest.skip("the stock BOINC client is not installed (Debian: boinc-client)")
        self.folder = Path(folder)
        assert NO_DISPLAY.exists(), f"{NO_DISPLAY} is missing; `make check` builds it"
        preload = f"{NO_DISPLAY}:{FAST_CLOCK}" if hurried else str(NO_DISPLAY)
        own = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "LD_PRELOAD": preload}
        self.env = own | (env or {})
        self.process = None
        self.port = None
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "cc_config.xml").write_text(CONFIG.format(options=options))
        (self.folder / "global_prefs_override.xml").write_text(PREFERENCES)
        (self.folder / "gui_rpc_auth.cfg").write_text(self.password)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        print(self.log())

    def project_dir(self, url):
        path = self.folder / "projects" / folder_name(url)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def attach(self, url, key):
        """Call it before start()."""
        assert urlsplit(url).hostname == "127.0.0.1", url
        self.project_dir(url)
        (self.folder / f"account_{folder_name(url)}.xml").write_text(
            f"<account>\n<master_url>{url}</master_url>\n<authenticator>{key}</authenticator>\n</account>\n"
        )

    def log(self):
        path = self.folder / "client.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def start(self, *flags, port=None):
        """Returns when it answers on `port`."""
        self.port = port or free_port()
        starts = self.log().count("Initialization completed")
        argv = [self.program, "--dir", self.folder, "--no_info_fetch", "--gui_rpc_port", str(self.port)]
        with open(self.folder / "client.log", "ab") as log:
            self.process = subprocess.Popen(
                [*argv, *flags], env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        wait_for(
            lambda: self.log().count("Initialization completed") > starts or self.process.poll() is not None,
            "the stock client to start",
        )
        assert self.process.poll() is None, self.log()
        return self

    def boinccmd(self, *words):
        argv = ["boinccmd", "--host", f"127.0.0.1:{self.port}", "--passwd", self.password, *words]
        return subprocess.run(
            argv, cwd=self.folder, capture_output=True, text=True, timeout=PATIENCE_S, check=True
        ).stdout

    def stop(self):
        """It stops its applications first, which can take several seconds. A signal is the last resort: its
        handler writes to the log, which is not safe while the client is doing so itself."""
        if self.process and self.process.poll() is None:
            try:
                self.boinccmd("--quit")
            except subprocess.CalledProcessError:
                self.process.terminate()
            self.process.wait(PATIENCE_S)
