import os
import shutil
import subprocess
import sys

import pytest

from tvseg.core import kernel_cache
from tvseg.core.kernel_cache import KernelCache
from tvseg.core.source_hash import PACKAGE_DIRECTORY, hash_sources

# An import form that a scan of `from tvseg.x import y` lines would miss.
KERNEL = """from . import helper
from .core.jit import kernel
@kernel
def get_value():
    return helper.get_number()
"""
HELPER = """from .core.jit import inline
@inline
def get_number():
    return {}
"""
SCRIPT = "import sys, tvseg.user; print(tvseg.user.get_value(), int('numba' not in sys.modules))"
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"


@pytest.fixture
def run_kernel(tmp_path):
    """Return a function that gives the kernel's value in a new process, and 1 for a cache hit."""
    package = tmp_path / "tvseg"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(PACKAGE_DIRECTORY / "core", package / "core", ignore=ignored)
    (package / "__init__.py").touch()
    (package / "user.py").write_text(KERNEL)

    def run(number, prelude="", bounds_check="0"):
        (package / "helper.py").write_text(HELPER.format(number))
        variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": bounds_check}
        command = [sys.executable, "-B", "-c", prelude + SCRIPT]
        output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | variables)
        return tuple(map(int, output.split()))

    return run


def test_entry_is_reused_until_another_source_file_or_bounds_checking_changes(run_kernel):
    assert [run_kernel(number) for number in (1, 1, 2)] == [(1, 0), (1, 1), (2, 0)]
    assert run_kernel(2, bounds_check="1") == (2, 0)


def test_full_disk_and_corrupt_entry_are_cache_misses(run_kernel, tmp_path):
    assert run_kernel(1, FULL_DISK) == (1, 0)
    (entry,) = tmp_path.glob("cache/*.kernel")
    assert entry.stat().st_size == 100
    assert run_kernel(1) == (1, 0)
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.write_bytes(content)
    assert [run_kernel(1), run_kernel(1)] == [(1, 0), (1, 1)]


def test_source_hash_depends_on_names_and_content_but_not_location(tmp_path):
    def hash_package(directory, name, content):
        (path := tmp_path / directory / name).parent.mkdir(parents=True)
        path.write_text(content)
        return hash_sources(tmp_path / directory)

    original = hash_package("original", "a/b.py", "x = 1")
    assert hash_package("copied", "a/b.py", "x = 1") == original
    assert hash_package("moved", "c/b.py", "x = 1") != original
    assert hash_package("edited", "a/b.py", "x = 2") != original


def test_marker_is_stored_only_in_a_writable_cache(monkeypatch, tmp_path):
    path = tmp_path / "cache" / "marker.kernel"
    monkeypatch.setattr(KernelCache, "_get_entry_path", lambda *_: path)
    cache = KernelCache(hash_sources.__wrapped__)
    path.parent.touch()
    assert (cache.set_marker(True), cache.get_marker()) == (False, False)
    path.parent.unlink()
    assert (cache.set_marker(False), cache.get_marker()) == (True, False)
    assert (cache.set_marker(True), cache.get_marker()) == (True, True)


def test_read_only_installation_uses_user_cache_and_needs_no_home(monkeypatch, tmp_path):
    def fail(_):
        raise RuntimeError("The home directory is unknown.")

    get_directory = kernel_cache._get_cache_directory.__wrapped__
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    assert get_directory().parent == tmp_path / "tvseg"
    monkeypatch.setattr("platformdirs.user_cache_path", fail)
    assert get_directory().parent == PACKAGE_DIRECTORY
