"""Fixtures that every system test may use."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def build() -> Path:
    """The folder that holds the programs under test."""
    return Path(os.environ.get("PULSARD_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def real_data() -> Path:
    """Real work units and recorded traffic, which are not part of the project."""
    folder = Path(os.environ.get("PULSARD_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"no real data in {folder}; set PULSARD_TEST_DATA")
    return folder
