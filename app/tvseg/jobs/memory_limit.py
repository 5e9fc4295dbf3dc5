"""The memory that worker processes may use."""

from pathlib import Path

import psutil

from tvseg.settings import get_settings

MB = 10**6
HEADROOM_BYTES = 100 * MB
"""For the libraries' code, the parent's buffers, and a job's growth between two measurements."""


def get_worker_memory_limit() -> float:
    """Return the bytes that all workers together may use, within TVSEG_MEMORY_MB and the host.

    This excludes what the calling process and its template, if it has one, use now.
    """
    limits = [psutil.virtual_memory().total, *read_cgroup_limits(Path("/"))]
    if megabytes := get_settings().memory_mb:
        limits.append(megabytes * MB)
    parent = psutil.Process()
    shared_bytes = max(map(get_anonymous_bytes, [parent, *parent.children()]))
    used_bytes = shared_bytes + parent.memory_full_info().uss + HEADROOM_BYTES
    return max(min(limits) - used_bytes, min(limits) / 5)


def get_anonymous_bytes(process: psutil.Process) -> int:
    """Return the resident size, less the mapped files where the platform reports them."""
    try:
        memory = process.memory_info()
    except psutil.NoSuchProcess:
        return 0
    return memory.rss - getattr(memory, "shared", 0)


def read_cgroup_limits(root: Path) -> list[int]:
    """Return the memory limits of this process's cgroups (version 1 or 2) and their ancestors."""
    membership = root / "proc/self/cgroup"
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group_path = Path(group.lstrip("/"))
        for directory in group_path, *group_path.parents:
            file = root / "sys/fs/cgroup" / controllers / directory / name
            if file.exists() and (text := file.read_text().strip()) != "max":
                limits.append(int(text))
    return limits
