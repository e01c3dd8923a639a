"""The demo that the README opens with."""

import re
import subprocess


def test_the_demo_finds_its_pulsars_and_reports(build, pytestconfig):
    done = subprocess.run([pytestconfig.rootpath / "tools" / "demo", build], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"found +(\S+)", done.stdout) == ["211.30", "97.65", "346.52"]
    assert len(re.findall(r"local +done", done.stdout)) == 3
