"""The constant-colour components of a TV-smoothed image, by the three rules of Sun and Ho."""

from itertools import product
from typing import Literal

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Ints, Labels, Mask, Planes
from tvseg.core.jit import kernel
from tvseg.core.labels import compute_areas, map_labels
from tvseg.core.planar_image import PlanarImage
from tvseg.core.threads import map_row_blocks, parallel_map
from tvseg.core.union_find import union
from tvseg.segmentation.method import Method, MethodParams, MinSize
from tvseg.segmentation.watershed import compute_gradient_magnitude, flood_from_markers

LUMA = 0.299, 0.587, 0.114
BAND_TOLERANCE = 0.007
MAX_FLOODED_AREA = 150
TILE_SIZE, HALO = 640, 64
BLOCK_SAMPLES = 100_000


class FlatParams(MethodParams):
    rule: Literal["l1", "vote", "scalar"] = Field(
        "l1",
        description="Neighbours merge if within `tolerance`: summed over the bands (`l1`), "
        "in most bands (`vote`), or in brightness (`scalar`).",
    )
    tolerance: float | None = Field(
        None,
        ge=0,
        le=1000,
        description=f"On a 0..1 scale. Default: {BAND_TOLERANCE}, and for `l1` that much per band.",
    )
    min_size: MinSize = 150


def flat(image: PlanarImage, params: FlatParams) -> Labels:
    """Label the flat components. Small ones are mostly transitions, so the others flood them."""
    labels = _label_flat_components(image, params)
    is_small = compute_areas(labels) < min(params.min_size, MAX_FLOODED_AREA)
    if not is_small[1:].any():
        return labels
    seeds = map_labels(labels, np.arange(len(is_small), dtype=np.int32) * ~is_small)
    elevation = compute_gradient_magnitude(image.planes)
    if image.valid is not None:
        elevation[~image.valid] = np.inf

    def flood_tile(corner: tuple[int, ...]) -> None:
        """Flood one tile: flooding a whole large image would miss the cache at every pixel."""
        input_window = tuple(
            slice(max(0, start - HALO), start + TILE_SIZE + HALO) for start in corner
        )
        crop_window = tuple(
            slice(min(start, HALO), min(start, HALO) + TILE_SIZE) for start in corner
        )
        if seeds[input_window].any():
            flooded = flood_from_markers(
                np.ascontiguousarray(elevation[input_window]),
                np.ascontiguousarray(seeds[input_window]),
            )
            labels[input_window][crop_window] = flooded[crop_window]

    parallel_map(flood_tile, list(product(*(range(0, side, TILE_SIZE) for side in image.shape))))
    return labels


FLAT = Method(
    "Regions of constant colour in the smoothed image.",
    FlatParams,
    flat,
    "tv",
    bytes_per_pixel=110,
    microseconds_per_pixel=0.06,
)


def _label_flat_components(image: PlanarImage, params: FlatParams) -> Labels:
    height, width = image.shape
    links_left, links_up = np.zeros((2, height, width), np.bool_)
    step = max(1, BLOCK_SAMPLES // image.planes[:, 0].size)

    def compare_rows(top: int, bottom: int) -> None:
        for start in range(top, bottom, step):
            above, stop = max(0, start - 1), min(bottom, start + step)
            block = image.planes[:, above:stop]
            is_linked = _is_within_tolerance(
                np.diff(block[:, start - above :], axis=2), image.colour, params
            )
            links_left[start:stop, 1:] = is_linked
            links_up[above + 1 : stop] = _is_within_tolerance(
                np.diff(block, axis=1), image.colour, params
            )

    map_row_blocks(compare_rows, height, width)
    if image.valid is not None:  # Masked pixels must not connect components.
        links_left[:, 1:] &= image.valid[:, 1:] & image.valid[:, :-1]
        links_up[1:] &= image.valid[1:] & image.valid[:-1]
    labels = np.empty((height, width), np.int32)
    _number_components(links_left.ravel(), links_up.ravel(), width, labels.ravel())
    return labels


def _is_within_tolerance(differences: Planes, colour: bool, params: FlatParams) -> Mask:
    bands, tolerance = len(differences), params.tolerance
    if tolerance is None:
        tolerance = BAND_TOLERANCE * (bands if params.rule == "l1" else 1)
    if params.rule == "vote":
        return (np.abs(differences) <= tolerance).sum(0, dtype=np.uint16) > bands // 2
    if params.rule == "l1":
        return np.abs(differences).sum(0) <= tolerance
    if colour:
        differences[:3] *= 3 * np.array(LUMA, np.float32)[:, None, None]
    return np.abs(differences.sum(0)) <= bands * tolerance


@kernel
def _number_components(links_left: Mask, links_up: Mask, width: int, parent: Ints) -> None:
    """Unite the linked pixels, then overwrite `parent` with the component labels."""
    for pixel in range(len(parent)):
        parent[pixel] = parent[pixel - 1] if links_left[pixel] else pixel
        if links_up[pixel] and parent[pixel] != parent[pixel - width]:
            union(parent, pixel, pixel - width)
    count = 0
    for pixel in range(len(parent)):
        count += parent[pixel] == pixel  # A parent is labelled before its children.
        parent[pixel] = count if parent[pixel] == pixel else parent[parent[pixel]]
