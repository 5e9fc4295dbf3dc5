"""Loading the ground truths of a request, one at a time."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from math import prod

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Array, Labels, Mask
from tvseg.core.labels import label_components
from tvseg.core.params import Params
from tvseg.core.runs import Runs
from tvseg.errors import TooLarge
from tvseg.evaluation.comparison import get_batch_size
from tvseg.evaluation.contingency import compact_labels
from tvseg.evaluation.ground_truth import PreparedGroundTruth
from tvseg.imaging.auxiliary import Alignment
from tvseg.imaging.label_maps import LabelMap, iter_label_maps
from tvseg.imaging.raster import Source
from tvseg.settings import get_settings

MAX_TRUTH_COUNT = 1000
MAX_TOTAL_SIZE = 4
"""All ground truths together may have as many pixels as this many images of the maximum size."""

BLURRED_MIN_LABEL_COUNT = 8
BLURRED_MIN_SINGLE_PIXEL_RUNS = 0.4


class EvaluateParams(Params):
    ignore_label: int | None = Field(
        None, ge=-(2**63), lt=2**64, description="Exclude pixels that have this label in a truth."
    )
    boundaries: bool = Field(True, description="False omits the boundary scores.")
    components: bool = Field(
        False, description="Treat each connected component of a non-zero label as its own region."
    )

    def split_labels(self, labels: Array) -> Labels:
        """Return compact labels, split into components if that is requested."""
        labels = compact_labels(labels)
        return label_components(labels) if self.components else labels


class GroundTruths:
    """An iterable of prepared ground truths. It keeps them only if they fit in one batch."""

    def __init__(
        self,
        sources: Sequence[Source],
        alignment: Alignment,
        valid: Mask | None,
        params: EvaluateParams,
    ) -> None:
        """`alignment` must have a shape. `valid` masks every ground truth."""
        self._sources, self._alignment, self._valid, self._params = (
            sources,
            alignment,
            valid,
            params,
        )
        self._pixel_count = prod(alignment.shape or ())
        self.warnings: dict[int, str] = {}
        # Loading the first batch now rejects a bad file before the image is segmented.
        batch_size = get_batch_size(self._pixel_count)
        first = list(islice(self._load(), batch_size + 1))
        self._cached = first if len(first) <= batch_size else None

    def __bool__(self) -> bool:
        return bool(self._sources)

    def __iter__(self) -> Iterator[PreparedGroundTruth]:
        return self._load() if self._cached is None else iter(self._cached)

    def _load(self) -> Iterator[PreparedGroundTruth]:
        megapixels = MAX_TOTAL_SIZE * get_settings().max_megapixels
        max_count = min(MAX_TRUTH_COUNT, megapixels * 1e6 // self._pixel_count)
        label_maps = chain.from_iterable(
            iter_label_maps("truth", source, self._alignment) for source in self._sources
        )
        for number, label_map in enumerate(label_maps, 1):
            if number > max_count:
                raise TooLarge(
                    f"A request may have {MAX_TRUTH_COUNT} truths, and {megapixels:g} megapixels "
                    "of them together. Send fewer at a time, or raise TVSEG_MAX_MEGAPIXELS."
                )
            yield self._prepare(label_map, number)

    def _prepare(self, label_map: LabelMap, number: int) -> PreparedGroundTruth:
        ignored = None if label_map.valid is None else ~label_map.valid
        if (ignore_label := self._params.ignore_label) is not None:
            is_equal = label_map.labels == ignore_label
            ignored = is_equal if ignored is None else ignored | is_equal
        labels = self._params.split_labels(label_map.labels)
        if problem := _diagnose_labels(labels):
            self.warnings[number] = f"Truth {number} {problem}"
        return PreparedGroundTruth(labels, label_map.boundaries, valid=self._valid, ignored=ignored)


def _diagnose_labels(labels: Labels) -> str | None:
    """Describe why scores against `labels` may not mean what the user expects."""
    runs = Runs.from_labels(labels)
    label_count = np.count_nonzero(np.bincount(runs.labels)[1:])
    if label_count == 1 and (count := runs.label_components().labels.max()) > 1:
        return (
            f"is binary, so its {count} connected components are scored as one region. "
            "Use components=true to score each."
        )
    is_fragmented = np.mean(np.diff(runs.starts) == 1) > BLURRED_MIN_SINGLE_PIXEL_RUNS
    if is_fragmented and label_count >= BLURRED_MIN_LABEL_COUNT and labels.shape[1] > 1:
        return (
            f"looks blurred by lossy compression or resampling: it has {label_count} labels, "
            "many on single pixels, and each is scored as a region. Send the original."
        )
    return None
