"""Parameter grids. Each sweeps the option that sets a method's scale, and fixes the others."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from tvseg.evaluation.summary import summarise_scores
from tvseg.jobs.options import Options
from tvseg_train.reproduce.study import Grid, Scores

DEFAULT_VALUE_COUNT = 20


@dataclass(frozen=True)
class Sweep:
    method: str
    option: str
    values: list[float]
    fixed: Options = field(default_factory=dict)

    def build_grid(self, smoother: str, **options: float) -> Grid:
        shared = {"method": self.method, "smoother": smoother, **self.fixed, **options}
        return [shared | {self.option: value} for value in self.values]

    def format_best_value(self, scores: Scores) -> str:
        """Return the value with the best covering, marked if it is at an end of the sweep."""
        index = summarise_scores(scores)["covering"]["setting"]
        at_end = index in (0, len(self.values) - 1)
        return f"{self.option}={self.values[index]:g}" + (" (end)" if at_end else "")

    def __str__(self) -> str:
        fixed = "".join(f", {name}={value}" for name, value in self.fixed.items())
        span = f"{len(self.values)} values from {self.values[0]:g} to {self.values[-1]:g}"
        return f"`{self.method}`: {self.option} at {span}{fixed}"


def space_linearly(first: float, last: float, count: int = DEFAULT_VALUE_COUNT) -> list[float]:
    return _round_values(np.linspace(first, last, count))


def space_geometrically(first: float, last: float, count: int = DEFAULT_VALUE_COUNT) -> list[float]:
    return _round_values(np.geomspace(first, last, count))


def _round_values(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.3g}") for value in values]


# The paper gives its grid for GbS alone. The others bracket the typical settings of the
# programs that it names: EDISON, VLFeat and Kovesi's SLIC.
NARROW_SWEEPS = {
    "meanshift": Sweep(
        "meanshift", "range_radius", space_linearly(4, 8.75), {"spatial_radius": 7, "min_size": 20}
    ),
    "gbs": Sweep("gbs", "k", space_linearly(25, 500), {"sigma": 0.8, "min_size": 20}),
    "quickshift": Sweep(
        "quickshift",
        "max_dist",
        space_linearly(10, 29),
        {"kernel_size": 2, "ratio": 0.5, "min_size": 1},
    ),
    "slic": Sweep(
        "slic", "merge_distance", space_linearly(2.25, 7), {"superpixels": 3000, "compactness": 10}
    ),
}

# Ranges and fixed options chosen on `train`, so that the best covering lies inside.
WIDE_SWEEPS = {
    "meanshift": Sweep(
        "meanshift",
        "range_radius",
        space_geometrically(4, 20),
        {"spatial_radius": 8, "min_size": 200},
    ),
    "gbs": Sweep("gbs", "k", space_geometrically(120, 2000), {"sigma": 0.8, "min_size": 20}),
    "quickshift": Sweep(
        "quickshift",
        "max_dist",
        space_geometrically(35, 150),
        {"kernel_size": 3, "ratio": 2.5, "min_size": 200},
    ),
    "slic": Sweep(
        "slic",
        "merge_distance",
        space_geometrically(3, 16),
        {"superpixels": 400, "compactness": 10},
    ),
}
