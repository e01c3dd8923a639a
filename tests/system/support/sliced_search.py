#!/usr/bin/env python3
"""Stands in for pulsard-search in a rehearsal of tools/bench-watch: it only shares a mock card's time."""

import contextlib
import json
import os
import sys
import time
from pathlib import Path

TEMPLATE_S = 45e-6
SWITCHING = 0.1


def weights(folder):
    for path in folder.glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if Path("/proc", path.name).exists():
                yield float(path.read_text())
            else:
                path.unlink()  # it was killed


def main():
    flags = dict(zip(sys.argv, sys.argv[1:], strict=False))
    folder, own = Path(os.environ["MOCK_USERS"]), 0.3 if "--turn-seconds" in flags else 1
    need_s, gpu_s = Path(flags["-t"]).read_text().count("\n") * TEMPLATE_S, 0
    (folder / f"new{os.getpid()}").write_text(str(own))
    (folder / f"new{os.getpid()}").rename(folder / str(os.getpid()))
    start = then = time.monotonic()
    while gpu_s < need_s:
        time.sleep(0.05)
        share, now = own / max(1, sum(weights(folder))), time.monotonic()
        gpu_s += (now - then) * (share - SWITCHING * min(share, 1 - share))
        then = now
    (folder / str(os.getpid())).unlink()
    Path(flags["--times"]).write_text(json.dumps({"gpu_s": gpu_s, "elapsed_s": then - start}))


if __name__ == "__main__":
    main()
