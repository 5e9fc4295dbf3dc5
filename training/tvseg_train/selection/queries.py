"""The queries that a simulated user causes, with their ground truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tvseg.core.arrays import Array, Floats, Mask
from tvseg.selection.caches import DirectoryCache, MemoryCache
from tvseg.selection.engine import Selector
from tvseg.selection.geometry import Box, Point
from tvseg.selection.index import SegmentationIndex
from tvseg.selection.model import SelectWeights
from tvseg.selection.prompts import Prompts
from tvseg.selection.query import Query
from tvseg.selection.simulation import find_next_point, simulate_clicks
from tvseg_train.selection.objects import TrainingObject

MAX_CLICK_COUNT = 6
TARGET_IOU, COLLAGE_TARGET_IOU = 0.9, 0.96
"""Beyond TARGET_IOU, a click mostly corrects the polygon of the ground truth."""

IMPRECISE_PERIOD = 6
"""One user in this many clicks off centre, so that the weights tolerate it."""

BOX_PERIOD = 3
"""One in this many objects of a scene also gets a box. Each needs a window of its own."""

ERROR_FLOOR = 0.05
"""Added to 1 - IoU, whose logarithm the fits minimise."""

CORRECTION_UNION_WEIGHT = 0.3
"""At 1, the error would show no progress while the mask is much too large."""


@dataclass(frozen=True)
class LabelledQuery:
    query: Query

    fractions: Floats
    """The fraction of each leaf that is on the object."""

    @staticmethod
    def from_truth(query: Query, truth: Mask) -> LabelledQuery:
        index = query.index
        return LabelledQuery(query, index.compute_leaf_fractions(index.sample_mask(truth)))

    def compute_error_terms(self) -> tuple[Array, Array]:
        """Return the numerator and denominator of the error, and (leaves, 2): each leaf's change.

        The error is 1 - IoU, but for the weight of false positives in its denominator.
        """
        query, areas = self.query, self.query.index.areas.astype(float)
        weight = CORRECTION_UNION_WEIGHT if query.kind == "correction" else 1
        inside, outside = areas * self.fractions, areas * (1 - self.fractions)
        additions = np.stack([outside - inside, weight * outside], axis=1)
        return inside.sum() + 1 + additions[query.is_selected].sum(axis=0), query.sign * additions


class RecordingSelector(Selector):
    """Records its queries, and keeps its indices in `directory` for the next round."""

    def __init__(
        self, example: TrainingObject, method: str, weights: SelectWeights, directory: Path
    ) -> None:
        super().__init__(example.image, method, MemoryCache(), weights)
        self.truth = example.truth
        self.queries: list[LabelledQuery] = []
        directory /= example.image_name
        directory.mkdir(parents=True, exist_ok=True)
        self._index_selector = Selector(example.image, method, DirectoryCache(directory), weights)

    def get_index(self, window: Box) -> SegmentationIndex:
        return self._index_selector.get_index(window)

    def predict_log_odds(self, query: Query) -> Floats:
        self.queries.append(LabelledQuery.from_truth(query, self.truth))
        return super().predict_log_odds(query)


def create_first_query(
    example: TrainingObject, method: str, weights: SelectWeights, directory: Path
) -> LabelledQuery:
    """Return the query of a first click in the whole image, which does not depend on `weights`."""
    selector, truth = RecordingSelector(example, method, weights, directory), example.truth
    point = find_next_point(truth & False, truth, example.is_scored)
    assert point
    index = selector.get_index(Box.from_shape(truth.shape))
    return LabelledQuery.from_truth(Query.from_points(index, (point,)), truth)


def simulate_user(
    example: TrainingObject, number: int, method: str, weights: SelectWeights, directory: Path
) -> tuple[list[LabelledQuery], list[float]]:
    """Return the queries of user `number`, and the IoU after each click."""
    selector = RecordingSelector(example, method, weights, directory)
    if example.kind != "scene" or number % BOX_PERIOD == 0:
        selector.select(Prompts(box=Box.from_mask(example.truth)))

    def select(points: tuple[Point, ...]) -> Mask:
        return selector.select(Prompts(point=points))

    rng = None if (number + 1) % IMPRECISE_PERIOD else np.random.default_rng(number)
    target, ious = COLLAGE_TARGET_IOU if example.kind == "collage" else TARGET_IOU, []
    for iou in simulate_clicks(select, example.truth, example.is_scored, rng):
        ious.append(iou)
        if iou >= target or len(ious) == MAX_CLICK_COUNT:
            break
    return selector.queries, ious
