"""The stage timings and the memory limit of one job."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import inf
from time import perf_counter
from typing import Self

from tvseg.core.tile_runner import TileRunner
from tvseg.errors import TooLarge


@dataclass
class JobContext:
    milliseconds: dict[str, float] = field(default_factory=dict)
    """The duration of each finished stage, by name."""

    max_bytes: float = inf
    """The most memory that the job may use, beyond its estimate."""

    tile_runner: TileRunner = field(default_factory=TileRunner)
    """Used if the raster is streamed."""

    @contextmanager
    def time_stage(self, name: str) -> Iterator[None]:
        start = perf_counter()
        yield
        elapsed = 1000 * (perf_counter() - start)
        self.milliseconds[name] = round(self.milliseconds.get(name, 0) + elapsed, 3)

    def reserve(self, export_bytes: float) -> None:
        """Raise TooLarge, before an export starts, if it cannot have `export_bytes` of memory."""
        if export_bytes > self.max_bytes:
            raise TooLarge(
                f"The export of so many regions needs {export_bytes / 1e6:.0f} MB, but "
                f"{self.max_bytes / 1e6:.0f} MB of TVSEG_MEMORY_MB is available. Pass min_size or "
                "max_side for fewer regions, or request a label map, such as format=tiff."
            )

    def copy(self) -> Self:
        """Return a context whose timings start from this one's and continue separately."""
        return replace(self, milliseconds=dict(self.milliseconds))
