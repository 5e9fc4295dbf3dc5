"""Where the tiles of a large raster are processed, and where their results are kept."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path

from tvseg.core.threads import limit_threads

type ProgressCallback = Callable[[str, int, int], None]
"""Takes the name of a stage, and its finished and total tile counts."""


@dataclass(frozen=True)
class TileRunner:
    thread_count: int = 1
    """The threads of this process, which read, store and export the tiles."""

    executor: Executor | None = None
    """Segments or smooths the tiles. None leaves that to the threads."""

    worker_count: int = 0
    """The number of tiles that `executor` runs concurrently."""

    directory: Path | None = None
    """Holds the checkpoint and the unfinished output. None: no checkpoint, and bytes as output."""

    report_progress: ProgressCallback = lambda stage, finished_count, total_count: None

    def map[Item, Result](
        self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Yield `function(item)` in order. Only a few results are computed ahead."""
        context = copy_context()

        def call(item: Item) -> Result:
            with limit_threads(1):
                return function(item)

        pool = ThreadPoolExecutor(self.thread_count, "tvseg-tile")
        try:
            self.report_progress(stage, 0, len(items))
            results = pool.map(
                lambda item: context.copy().run(call, item), items, buffersize=2 * self.thread_count
            )
            for finished_count, result in enumerate(results, 1):
                yield result
                self.report_progress(stage, finished_count, len(items))
        finally:
            # A thread that waits for the executor ends when the caller shuts that down.
            pool.shutdown(wait=self.executor is None, cancel_futures=True)
