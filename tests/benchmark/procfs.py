"""Figures that are read from the /proc directories of processes."""
import collections
import contextlib
import os


def memory_files_kib(processes):
    """The size of their memfds, such as supd's journal, which no mapping shows."""
    sizes = {}  # by inode, since processes can share one
    for fd in (fd for process in processes for fd in (process / "fd").iterdir()):
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(fd).startswith("/memfd:"):
                sizes[fd.stat().st_ino] = fd.stat().st_blocks // 2
    return sum(sizes.values())


def field_sums(files, *names):
    sums = collections.Counter()
    for file in files:
        for line in file.read_text().splitlines():
            name, _, value = line.partition(":")
            if name in names:
                sums[name] += int(value.split()[0])
    if missing := [name for name in names if name not in sums]:
        raise LookupError(f"this kernel's /proc does not report {missing[0]}")
    return [sums[name] for name in names]


def count_watches(process):
    count = 0
    for info in (process / "fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += info.read_text().count("inotify wd:")
    return count
