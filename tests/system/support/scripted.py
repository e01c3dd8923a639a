"""What the stand-ins for pulsard-search, scripted_*.py, share: a worker's link to the daemon."""

import json
import os
import select
import sys
from pathlib import Path

LINK = 3
TIMES = {"elapsed_s": 1.0, "gpu_s": 1.0, "gpu_method": "scripted"}


def stand_in(build, folder, script):
    """Returns a folder of programs, with the real daemon and the script as its pulsard-search."""
    programs = Path(folder) / "bin"
    programs.mkdir(parents=True)
    (programs / "tests").symlink_to(build / "tests")
    start = f"import sys\nsys.path.insert(0, {str(Path(__file__).parent)!r})\nimport {script}\n"
    for name, data in (
        ("pulsard", (build / "pulsard").read_bytes()),
        ("pulsard-search", f"#!{sys.executable} -S\n{start}".encode()),
    ):
        (programs / name).write_bytes(data)
        (programs / name).chmod(0o755)
    return programs


def serve(cards, work):
    if "--list-devices" in sys.argv:
        print(json.dumps({"devices": cards(), "problems": []}))
    else:
        work()


def flag(name):
    return sys.argv[sys.argv.index(name) + 1]


def say(kind, **fields):
    os.write(LINK, json.dumps({"type": kind, **fields}).encode() + b"\n")


def orders(tick_s=None):
    """Says `ready`, and gives each message's type, id and whole, up to `quit`.

    With `tick_s`, a message of the type "tick" comes at least that often, and before each batch.
    """
    say("ready")
    unread = b""
    while True:
        readable = select.select([LINK], [], [], tick_s)[0]
        if tick_s:
            yield "tick", None, {}
        if readable:
            *lines, unread = (unread + (os.read(LINK, 1 << 16) or sys.exit())).split(b"\n")
            for message in map(json.loads, lines):
                if message["type"] == "quit":
                    return
                yield message["type"], message.get("id"), message
