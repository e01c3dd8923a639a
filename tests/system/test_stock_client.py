"""Beside the stock client, and under it: `import`, the recipe of the manual, and the kit."""

import json
import subprocess
from pathlib import Path

import pytest
from applications import SUCCESS, configure, on_machine, program, said, spare_self_tests
from daemon import ON_CPU, wait_for
from loopback import APP, KEY, SEARCH_FLAGS, File, Project
from mocks import Card, Machine, cuda_build
from samples import assert_pulsar_found, make_unit, parse_result
from stock_client import StockClient, folder_name
from test_volunteer_files import APP_INFO, shares

KIT = Path(__file__).resolve().parents[2] / "packaging" / "boinc-app" / "install-search"


def data_folder(tmp_path, *projects, options=""):
    folder = tmp_path / "stock"
    for each in projects:
        name = folder_name(each.url)
        (folder / "projects" / name).mkdir(parents=True)
        (folder / f"account_{name}.xml").write_text(
            f"<account>\n<master_url>{each.url}</master_url>\n<authenticator>{KEY}</authenticator>\n"
            "<project_preferences>a & b</project_preferences>\n</account>\n"
        )
    (folder / "cc_config.xml").write_text(f"<cc_config>\n<options>\n{options}\n</options>\n</cc_config>\n")
    return folder


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


def install(build, *words):
    argv = [KIT, "--search", build / "pulsard-search", *words]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


def test_import_takes_accounts_and_files_and_changes_nothing_there(pulsard, project, tmp_path):
    stock = data_folder(tmp_path, project)
    theirs = stock / "projects" / folder_name(project.url)
    (theirs / "app_info.xml").write_text(APP_INFO.format(number=103))
    (theirs / "app_config.xml").write_text(shares(0.5))
    (theirs / "a_tasks_input").write_text("not ours")
    (theirs / "mine").write_bytes(program(pulsard))
    (theirs / "mine").chmod(0o755)
    before = snapshot(stock)
    output = pulsard.command("import", stock).stdout
    assert "<no_gpus>" in output
    assert KEY not in output
    assert {path.name for path in project.folder(pulsard).iterdir()} == {
        "app_info.xml",
        "app_config.xml",
        "mine",
    }
    assert "attached already" in pulsard.command("import", stock).stdout

    project.add_job("a", "app")
    pulsard.run_until_idle(*ON_CPU)
    assert said(project, "a", "version") == ["103"]
    assert project.requests[0].findtext("hostid") == "0"
    assert snapshot(stock) == before


def test_import_turns_numbered_exclusions_into_cards(pulsard, project, build, tmp_path):
    red = Card("Red", "Advanced Micro Devices, Inc.", cuda=False, platforms=(1,))
    green = [Card(cuda=False) for _ in range(3)]
    pulsard.env = Machine(build, tmp_path, [red, *green], cuda=None).env
    with Project("Other") as other:
        options = f"""<ignore_nvidia_dev>2</ignore_nvidia_dev>
            <exclude_gpu><url>{project.url}</url><type>NVIDIA</type><device_num>0</device_num></exclude_gpu>
            <exclude_gpu><url>{project.url[:-1]}</url><type>ATI</type><app>picky</app></exclude_gpu>
            <exclude_gpu><url>{other.url}</url></exclude_gpu>
            <exclude_gpu><url>{other.url}</url><device_num>9</device_num></exclude_gpu>"""
        result = pulsard.command("import", data_folder(tmp_path, project, other, options=options))
    assert "names no card" in result.stderr
    rows = [row for row in pulsard.json("config")["settings"] if row["name"] == "use_gpus" and row["project"]]
    assert {(row["project"], row["app"]): set(row["value"].split(",")) for row in rows} == {
        (project.url, None): {red.uuid, green[1].uuid},
        (project.url, "picky"): {green[1].uuid},
        (other.url, None): {"none"},
    }


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("account_x.xml", "<account><master_url>http://127.0.0.1/</master_url></account>", "authenticator"),
        ("account_x.xml", "<account><master_url>", "account_x.xml: "),
        (
            "cc_config.xml",
            "<cc_config><options><ignore_ati_dev>x</ignore_ati_dev></options></cc_config>",
            "'x'",
        ),
    ],
)
def test_a_mistake_in_the_folder_imports_nothing(pulsard, project, tmp_path, name, text, cause):
    stock = data_folder(tmp_path, project)
    (stock / name).write_text(text)
    result = pulsard.command("import", stock, check=False)
    (line,) = result.stderr.splitlines()
    assert result.returncode != 0
    assert name in line
    assert cause in line
    assert len(pulsard.status()["projects"]) == 1


