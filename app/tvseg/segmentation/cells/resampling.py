"""Resampling a label map with smooth, sub-pixel boundaries."""

import numpy as np

from tvseg.core.arrays import Floats, Ints, Labels, Shape
from tvseg.core.jit import kernel
from tvseg.core.threads import map_row_blocks

Axis = tuple[Ints, Ints, Floats]
"""For each output index: the two input indices around it, and the weight of the second."""


def resample_labels(labels: Labels, confidence: Floats, shape: Shape) -> Labels:
    """Return `labels` at `shape`. The four nearest pixels vote, by distance and `confidence`."""
    if labels.shape == shape:
        return labels
    rows, columns = (_map_axis(*lengths) for lengths in zip(labels.shape, shape, strict=True))
    resampled = np.empty(shape, np.int32)

    def resample_rows(top: int, bottom: int) -> None:
        _vote(labels, confidence, rows, columns, top, bottom, resampled)

    map_row_blocks(resample_rows, *shape)
    return resampled


def _map_axis(input_length: int, output_length: int) -> Axis:
    centres = (np.arange(output_length) + 0.5) * (input_length / output_length) - 0.5
    fractions, before = np.modf(centres.clip(0, input_length - 1))
    after = np.minimum(before + 1, input_length - 1)
    return before.astype(np.int32), after.astype(np.int32), fractions.astype(np.float32)


@kernel
def _vote(
    labels: Labels,
    confidence: Floats,
    rows: Axis,
    columns: Axis,
    top: int,
    bottom: int,
    resampled: Labels,
) -> None:
    for y in range(top, bottom):
        above, below, down = np.uint32(rows[0][y]), np.uint32(rows[1][y]), rows[2][y]
        for x in range(resampled.shape[1]):
            left, right = np.uint32(columns[0][x]), np.uint32(columns[1][x])
            corners = (
                labels[above, left],
                labels[above, right],
                labels[below, left],
                labels[below, right],
            )
            resampled[y, x] = corners[0]
            if corners[0] == corners[1] == corners[2] == corners[3]:
                continue
            across = np.float64(columns[2][x])
            weights = (
                confidence[above, left] * (1 - down) * (1 - across),
                confidence[above, right] * (1 - down) * across,
                confidence[below, left] * down * (1 - across),
                confidence[below, right] * down * across,
            )
            most_votes = 0.0
            for candidate in corners:
                votes = 0.0
                for index in range(4):
                    votes += weights[index] * (corners[index] == candidate)
                if votes > most_votes:
                    resampled[y, x], most_votes = candidate, votes
