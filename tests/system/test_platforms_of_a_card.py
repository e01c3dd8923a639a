"""Cards of several vendors, and cards that several OpenCL platforms list, on the mock driver."""

import json
import subprocess
from pathlib import Path

import pytest
from applications import SUCCESS, on_machine, open_gate, running, said, serve, spare_self_tests
from daemon import wait_for
from mocks import Card, Machine
from samples import make_unit

AMD, INTEL = "Advanced Micro Devices, Inc.", "Intel(R) Corporation"
CLOVER, RUSTICL, ROCM = range(3)


def radeon(*platforms, model="AMD Radeon RX 6600"):
    mesa_name = f"{model} (radeonsi, navi23, LLVM 19.1.7, DRM 3.61, 6.12.38+deb13-amd64)"
    keys = {f"name on {CLOVER}": mesa_name, f"name on {RUSTICL}": mesa_name, "mesa_driver": "radeonsi"}
    keys |= {f"extensions on {CLOVER}": "cl_khr_fp64", f"opencl_version on {CLOVER}": "OpenCL 1.1 Mesa"}
    return Card(model, AMD, cuda=False, platforms=platforms, faults=keys)


def with_mesa(build, folder, cards):
    machine = Machine(build, folder, cards, cuda=None)
    machine.faults = {f"title on {n}": title for n, title in enumerate(("Clover", "rusticl", "ROCm"))}
    machine.env.pop("RUSTICL_ENABLE", None)
    machine.save()
    return machine


def listed(build, machine):
    """Each card's id and chosen platform."""
    output = subprocess.check_output([build / "pulsard-search", "--list-devices"], env=machine.env)
    cards = [card for card in json.loads(output)["devices"] if not card["is_cpu"]]
    return [(card["id"], card["backends"][0].get("platform")) for card in cards]


@pytest.mark.parametrize(
    ("platforms", "chosen"),
    [((CLOVER, RUSTICL), "rusticl"), ((CLOVER, ROCM), "ROCm"), ((CLOVER, RUSTICL, ROCM), "ROCm")],
)
def test_each_radeon_counts_once_on_its_best_platform(build, tmp_path, platforms, chosen):
    cards = [radeon(*platforms), radeon(*platforms)]
    found = listed(build, with_mesa(build, tmp_path, cards))
    assert sorted(found) == [(card.uuid, chosen) for card in cards]


def test_a_card_that_only_clover_lists_is_not_taken_for_another(build, tmp_path):
    cards = [radeon(CLOVER, RUSTICL), radeon(CLOVER, model="AMD CAYMAN")]
    assert [platform for _, platform in listed(build, with_mesa(build, tmp_path, cards))] == [
        "rusticl",
        "Clover",
    ]


def test_the_users_own_rusticl_enable_is_kept_and_doctor_names_it(build, pulsard):
    machine = with_mesa(build, pulsard.folder, [radeon(CLOVER, RUSTICL)])

    def finding(check):
        pulsard.env = machine.env
        findings = json.loads(pulsard.command("doctor", "--json", check=False).stdout)
        return next(each for each in findings if each["check"] == check)

    assert "RUSTICL_ENABLE" in finding("card")["message"]
    machine.env["RUSTICL_ENABLE"] = "iris"
    assert [platform for _, platform in listed(build, machine)] == ["Clover"]
    assert "RUSTICL_ENABLE" in finding("driver")["advice"]


@pytest.mark.parametrize("platforms", [(RUSTICL,), (RUSTICL, ROCM)], ids=["rusticl", "ROCm"])
def test_an_application_gets_rusticl_only_for_a_card_that_needs_it(build, pulsard, project, platforms):
    machine = spare_self_tests(with_mesa(build, pulsard.folder, [radeon(*platforms)]))
    machine.env["OPENCL_VENDOR_PATH"] = machine.env.pop("OCL_ICD_VENDORS")
    on_machine(pulsard, machine)
    serve(pulsard, project, gpu="ATI", plan_class="opencl_ati")
    project.add_job("a", "app", "--gate 0")
    pulsard.start()
    (task,) = wait_for(lambda: running(pulsard))
    environment = Path(f"/proc/{task['pid']}/environ")
    wait_for(lambda: b"PULSARD_SLOT=" in environment.read_bytes())
    for entry in b"RUSTICL_ENABLE=radeonsi", b"OCL_ICD_VENDORS=rusticl.icd":
        assert (entry in environment.read_bytes()) == (ROCM not in platforms)
    open_gate(pulsard, project)
    wait_for(lambda: project.reported)


def test_boincs_library_finds_a_card_on_rusticl(build, pulsard, project):
    machine = with_mesa(build, pulsard.folder, [radeon(RUSTICL)])
    vendors = Path(machine.env.pop("OCL_ICD_VENDORS"))
    (vendors / "mock.icd").rename(vendors / "rusticl.icd")
    machine.env["OPENCL_VENDOR_PATH"] = str(vendors)
    on_machine(pulsard, machine)
    serve(pulsard, project, "opencl_app", gpu="ATI", plan_class="opencl_ati")
    project.add_job("a", "app")
    pulsard.run_until_idle()
    assert project.outcomes() == {"a_0": SUCCESS}, project.log_of("a_0")
    assert said(project, "a", "answer") == ["144"]


@pytest.mark.parametrize(
    ("faster", "slower"),
    [
        (("gfx1032", AMD, 14, 2750), ("UHD Graphics 770", INTEL, 32, 1550)),  # an RX 6600
        (("gfx1032", AMD, 14, 2750), ("gfx803", AMD, 36, 1340)),  # and an RX 580
        (("GeForce GTX 1650", "NVIDIA Corporation", 14, 1665), ("Iris Xe", INTEL, 96, 1300)),
        (("Arc A770", INTEL, 512, 2400), ("gfx1103", AMD, 6, 2700)),
    ],
)
def test_the_search_takes_the_faster_card_of_any_vendor(build, tmp_path, faster, slower):
    cards = [
        Card(name, vendor, cuda=False, units=units, clock_mhz=clock, faults={"clCreateContext": "-5"})
        for name, vendor, units, clock in (faster, slower)
    ]
    machine = Machine(build, tmp_path, cards, cuda=None)
    command = [
        build / "pulsard-search",
        *make_unit(tmp_path).arguments(tmp_path / "out"),
        "--backend",
        "opencl",
    ]
    assert faster[0] in subprocess.run(command, env=machine.env, stderr=subprocess.PIPE, text=True).stderr
