"""packaging/boinc-project, with stand-ins for the two server tools that need a database."""

import json
import re
import shlex
import shutil
import subprocess
import tarfile
from xml.etree import ElementTree

import pytest
import samples
from astronomy import search, signal, write_dat, write_tim

STAGE_FILE = '#!/bin/sh\ncp -L "$2" download/\n'
CREATE_WORK = '#!/bin/sh\necho "$@" >>created\n'


def kit(project, *words, code=0, program="bin/pulsard-project"):
    done = subprocess.run([program, *map(str, words)], cwd=project, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
def project(build, tmp_path, pytestconfig):
    folder = tmp_path / "project"
    for name in ("bin", "templates", "download", "tmp"):
        (folder / name).mkdir(parents=True)
    (folder / "config.xml").write_text("<boinc>\n<daemons>\n</daemons>\n</boinc>\n")
    (folder / "project.xml").write_text("<boinc>\n</boinc>\n")
    for name, text in (("stage_file_native", STAGE_FILE), ("create_work", CREATE_WORK)):
        (folder / "bin" / name).write_text(text)
        (folder / "bin" / name).chmod(0o755)
    with tarfile.open(tmp_path / "pulsard.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(build / "pulsard-search", "pulsard-0/bin/pulsard-search")
        archive.add(build / "backends" / "cpu.so", "pulsard-0/lib/pulsard/cpu.so")
    program = pytestconfig.rootpath / "packaging" / "boinc-project" / "pulsard-project"
    kit(folder, "install", tmp_path / "pulsard.tar.gz", program=program)
    return folder


def created(project):
    """For each work unit, its flags and its files."""
    for line in (project / "created").read_text().splitlines():
        yield dict(re.findall(r"--(\w+) (\S+)", line)), re.sub(r"--\w+ \S+", "", line).split()


def compute(project, flags, files, slot):
    """As a client does: links under the logical names, and the version's main program."""
    template = ElementTree.parse(project / flags["wu_template"])
    upload = slot / f"{flags['wu_name']}_1_r123_0"
    links = {
        ref.findtext("open_name"): project / "download" / files[int(ref.findtext("file_number"))]
        for ref in template.iter("file_ref")
    }
    slot.mkdir(exist_ok=True)
    (slot / "init_data.xml").touch()
    for name, target in {**links, "result.cand": upload}.items():
        (slot / name).write_text(f"<soft_link>{target}</soft_link>\n")
    version = project / "apps" / "pulsard" / "1.00" / "x86_64-pc-linux-gnu"
    launcher, archive = ElementTree.parse(version / "version.xml").iter("file")
    shutil.copy(version / archive.findtext("physical_name"), slot / archive.findtext("logical_name"))
    arguments = shlex.split(template.findtext("workunit/command_line"))
    subprocess.run([version / launcher.findtext("physical_name"), *arguments], cwd=slot, check=True)
    return upload


def test_a_folder_goes_in_and_the_merged_results_equal_local_ones(build, project, tmp_path):
    data = tmp_path / "my data; $x"
    data.mkdir()
    series = [write_dat(data / "a b.dat", signal()), write_tim(data / "c.tim", signal(seed=2))]
    (data / "lonely.dat").write_bytes(bytes(400))
    (tmp_path / "bank").write_text("W tau phi\n" + "".join(f"0.3 {0.002 * i} {i}\n" for i in range(7)))
    (tmp_path / "site.birds").write_text("74.6 0.1\n")
    flags = ["-t", tmp_path / "bank", "-l", tmp_path / "site.birds", "-A", 1, "-f", 300]
    said = kit(project, "submit", "one", data, *flags, "--templates", 3, code=1)
    assert "lonely.inf is missing" in said and "queued 6 work units" in said
    assert "one_result_per_user_per_wu" in said

    hooks = project / "tmp"
    first, *others = created(project)
    kit(hooks, "--error", 2, first[0]["wu_name"], 7, 0, program="../bin/pulsard_assimilate")
    assert "a b failed" in kit(project, "status")
    assert "queued 1 work" in kit(project, "retry", "one")
    for unit, files in [*others, list(created(project))[-1]]:
        assert not (project / "pulsard_results" / "one" / "a b.cand").exists()
        upload = compute(project, unit, files, tmp_path / "slot")
        kit(hooks, upload, upload, program="../bin/pulsard_validate")
        kit(hooks, 7, upload, program="../bin/pulsard_assimilate")
    kit(hooks, 7, upload, program="../bin/pulsard_assimilate")
    kit(hooks, tmp_path / "absent", code=1, program="../bin/pulsard_validate")
    assert kit(project, "status") == "one: 6 of 6 work units done, 2 of 2 series merged\n"

    for path in series:
        merged = project / "pulsard_results" / "one" / f"{path.stem}.cand"
        assert samples.read_result(merged) == search(build, path, *flags, output=tmp_path / path.stem)
        described = [
            json.loads(re.search("% Search: (.*)", each.read_text())[1])
            for each in (merged, tmp_path / path.stem)
        ]
        assert described[0] == described[1]


def test_known_pulsars_reach_the_volunteers(build, project, tmp_path):
    series, known, bank = (
        write_dat(tmp_path / "a.dat", signal()),
        tmp_path / "my known.par",
        tmp_path / "bank",
    )
    bank.write_text("1000 0 0\n")
    known.write_text(f"PSR a\nF0 {search(build, series)[0].frequency}\n")
    kit(project, "submit", "one", series, "-t", bank, "--known", known, "-A", 1)
    ((unit, files),) = created(project)
    result = samples.read_result(compute(project, unit, files, tmp_path / "slot"))
    assert result == search(build, series, "--known", known, "-A", 1) != search(build, series, "-A", 1)


def test_the_validator_allows_nothing_for_what_a_result_says_of_itself(build, project, tmp_path):
    right, wrong = tmp_path / "right", tmp_path / "wrong"
    power = search(build, write_dat(tmp_path / "a.dat", signal()), output=right)[0].power
    right.write_text(right.read_text().replace("% Search: {", '% Search: {"removed": [1.5], '))
    text, count = re.subn(f" {str(power)[:6]}\\d* ", f" {0.9 * power} ", right.read_text(), count=1)
    wrong.write_text(text.replace("% Search: {", '% Search: {"merged": true, '))
    assert count == 1
    kit(project / "tmp", wrong, program="../bin/pulsard_validate")
    kit(project / "tmp", right, wrong, code=1, program="../bin/pulsard_validate")


@pytest.mark.parametrize("name", ["bin/pulsard-search", "templates/pulsard_out", "pulsard_1.01/README.md"])
def test_installing_replaces_nothing_of_the_administrator_s(project, tmp_path, name):
    path = project / name
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text("mine")
    assert "is not ours" in kit(project, "install", tmp_path / "pulsard.tar.gz", "--version", "1.01", code=1)
    assert path.read_text() == "mine"


def test_submitting_keeps_a_template_of_the_administrator_s(project, tmp_path):
    (project / "templates" / "pulsard_b_bin4_in").write_text("mine")
    assert "is not ours" in kit(project, "submit", "b", samples.make_unit(tmp_path).series, code=1)
    assert (project / "templates" / "pulsard_b_bin4_in").read_text() == "mine"


def test_a_bank_for_a_shorter_series_is_refused(project, tmp_path):
    (tmp_path / "bank").write_text("# pulsard bank --duration 1 -f 100\n1000 0 0\n")
    series = write_dat(tmp_path / "a.dat", signal())
    assert "made for 1 s" in kit(project, "submit", "short", series, "-t", tmp_path / "bank", code=1)


def test_installing_again_adds_only_a_version(project, tmp_path):
    names = ("config.xml", "project.xml", "plan_class_spec.xml")
    before = [(project / name).read_text() for name in names]
    assert "raise --version" in kit(project, "install", tmp_path / "pulsard.tar.gz", code=1)
    kit(project, "install", tmp_path / "pulsard.tar.gz", "--version", "1.01")
    assert [(project / name).read_text() for name in names] == before
    classes = {each.text for each in ElementTree.fromstring(before[2]).iter("name")}
    assert {path.name.partition("__")[2] for path in (project / "apps/pulsard/1.01").iterdir()} == classes | {
        ""
    }
    assert len(ElementTree.fromstring(before[0]).findall("daemons/daemon")) == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["a_b"], "hyphens"),
        (["b", "-f", "1<2"], "-f"),
        (["b", "-P", "11"], "-P"),
        (["b", "-t", "absent"], "absent"),
    ],
)
def test_a_bad_submission_queues_nothing(project, tmp_path, words, cause):
    assert cause in kit(
        project, "submit", words[0], write_dat(tmp_path / "a.dat", signal()), *words[1:], code=1
    )
    assert not (project / "created").exists() and not any((project / "download").iterdir())