def test_the_stock_client_keeps_the_processors_and_pulsard_takes_the_cards(pulsard, project, build, tmp_path):
    machine = Machine(build, tmp_path, [Card(cuda=False)], cuda=None)
    spare_self_tests(machine)
    plain = program(pulsard)
    project.add_version("on_cpu", [File("cpu_program", plain)])
    project.add_version("app", [File("gpu_program", plain)], gpu="NVIDIA", plan_class="opencl_nvidia")
    project.add_job("cpu", "on_cpu")
    project.add_job("gpu", "app")
    project.resend_lost = False  # this project does not tell whose task is whose
    with StockClient(tmp_path / "stock", "<no_gpus>1</no_gpus>", hurried=True) as stock:
        stock.attach(project.url, KEY)
        stock.start()
        wait_for(lambda: "cpu_0" in project.in_progress or project.reported)
        on_machine(pulsard, machine)
        assert "<no_gpus>" not in pulsard.command("import", stock.folder).stdout
        report = pulsard.run_until_idle()
        wait_for(lambda: len(project.reported) == 2)
    assert project.outcomes() == {"cpu_0": SUCCESS, "gpu_0": SUCCESS}
    assert [row["task"] for row in report] == ["gpu_0"]
    assert (said(project, "cpu", "gpu_type"), said(project, "gpu", "gpu_type")) == ([""], ["NVIDIA"])
    assert len(project.hosts) == 2, "each has a host record of its own"


def test_the_kit_completes_a_task_under_the_stock_client(project, build, tmp_path):
    red = Card("Red", "Advanced Micro Devices, Inc.", cuda=False, platforms=(1,))
    machine = Machine(build, tmp_path, [Card(cuda=False), red], cuda=None)
    drivers = ("PULSARD_MOCK", "OCL_", "POCL_", "LD_LIBRARY_PATH", "XDG_CACHE_HOME")
    env = {name: value for name, value in machine.env.items() if name.startswith(drivers)}
    project.add_search("a", make_unit(tmp_path), bounds={"rsc_fpops_bound": 1e18})
    with StockClient(tmp_path / "stock", env=env, hurried=True) as stock:
        stock.attach(project.url, KEY)
        flags = ("--tasks-per-gpu", "3", "--flags", "--fft fused")
        assert install(build, "--gpu", "amd", *flags, stock.project_dir(project.url), APP).returncode == 0
        stock.start()
        wait_for(lambda: project.reported, "the report", timeout=280)
    assert project.outcomes() == {"a_0": SUCCESS}, project.log_of("a_0")
    assert project.requests[0].findtext("platform_name") == "anonymous"
    assert_pulsar_found(parse_result(project.uploads["a_0_out"].decode()))
    assert machine.contexts() == [(1, "opencl")]


def test_the_kit_leaves_a_volunteers_own_file(build, tmp_path):
    assert install(build, "--gpu", "amd", tmp_path, APP).returncode == 0
    assert install(build, "--tasks-per-gpu", "3", tmp_path, APP).returncode == 0
    assert "<count>3333e-4</count>" in (tmp_path / "app_info.xml").read_text()
    (tmp_path / "app_info.xml").write_text("<app_info/>")
    assert "is not ours" in install(build, tmp_path, APP).stderr
    assert (tmp_path / "app_info.xml").read_text() == "<app_info/>"


@pytest.mark.parametrize("driver", ["mock", "real"])
def test_the_kit_runs_on_cuda_as_a_confined_application(pulsard, project, build, tmp_path, driver):
    cuda_build(build)
    settings = f'app_read_paths = "{build}"\n'
    if driver == "mock":
        machine = Machine(build, tmp_path, [Card(platforms=())])
        pulsard.env, cache = machine.env, machine.env["POCL_CACHE_DIR"]
        settings += f'app_environment = "PULSARD_MOCK={machine.folder}/scenario POCL_CACHE_DIR={cache}"\n'
        settings += f'app_write_paths = "{machine.folder}:{cache}"\nfft = fused'
    elif not Path("/dev/nvidiactl").exists():
        pytest.skip("there is no NVIDIA card")
    configure(pulsard, settings)
    project.attach(pulsard, builtin=False)
    project.folder(pulsard).mkdir(parents=True, exist_ok=True)
    assert (
        install(build, "--flags", "--backend cuda --fft fused", project.folder(pulsard), APP).returncode == 0
    )
    outputs = [
        File("a_0_out", open_name="out"),
        File("a_0_times", open_name="times", ref={"copy_file": True}),
    ]
    project.add_search("a", make_unit(tmp_path), f"{SEARCH_FLAGS} --times times", outputs=outputs)
    pulsard.run_until_idle()
    assert project.outcomes() == {"a_0": SUCCESS}, project.log_of("a_0")
    assert json.loads(project.uploads["a_0_times"])["backend"] == "cuda"
    assert_pulsar_found(parse_result(project.uploads["a_0_out"].decode()))


def test_the_kit_keeps_a_volunteer_s_own_files(build, tmp_path):
    names = ["app_info.xml.new", "pulsard-search.sh"]
    for name in names:
        (tmp_path / name).write_text("mine")
    assert "is not ours" in install(build, tmp_path, APP).stderr
    assert (tmp_path / names[1]).read_text() == "mine"
    (tmp_path / names[1]).unlink()
    assert install(build, tmp_path, APP).returncode == 0
    assert (tmp_path / names[0]).read_text() == "mine"
