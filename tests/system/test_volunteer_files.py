"""app_info.xml and app_config.xml, which are honoured and read again as they change."""

import pytest
from applications import (
    SUCCESS,
    configure,
    on_machine,
    open_gate,
    program,
    running,
    said,
    serve,
    spare_self_tests,
)
from daemon import ON_CPU, wait_for
from mocks import Card, Machine

APP_INFO = """<app_info>
  <app><name>app</name></app>
  <file_info><name>mine</name><executable/></file_info>
  <app_version>
    <app_name>app</app_name>
    <version_num>{number}</version_num>
    <api_version>7.20.5</api_version>
    <plan_class>own</plan_class>
    <cmdline>--v{number}</cmdline>
    <file_ref><file_name>mine</file_name><main_program/></file_ref>
  </app_version>
</app_info>
"""


def shares(gpu_usage, more=""):
    usage = f"<gpu_versions><gpu_usage>{gpu_usage}</gpu_usage><cpu_usage>0.01</cpu_usage></gpu_versions>"
    return f"<app_config>\n<app>\n<name>app</name>\n{usage}\n{more}\n</app>\n</app_config>\n"


def put(pulsard, project, name, data, mode=0o644):
    folder = project.folder(pulsard)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "new").write_bytes(data.encode() if isinstance(data, str) else data)
    (folder / "new").chmod(mode)
    (folder / "new").replace(folder / name)


def note(pulsard):
    return pulsard.status()["projects"][1]["note"]


def test_a_new_version_number_keeps_the_queue(pulsard, project):
    configure(pulsard)
    project.attach(pulsard, builtin=False)
    put(pulsard, project, "mine", program(pulsard), 0o755)
    put(pulsard, project, "app_info.xml", APP_INFO.format(number=101))
    for name in "abc":
        project.add_job(name, "app", "--gate 0")
    pulsard.start(*ON_CPU, "--until-idle")
    (first,) = wait_for(lambda: running(pulsard))
    put(pulsard, project, "app_info.xml", APP_INFO.format(number=102))
    wait_for(lambda: pulsard.log().count("read app_info.xml") == 2)
    open_gate(pulsard, project)
    assert pulsard.wait() == 0

    assert {request.findtext("platform_name") for request in project.requests} == {"anonymous"}
    assert project.requests[-1].findtext("app_versions/app_version/version_num") == "102"
    assert list(project.outcomes().values()) == [SUCCESS] * 3
    for row in pulsard.report():
        number = 101 if row["task"] == first["task"] else 102
        assert said(project, row["task"][0], "args") == [f"--gate|0|--v{number}"]
        assert row["app_version"] == f"{number / 100} (own)"
        assert project.reported[row["task"]].findtext("version_num") == str(number)
    assert (project.folder(pulsard) / "mine").exists()


def test_a_mistake_is_named_and_fetches_nothing_until_it_is_mended(pulsard, project):
    serve(pulsard, project)
    project.add_job("a", "app")
    whole = APP_INFO.format(number=101)
    put(pulsard, project, "app_info.xml", whole[:100])
    pulsard.start(*ON_CPU)
    wait_for(lambda: "app_info.xml: " in note(pulsard))
    put(pulsard, project, "app_info.xml", "\ufeff<!-- mine -->\r\n" + whole.replace("\n", "\r\n\r\n").strip())
    wait_for(lambda: "cannot run mine: No such file" in note(pulsard))
    assert not project.requests
    put(pulsard, project, "mine", program(pulsard), 0o755)
    wait_for(lambda: project.reported)
    assert said(project, "a", "version") == ["101"]
    assert "app_info.xml" not in note(pulsard)


@pytest.mark.parametrize("value", ["0,33", "-1", "nan", ""])
def test_a_senseless_share_is_named(pulsard, project, value):
    serve(pulsard, project)
    put(pulsard, project, "app_config.xml", shares(value))
    pulsard.start(*ON_CPU)
    wait_for(lambda: f"app_config.xml: <gpu_usage>: '{value}' is not a number" in note(pulsard))


