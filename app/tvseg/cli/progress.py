"""The progress of a streamed raster, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

from tqdm import tqdm

from tvseg.core.tile_runner import ProgressCallback

TERMINAL_INTERVAL_SECONDS, LOG_INTERVAL_SECONDS = 0.1, 10


@contextmanager
def show_tile_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar for each stage. A log gets one every few seconds."""
    tqdm.set_lock(RLock())  # The default lock starts multiprocessing's resource tracker.
    is_terminal, bars = sys.stderr.isatty(), list["tqdm[None]"]()
    interval = TERMINAL_INTERVAL_SECONDS if is_terminal else LOG_INTERVAL_SECONDS

    def report_progress(stage: str, finished_count: int, total_count: int) -> None:
        if finished_count == 0:
            options = {"mininterval": interval, "maxinterval": 2 * LOG_INTERVAL_SECONDS}
            bars.append(
                tqdm(desc=stage, total=total_count, unit="tile", leave=not is_terminal, **options)
            )
        bars[-1].update(finished_count - bars[-1].n)
        if finished_count == total_count:
            bars.pop().close()

    try:
        yield report_progress
    finally:
        for bar in bars:
            bar.close()
