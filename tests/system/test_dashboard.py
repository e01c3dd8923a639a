"""The dashboard in headless Chromium, and its twin in a terminal."""

import fcntl
import os
import pty
import re
import select
import socket
import struct
import subprocess
import termios

import faults
import pytest
from account_manager import NAME, Manager
from browser import Browser
from daemon import PATIENCE_S, wait_for
from loopback import KEY, message, tags
from rig import FOREVER, HOSTILE, HOSTILE_PROJECT, HOSTILE_PROJECT_READ, Rig, add_job
from selenium.webdriver import ActionChains, Keys

WIDTH = "node.getBoundingClientRect().width"


@pytest.fixture(scope="module")
def chromium():
    with Browser() as started:
        yield started


@pytest.fixture
def browser(chromium):
    chromium.emulate()
    chromium.complaints()
    yield chromium
    chromium.get("about:blank")


def link(rig):
    return rig.command("dashboard").stdout.strip()


def press(browser, *keys):
    ActionChains(browser).send_keys(*keys).perform()


def tab_to(browser, label):
    for _ in range(60):
        press(browser, Keys.TAB)
        if label in browser.switch_to.active_element.accessible_name:
            return
    pytest.fail(f"Tab never reaches {label!r}")


def fits(browser):
    return browser.execute_script(
        "const page = document.documentElement; return page.scrollWidth <= page.clientWidth"
    )


def test_hostile_names_stay_text(build, tmp_path, project, browser):
    project.name = HOSTILE_PROJECT
    project.extra = message("&lt;script&gt;window.broken=1&lt;/script&gt;", "high")
    project.misbehave("upload", *[faults.reply("down", 503)] * 5)
    add_job(project, "job", 0.1)
    with Rig(build, tmp_path, env={"RIG_NAME": HOSTILE[0]}) as rig:
        project.attach(rig)
        rig.submit({HOSTILE[0]: FOREVER, HOSTILE[1]: 0.1, HOSTILE[2]: "<b>no number</b>", "x" * 200: 0.1})
        rig.start("--tasks-per-gpu", "2").ended(4)
        browser.get(link(rig))
        for name in HOSTILE:
            browser.shows(".task .name", name)
        browser.shows(".stay", HOSTILE[0])
        browser.shows(".card h3", HOSTILE[0])
        browser.shows(".comparison", HOSTILE_PROJECT_READ)
        for text in (HOSTILE_PROJECT_READ, "<script>window.broken=1</script>", "1,235", "HTTP status 503"):
            browser.shows(".project", text)
        browser.shows(".project", "the project had no work")
        browser.each(".task .name", "node.click()")
        browser.shows(".details", "<b>no number</b>")
        browser.shows(".candidates", "30.5000")

        assert browser.each("main img, main script, main result") == []
        assert browser.execute_script("return window.broken") is None
        assert KEY not in browser.page_source
        fetched = browser.execute_script("return performance.getEntriesByType('resource').map((r) => r.name)")
        assert fetched and all(url.startswith(f"http://{rig.http}/") for url in fetched)
        browser.emulate(width=320)
        assert fits(browser)
        assert browser.complaints() == []

        # The policy would stop a slip in the scripts, too.
        attempt = "try { document.body.innerHTML = '<i>'; } catch (error) { return error.name; }"
        assert browser.execute_script(attempt) == "TypeError"


def test_bars_and_the_plot_show_the_figures(rig, browser):
    rig.submit({"a": 0.3, "b": 0.3, "c": 0.3, "unmeasured": -0.1})
    records = rig.start("--tasks-per-gpu", "3").ended(4)
    browser.get(f"http://{rig.http}/")
    browser.shows(".task", "GPU time unknown")
    measured = f"[...node.querySelectorAll('.bar, .bar i')].map((node) => {WIDTH})"
    parts = f"[node.querySelector('bdi').textContent, ...{measured}]"
    drawn = {name: widths for name, *widths in browser.each(".task", parts)}
    scale = max(widths[0] for widths in drawn.values()) / max(record["elapsed_s"] for record in records)
    for record in records:
        expected = [scale * (record[key] or 0) for key in ("elapsed_s", "gpu_s", "wait_s")]
        assert drawn[record["task"]] == pytest.approx(expected, abs=1)
    assert len(browser.each(".stay")) == 4
    assert len(browser.each(".row")) == 3

    browser.shows(".comparison", "pulsard-search")
    (group,) = rig.api("compare?by=version")["comparisons"][0]["groups"]
    gpu, elapsed = browser.each(".track .gpu, .track .rest", WIDTH)
    assert gpu / elapsed == pytest.approx(group["gpu"]["mean"] / group["elapsed"]["mean"], rel=0.02)


