"""`make lint-layers` sees an include that points the wrong way."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize(
    ("name", "included", "complaint"),
    [
        ("core/new.c", '"client/base/timer.h"', None),
        ("base/new.c", '"client/core/task.h"', "client/base/new.c:1: base/ comes before core/"),
        ("base/new.c", "<client/core/task.h>", "base/ comes before core/"),
        ("sources/boinc/new.h", '"client/api/views.h"', "sources/ comes before api/"),
        ("base/new.c", '"../core/task.h"', "by its path from the top folder"),
        ("unlisted/new.c", '"client/base/timer.h"', "does not list unlisted/"),
    ],
)
def test_a_planted_include(tmp_path, name, included, complaint):
    shutil.copytree(ROOT / "client", tmp_path / "client")
    planted = tmp_path / "client" / name
    planted.parent.mkdir(exist_ok=True)
    planted.write_text(f"#include {included}\n")
    done = subprocess.run([ROOT / "tools/lint-layers"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == (1 if complaint else 0)
    assert (complaint or "") in done.stderr
