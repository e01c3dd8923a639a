"""Fixtures that every system test may use."""

import os
from pathlib import Path

import pytest
from daemon import Pulsard
from loopback import Project
from rig import Rig
from sharing import Host
from timer import Timer

ROOT = Path(__file__).resolve().parents[2]


def pytest_collection_modifyitems(items):
    """The watching tests wait long and compute little. At the end of a run they would leave cores idle."""
    items.sort(key=lambda item: item.path.name != "test_watch.py")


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


@pytest.fixture
def pulsard(build, tmp_path):
    """The daemon and its commands, on a fresh state folder."""
    with Pulsard(build, tmp_path) as instance:
        yield instance


@pytest.fixture
def timer(build, tmp_path):
    made = Timer(build, tmp_path)
    yield made
    made.close()


@pytest.fixture
def project():
    """A BOINC project on loopback."""
    with Project() as served:
        yield served


@pytest.fixture
def host(build, tmp_path):
    """The daemon on scripted cards, whose tasks run until told to end."""
    with Host(build, tmp_path) as instance:
        yield instance


@pytest.fixture
def rig(build, tmp_path):
    """The daemon on a scripted card. Real drivers take long to list theirs."""
    with Rig(build, tmp_path) as made:
        yield made