def test_a_tag_without_its_partner_is_named(pulsard, project):
    serve(pulsard, project)
    put(pulsard, project, "mine", program(pulsard), 0o755)
    coproc = "<coproc><type>NVIDIA</type><count>1</count><coproc>\n<cmdline>"
    put(pulsard, project, "app_info.xml", APP_INFO.format(number=101).replace("<cmdline>", coproc))
    pulsard.start(*ON_CPU)
    wait_for(lambda: "app_info.xml: line 9: <coproc> is never closed" in note(pulsard))
    assert not project.requests


def test_what_has_no_effect_in_app_config_is_named(pulsard, project):
    serve(pulsard, project)
    project.add_job("a", "app")
    put(pulsard, project, "app_config.xml", shares(0.5).replace(">app<", ">ap<"))
    pulsard.start(*ON_CPU)
    wait_for(lambda: "no application 'ap' here so far, only 'app'" in note(pulsard))
    version = "</app><app_version><app_name>app</app_name><plan_class>mt</plan_class></app_version>"
    for text, words in (
        (shares(0.5).replace("gpu_versions", "gpu_version"), "<gpu_version> is ignored"),
        (shares(0.5, "<max_concurent>1</max_concurent>"), "<max_concurent> is ignored"),
        (shares(0.5, "<max_concurrent>1<max_concurrent>"), "line 5: <max_concurrent> is never closed"),
        (shares(0.5, "</gpu_versions>"), "line 5: </gpu_versions> is never opened"),
        (shares(0.5).replace("</app>", version), "app has no plan class 'mt'"),
    ):
        put(pulsard, project, "app_config.xml", text)
        wait_for(lambda words=words: words in note(pulsard), words)
    put(pulsard, project, "app_config.xml", shares(0.5))
    wait_for(lambda: "app_config.xml" not in note(pulsard))
    assert wait_for(project.outcomes) == {"a_0": SUCCESS}


def test_app_config_sets_shares_limits_and_words_at_once(pulsard, project, build, tmp_path):
    on_machine(pulsard, spare_self_tests(Machine(build, tmp_path, [Card(cuda=False)], cuda=None)))
    serve(pulsard, project, gpu="NVIDIA", plan_class="opencl_nvidia", extra={"cmdline": "--theirs"})
    for number in range(6):
        project.add_job(f"t{number}", "app", "--gate 0")

    def settle_at(count):
        def settled():
            states = [task["state"] for task in pulsard.status()["tasks"]]
            return states.count("running") == count and states.count("ready") == 6 - count

        wait_for(lambda: settled() and len(running(pulsard)) == count, f"{count} tasks")

    pulsard.start()
    settle_at(1)
    first = running(pulsard)[0]["task"].removesuffix("_0")
    put(pulsard, project, "app_config.xml", shares(0.25))
    settle_at(4)
    last = next(task["task"] for task in pulsard.status()["tasks"] if task["state"] == "ready").removesuffix(
        "_0"
    )
    put(pulsard, project, "app_config.xml", shares(0.25)[:30])
    wait_for(lambda: "app_config.xml: " in note(pulsard))
    settle_at(4)
    words = "<app_name>app</app_name><plan_class>opencl_nvidia</plan_class><cmdline>--ours</cmdline>"
    limited = shares(0.25, "<max_concurrent>2</max_concurrent>")
    put(
        pulsard,
        project,
        "app_config.xml",
        limited.replace("</app>", f"</app><app_version>{words}</app_version>"),
    )
    settle_at(2)
    open_gate(pulsard, project)
    wait_for(lambda: len(project.reported) == 6)
    assert said(project, first, "args")[0] == "--gate|0|--theirs"
    assert said(project, last, "args") == ["--gate|0|--ours"]
    assert said(project, last, "gpu_usage") == ["0.25"]
