import os
import subprocess
import sys

import pytest

from tvseg.core import threads
from tvseg.core.threads import limit_threads, map_row_blocks, parallel_map

FORK_AFTER_USE = """
import os, signal
from tvseg.core.threads import limit_threads, parallel_map
with limit_threads(2):
    parallel_map(abs, range(100))
    if os.fork() == 0:
        signal.alarm(60)
        print(parallel_map(abs, [-1, -2]), flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.mark.parametrize("thread_count", [1, 2, 7])
def test_nested_parallel_map_preserves_order(thread_count):
    with limit_threads(thread_count):
        result = parallel_map(lambda stop: parallel_map(str, range(stop)), range(5))
    assert result == [list("0123"[:stop]) for stop in range(5)]


@pytest.mark.parametrize("height", [1, 2, 11])
def test_row_blocks_cover_each_row_once(height, monkeypatch):
    monkeypatch.setattr(threads, "MIN_PIXELS_PER_THREAD", 1)
    with limit_threads(3):
        blocks = map_row_blocks(range, height, 5)
    assert len(blocks) == min(3, height)
    assert [row for block in blocks for row in block] == list(range(height))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_parallel_map_works_in_forked_child():
    command = [sys.executable, "-W", "ignore", "-c", FORK_AFTER_USE]
    assert subprocess.check_output(command, text=True) == "[1, 2]\n"
