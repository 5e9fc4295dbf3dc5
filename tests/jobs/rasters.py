"""Generated maps, and tiles small enough that a test image has many."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from tvseg.jobs import streaming_choice, tile_plan


def make_fields(height, width, seed=0):
    """Return four 16-bit bands: a mosaic of noisy fields of about 900 pixels."""
    rng = np.random.default_rng(seed)
    is_empty = rng.random((height // 3 + 1, width // 3 + 1)) > 0.01
    rows, columns = distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    colours = rng.integers(300, 4000, (*is_empty.shape, 4), np.uint16)[rows, columns]
    pixels = colours.repeat(3, 0).repeat(3, 1)[:height, :width]
    return pixels + rng.integers(0, 60, pixels.shape, np.uint16)


def use_small_tiles(monkeypatch):
    monkeypatch.setattr(tile_plan, "TILE_SIZE", 128)
    monkeypatch.setattr(tile_plan, "MAX_UNTILED_SIDE", 256)
    monkeypatch.setattr(streaming_choice, "MAX_UNSTREAMED_PIXELS", 1000)