def test_controls_need_the_link_and_work_by_keyboard(rig, browser):
    rig.submit({"one": FOREVER, "two": FOREVER})
    rig.start().running(1)
    token = (rig.state / "token").read_text()
    for path in ("/", "/main.js", "/api.js", "/api/dashboard", "/api/status", "/api/config", "/metrics"):
        assert token not in rig.text(path)
    browser.get(f"http://{rig.http}/")
    browser.shows(".card", "1 running")
    browser.shows("#notices", "pulsard dashboard")
    assert set(browser.each(".controls button, .controls select", "node.disabled")) == {True}

    browser.get(f"http://{rig.http}/#token={'0' * 64}")
    wait_for(lambda: browser.each("button.primary:enabled"), "the controls")
    browser.each("button.primary", "node.click()")
    browser.shows("#notices", "That was not changed")
    assert rig.api("status")["orders"] == []

    browser.get("about:blank")
    browser.get(link(rig))
    browser.shows(".card", "1 running")
    assert token not in browser.current_url
    tab_to(browser, "Tasks at once on GPU 0")
    press(browser, Keys.DOWN)
    rig.running(2)
    browser.shows(".card", "2 running")
    tab_to(browser, "Pause GPU 0")
    press(browser, Keys.ENTER)
    rig.running(0)
    browser.shows(".card .pill", "paused")
    browser.shows(".card button", "Resume")
    press(browser, Keys.SPACE)  # the focus has outlasted the redrawing
    rig.running(2)

    browser.refresh()
    browser.shows(".card", "2 running")
    tab_to(browser, "Pause length")
    press(browser, Keys.DOWN, Keys.TAB, Keys.ENTER)
    browser.shows(".why", "It resumes in 1")
    rig.stop()
    browser.shows("#notices", "does not answer")


def test_sixteen_cards_in_light_and_dark_and_a_narrow_window(build, tmp_path, browser):
    with Rig(build, tmp_path, cards=16) as rig:
        rig.submit({f"beam{i}": FOREVER for i in range(16)})
        rig.start().running(16)
        browser.get(link(rig))
        browser.shows(".card", "GPU 15")
        assert browser.each(".card", "node.querySelectorAll('.stay').length") == [1] * 16
        assert browser.each(".backend")[:3] == [
            "CUDAPreferred to OpenCL",
            "OpenCLThe only back end on offer",
            "OpenCLCUDA was refused: compute capability 3.5, and 5.0 is needed",
        ]
        for width, scheme in ((1280, "light"), (320, "dark")):
            browser.emulate(width, scheme=scheme)
            assert fits(browser)
            page, text = (
                sum(map(int, re.findall(r"\d+", browser.each("body", f"getComputedStyle(node).{name}")[0])))
                for name in ("backgroundColor", "color")
            )
            assert (page - text if scheme == "light" else text - page) > 600
        assert browser.complaints() == []


def test_no_link_points_at_a_port_that_another_program_has(rig):
    with socket.create_server(("127.0.0.1", int(rig.http.split(":")[1]))):
        refusal = rig.start().command("dashboard", check=False)
    assert (refusal.returncode != 0, refusal.stdout) == (True, "")
    assert "its port was taken" in refusal.stderr


def test_status_watch_draws_and_gives_the_terminal_back(rig):
    rig.submit({HOSTILE[2]: FOREVER, "other": FOREVER})
    outer, inner = pty.openpty()
    fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    modes, screen = termios.tcgetattr(inner), bytearray()

    def shows(pattern):
        while select.select([outer], [], [], 0)[0]:
            screen.extend(os.read(outer, 65536))
        return re.search(pattern, screen.decode(errors="replace"))

    watch = subprocess.Popen(rig.argv("status", "--watch"), stdin=inner, stdout=inner)
    try:
        wait_for(lambda: shows("No daemon is running"), "the first frame")
        rig.start("--tasks-per-gpu", "2")
        wait_for(lambda: shows(r" b running +0% \[#{7,9}-{6,8}\.?\].* two\?lines \?\?\[2J \?right"), "a bar")
        wait_for(lambda: shows(r"\| +b+\|") and shows(r"\| +c+\|"), "a row for each task")
        os.write(outer, b"q")
        assert watch.wait(PATIENCE_S) == 0
        assert shows(r"\x1b\[\?1049l$") and not shows(r"\x1b\[2J")
        assert termios.tcgetattr(inner) == modes
    finally:
        watch.kill()
        os.close(outer)
        os.close(inner)


def test_an_account_manager_is_joined_synced_and_left(browser, rig, project):
    with Manager() as manager:
        manager.name, manager.accounts = HOSTILE_PROJECT, [manager.account(project)]
        browser.get(link(rig.start()))
        browser.shows(".manager button", "Join")

        def type_in(**values):
            for name, value in values.items():
                browser.find_element("name", name).send_keys(value)

        def click(text):
            wait_for(lambda: browser.each(".manager button:enabled"), "the buttons")
            browser.find_element("xpath", f"//*[contains(@class, 'manager')]//button[.='{text}']").click()

        type_in(url=manager.url, login=NAME, password="wrong" + Keys.ENTER)
        browser.shows("#notices", "bad password")
        assert ["400" in line for line in browser.complaints()] == [True]
        type_in(password=manager.password)
        click("Join")
        browser.shows(".manager h3", HOSTILE_PROJECT_READ)
        browser.shows(".project dd", "by the account manager")
        manager.extra = tags(message="<b>News</b>")
        click("Sync")
        browser.shows(".manager p", "<b>News</b>")
        click("Leave")
        browser.switch_to.alert.accept()
        browser.shows(".manager button", "Join")
        assert (rig.status()["manager"], browser.complaints()) == (None, [])
