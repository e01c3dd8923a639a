"""`make install` gives programs that run outside the checkout, and the files of the service."""

import subprocess

import pytest
from daemon import ON_CPU, Pulsard
from samples import assert_pulsar_found, make_unit, read_result


def test_install(build, tmp_path):
    if not (build / "Makefile").exists():
        pytest.skip("the programs under test are not in a build folder")
    root = tmp_path / "root"
    install = ["make", "-s", "-C", build, "install", f"DESTDIR={root}"]
    subprocess.run(install, check=True)
    (program,) = root.glob("**/bin/pulsard")
    (unit_file,) = root.glob("**/systemd/system/pulsard.service")
    (config,) = root.glob("**/etc/pulsard/pulsard.conf")
    assert f"ExecStart=/{program.relative_to(root)} run" in unit_file.read_text()
    assert list(root.glob("**/sysusers.d/pulsard.conf"))
    assert list(root.glob("**/doc/pulsard/SECURITY.md"))

    links = subprocess.check_output(["ldd", program.with_name("pulsard-search")], text=True).splitlines()
    assert [str(root) in line for line in links if "libboinc" in line] == [True, True]

    config.write_text(config.read_text() + "sync = spin\n")
    subprocess.run(install, check=True)
    with Pulsard(program.parent, tmp_path) as pulsard:
        pulsard.config = config
        unit = make_unit(tmp_path)
        pulsard.command("submit", *unit.flags, unit.series)
        assert [record["sync"] for record in pulsard.run_until_idle(*ON_CPU)] == ["spin"]
    assert_pulsar_found(read_result(tmp_path / "sample.cand"))
