import pytest

from tvseg.jobs.memory_limit import read_cgroup_limits

UNLIMITED = 9223372036854771712
LAYOUTS = {
    "version 2, in a container": ("0::/", {"memory.max": 2000}),
    "version 2, limited above": ("0::/a/b", {"a/memory.max": 2000, "a/b/memory.max": "max"}),
    "version 1, in a container": (
        "5:cpu,cpuacct:/docker/x\n4:memory:/docker/x",
        {"memory/memory.limit_in_bytes": 2000},
    ),
    "version 1, on the host": (
        "4:memory:/x\n0::/",
        {"memory/memory.limit_in_bytes": UNLIMITED, "memory/x/memory.limit_in_bytes": 2000},
    ),
}


@pytest.mark.parametrize(("membership", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_memory_limit_is_read_from_cgroups(tmp_path, membership, files):
    paths = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, value in (paths | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert min(read_cgroup_limits(tmp_path)) == 2000


def test_system_without_cgroups_has_no_limit(tmp_path):
    assert read_cgroup_limits(tmp_path) == []
