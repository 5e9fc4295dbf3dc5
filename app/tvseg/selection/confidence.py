"""The log odds of one query, kept for the next: a correction follows what was uncertain."""

from dataclasses import dataclass

import numpy as np

from tvseg.core.arrays import Array, Floats
from tvseg.selection.geometry import Box
from tvseg.selection.index import SegmentationIndex

MAX_LOG_ODDS = 8
STEPS_PER_UNIT = 15


@dataclass(frozen=True)
class ConfidenceMap:
    """A grid over `window`, since the next query may have other leaves."""

    window: Box

    values: Array
    """(rows, columns) int8: the log odds of the object, times STEPS_PER_UNIT."""

    @staticmethod
    def from_leaves(index: SegmentationIndex, log_odds: Floats) -> ConfidenceMap:
        values = np.rint(STEPS_PER_UNIT * log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS))
        return ConfidenceMap(index.window, index.map_leaves(values.astype(np.int8)))

    def sample(self, index: SegmentationIndex) -> Floats:
        """Return the log odds at the centroid of each leaf. Outside `window` is background."""
        (x, y), (height, width) = index.centroids.T, self.values.shape
        x = (x * index.scale[0] + index.window.x_min - self.window.x_min) / self.window.shape[1]
        y = (y * index.scale[1] + index.window.y_min - self.window.y_min) / self.window.shape[0]
        offsets = (y * height).astype(int) * width + (x * width).astype(int)
        log_odds = self.values.take(offsets, mode="clip") / np.float32(STEPS_PER_UNIT)
        return np.where((x >= 0) & (x < 1) & (y >= 0) & (y < 1), log_odds, -MAX_LOG_ODDS)
