"""Thread parallelism within one job. No result may depend on the number of threads."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import cv2

CPU_COUNT = cv2.getNumberOfCPUs()  # Respects a container's quota, unlike os.process_cpu_count.
MIN_PIXELS_PER_THREAD = 250_000

_thread_limit = ContextVar("thread_limit", default=CPU_COUNT)


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Limit `parallel_map` to `count` threads in the current context."""
    token = _thread_limit.set(count)
    try:
        yield
    finally:
        _thread_limit.reset(token)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Return `function(item)` for each of `items`, in order, within the thread limit."""
    thread_count = min(_thread_limit.get(), len(items))
    if thread_count <= 1:
        return [function(item) for item in items]

    def map_chunk(index: int) -> list[Result]:
        with limit_threads(1):  # A pool thread that waited for the pool could deadlock it.
            start, stop = _get_chunk_bounds(len(items), thread_count, index)
            return [function(item) for item in items[start:stop]]

    chunks = _get_pool(os.getpid()).map(map_chunk, range(thread_count))
    return [result for chunk in chunks for result in chunk]


def map_row_blocks[Result](
    function: Callable[[int, int], Result], height: int, width: int
) -> list[Result]:
    """Call `function(top, bottom)` on row blocks that cover the image, one block per thread."""
    count = max(1, min(_thread_limit.get(), height, height * width // MIN_PIXELS_PER_THREAD))
    blocks = [_get_chunk_bounds(height, count, index) for index in range(count)]
    return parallel_map(lambda block: function(*block), blocks)


def run_tasks(tasks: Sequence[Callable[[], Any]], pixel_count: int) -> list[Any]:
    """Return the result of each of `tasks`. They run concurrently if `pixel_count` is large."""
    if pixel_count < MIN_PIXELS_PER_THREAD:
        return [task() for task in tasks]
    return parallel_map(operator.call, tasks)


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return one pool per process: a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(CPU_COUNT, "tvseg-kernel")


def _get_chunk_bounds(length: int, chunk_count: int, index: int) -> tuple[int, int]:
    return length * index // chunk_count, length * (index + 1) // chunk_count
