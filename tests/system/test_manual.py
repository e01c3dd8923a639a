"""Every command, flag and setting is in the man pages, the completion and the docs."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ("pulsard", "pulsard-search")


def output(*words):
    return subprocess.check_output(words, text=True)


def flags_of(text):
    return re.findall(r"^ +(?:-\w, )?(--[\w-]+)", text, re.M)


def names(word, text):
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text)


@pytest.fixture(scope="module")
def interface(build):
    """{program: {command: flags}}; the command "" is the program itself."""
    if not (build / "Makefile").exists():
        pytest.skip("the programs under test are not in a build folder")
    found = {}
    for program in PROGRAMS:
        text = output(build / program, "--help")
        found[program] = {"": flags_of(text)}
        for command in re.findall(r"^  ([a-z][\w-]*) +\S", text, re.M):
            own = flags_of(output(build / program, command, "--help"))
            found[program][command] = [flag for flag in own if flag not in found[program][""]]
    for command in found["pulsard"].keys() & found["pulsard-search"].keys() - {""}:
        found["pulsard"][command] = []  # pulsard only passes it on
    assert "--until-idle" in found["pulsard"]["run"]
    assert "--seed" in found["pulsard-search"]["simulate"]
    return found


@pytest.fixture(scope="module")
def settings(build, interface):
    return [line.split("\t")[0] for line in output(build / "packaging/manual/settings").splitlines()]


def man_page(build, name):
    environment = os.environ | {"MANWIDTH": "200", "LC_ALL": "C"}
    command = ["man", "--warnings", "-l", build / "docs/man" / name]
    shown = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert shown.stderr == ""
    return shown.stdout


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_man_page_explains_every_command_and_flag(build, interface, program):
    opening, *parts = re.split(r"^   (\S+)$", man_page(build, f"{program}.1"), flags=re.M)
    sections = {"": opening, **dict(zip(parts[::2], parts[1::2], strict=True))}
    assert sections.keys() == interface[program].keys()
    for command, flags in interface[program].items():
        for flag in flags:
            assert re.search(rf"{flag}( \S+)?\s+\w.*\w.*\.", sections[command]), f"{command} {flag}"


def test_every_setting_has_its_entries(build, settings):
    assert "tasks_per_gpu" in settings
    page = man_page(build, "pulsard.conf.5")
    table = (ROOT / "docs/configuration.md").read_text()
    default_file = (ROOT / "packaging/pulsard.conf").read_text()
    assert [name for name in settings if not re.search(rf"^ +{name} = .*\n +\w", page, re.M)] == []
    assert [name for name in settings if f"`{name}`" not in table] == []
    assert [name for name in settings if not re.search(rf"^#\s*{name} = ", default_file, re.M)] == []


def test_the_docs_name_every_command_and_flag(interface):
    pages = "\n".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    headings = "\n".join(re.findall(r"^#+ .*", (ROOT / "docs/commands.md").read_text(), re.M))
    assert [command for command in interface["pulsard"] if command and not names(command, headings)] == []
    everything = [(p, c, flag) for p in PROGRAMS for c, flags in interface[p].items() for flag in flags]
    assert [entry for entry in everything if not names(entry[2], pages)] == []


def complete(build, *words):
    script = """. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _pulsard "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    return output(
        "bash", "-c", script, build / "packaging/manual/pulsard", build / words[0], *words[1:]
    ).split()


def test_completion(build, interface, settings):
    assert complete(build, "pulsard", "") == list(interface["pulsard"])[1:]
    assert set(interface["pulsard"]["run"]) < set(complete(build, "pulsard", "run", "--"))
    assert complete(build, "pulsard", "--state-dir", "run", "doc") == ["doctor"]
    assert complete(build, "pulsard", "run", "--sync", "") == ["block", "spin"]
    assert complete(build, "pulsard", "run", "--sync", "=", "s") == ["spin"]
    assert complete(build, "pulsard", "submit", "-t", "") == [], "bash then offers files"
    assert complete(build, "pulsard", "project", "URL", "det") == ["detach"]
    assert complete(build, "pulsard", "set", "") == settings
    assert complete(build, "pulsard-search", "--backend", "c") == ["cuda", "cpu"]


def test_the_tests_that_the_manual_names_exist():
    tests = ROOT / "tests"
    sources = "".join(path.read_text() for path in (*tests.glob("system/*.py"), *tests.glob("unit/*.c")))
    _, faults = (ROOT / "docs/testing.md").read_text().split("## Faults and their tests")
    rows = [line for line in faults.splitlines() if line[:2] == "| "]
    named = [name for row in rows for name in re.findall(r"`(\w+)`", row.split(" | ")[-1])]
    assert len(named) > 50
    assert [name for name in named if f" {name}(" not in sources] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_source_paths_resolve():
    links, paths = [], []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("packaging/*/README.md")):
        text = page.read_text()
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            links.append((page.name, page.parent / target if target else page, anchor))
        paths += re.findall(r"`((?:backends|client|common|packaging|tests|tools|workunits)/[\w./-]*)", text)
    assert len(links) > 100
    assert [link for link in links if not link[1].exists()] == []
    assert [link for link in links if link[2] and link[2] not in anchors_of(link[1])] == []
    assert [path for path in paths if not (ROOT / path).exists()] == []
