"""The source archive is whole, the portable archive stands alone, and the Debian files keep up."""

import re
import subprocess
from pathlib import Path

import pytest
from daemon import ON_CPU, Pulsard
from samples import assert_pulsar_found, make_unit, read_result

ROOT = Path(__file__).resolve().parents[2]
FROM_THE_HOST = re.compile(r"lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s)\.so")


def make(build, *words):
    if not (build / "Makefile").exists():
        pytest.skip("the programs under test are not in a build folder")
    subprocess.run(["make", "-s", "-C", build, *words], check=True)


def test_the_source_archive_lacks_nothing(build, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a checkout")
    make(build, "distdir", f"distdir={tmp_path}/dist")
    tracked = subprocess.check_output(["git", "ls-files", ":!.*"], cwd=ROOT, text=True).splitlines()
    assert [name for name in tracked if not (tmp_path / "dist" / name).exists()] == []


def test_the_portable_archive_needs_only_the_c_libraries(build, tmp_path):
    make(build, "portable", "portable_name=trial")
    subprocess.run(["tar", "-C", tmp_path, "-xf", build / "trial.tar.gz"], check=True)
    (build / "trial.tar.gz").unlink()
    tree = (tmp_path / "trial").rename(tmp_path / "any folder")
    links = subprocess.check_output(["ldd", *tree.glob("bin/*"), *tree.glob("lib/pulsard/*.so")], text=True)
    outside = {name for name, path in re.findall(r"(\S+) => (.*)", links) if str(tree) not in path}
    assert [name for name in outside if not FROM_THE_HOST.match(name)] == []
    with Pulsard(tree / "bin", tmp_path) as pulsard:
        unit = make_unit(tmp_path)
        pulsard.command("submit", *unit.flags, unit.series)
        pulsard.run_until_idle(*ON_CPU)
    assert_pulsar_found(read_result(tmp_path / "sample.cand"))


def test_the_debian_files_agree_with_the_build(pulsard):
    version = pulsard.command("--version").stdout.split()[1]
    assert (ROOT / "packaging/debian/changelog").read_text().startswith(f"pulsard ({version}) ")
    needed = re.search(r"build_packages=\((.*?)\)", (ROOT / "quickstart").read_text(), re.S)[1].split()
    control = (ROOT / "packaging/debian/control").read_text()
    assert [name for name in needed if name.endswith("-dev") and name not in control] == []
