"""A disk that fills, turns read-only, stalls and loses power: the driver of tests/mocks/disk.c."""

import errno
import mmap
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

FAULTS = {"full": errno.ENOSPC, "read-only": errno.EROFS, "failing": errno.EIO, "stalled": -1}
STEPS, FATAL, FAULT, REMEMBERS = range(4)


def list_name(folder):
    value = 0
    for byte in os.fsencode(folder):
        value = (value * 1000003 + byte) % 2**64
    return f"list-{value}"


def entries_of(folder):
    """Name -> inode, or 0 for a folder."""
    return {
        entry.name: 0 if entry.is_dir() else entry.inode()
        for entry in os.scandir(folder)
        if entry.is_dir() or entry.is_file()
    }


class Disk:
    """All under folder/disk, for the processes that are given `env`."""

    def __init__(self, build, folder, remembers=False):
        self.root, self.shadow = Path(folder).resolve() / "disk", Path(folder).resolve() / "shadow"
        self.root.mkdir(parents=True)
        self.shadow.mkdir()
        with open(self.shadow / "control", "w+b") as file:
            file.truncate(32)
            self.control = memoryview(mmap.mmap(file.fileno(), 32)).cast("q")
        self.control[REMEMBERS] = remembers
        layer = Path(build) / "tests" / "mocks" / "disk.so"
        self.env = {"LD_PRELOAD": str(layer), "DISK_ROOT": str(self.root), "DISK_SHADOW": str(self.shadow)}
        # ASan insists on being the first library otherwise.
        self.env["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"

    @property
    def steps(self):
        """The syncs and renames so far."""
        return self.control[STEPS]

    def kill_at(self, step):
        """Whoever is about to take that step from now, or a later one, is killed. None ends it."""
        self.control[FATAL] = 0 if step is None else self.steps + step

    def has_killed(self):
        return 0 < self.control[FATAL] <= self.steps

    @contextmanager
    def being(self, fault):
        self.control[FAULT] = FAULTS[fault]
        try:
            yield
        finally:
            self.control[FAULT] = 0

    def cut_power(self, survives=lambda: False):
        """With no process left, drops each unsynced change of a file or a folder, unless it survives()."""
        live = {path.stat().st_ino: path for path in self.root.rglob("*") if path.is_file()}
        tree = self.recall(self.root, live, survives)
        shutil.rmtree(self.root)
        for path in self.shadow.iterdir():
            if path.name != "control":
                path.unlink()
        self.rebuild(self.root, tree)

    def recall(self, folder, live, survives):
        listing = self.shadow / list_name(folder)
        lines = listing.read_text().splitlines() if listing.exists() else []
        entries = {name: int(inode) for inode, _, name in (line.partition(" ") for line in lines)}
        if folder.is_dir() and survives():
            entries = entries_of(folder)
        tree = {}
        for name, inode in entries.items():
            if not inode:
                tree[name] = self.recall(folder / name, live, survives)
                continue
            latest, synced = live.get(inode, self.shadow / f"pin-{inode}"), self.shadow / f"data-{inode}"
            if latest.exists():
                source = latest if survives() else synced
                tree[name] = (source.read_bytes() if source.exists() else b"", latest.stat().st_mode)
        return tree

    def rebuild(self, folder, tree):
        folder.mkdir()
        for name, content in tree.items():
            path = folder / name
            if isinstance(content, dict):
                self.rebuild(path, content)
                continue
            path.write_bytes(content[0])
            path.chmod(content[1])
            os.link(path, self.shadow / f"pin-{path.stat().st_ino}")
            (self.shadow / f"data-{path.stat().st_ino}").write_bytes(content[0])
        lines = (f"{inode} {name}\n" for name, inode in entries_of(folder).items())
        (self.shadow / list_name(folder)).write_text("".join(lines))
