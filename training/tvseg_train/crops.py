"""Random crops with data augmentation, and batches of them."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from tvseg.core.arrays import Array
from tvseg_train.images import sample_window

GREY_PROBABILITY = 0.15
RECOLOUR_PROBABILITY = 0.5
GAIN_RANGE = 0.6, 1.3


def sample_crop(images: Sequence[Array], size: int, rng: Generator) -> Array:
    """Return a rotated, flipped and recoloured (size, size, 3) crop of one of `images`, on 0..1.

    An image smaller than `size` is padded by reflection.
    """
    crop = sample_window(images[int(rng.integers(len(images)))], size, rng)
    if crop.shape[:2] != (size, size):
        padding = [(0, size - length) for length in crop.shape[:2]]
        crop = np.pad(crop, [*padding, (0, 0)], "symmetric")
    crop = np.rot90(crop, int(rng.integers(4)))[:: rng.choice([-1, 1])]
    return augment_colours(crop / np.float32(255), rng)


def augment_colours(crop: Array, rng: Generator) -> Array:
    """Randomly permute, invert, scale or desaturate the channels of an RGB `crop` on 0..1."""
    if rng.random() < RECOLOUR_PROBABILITY:
        crop = crop[..., rng.permutation(3)]
        crop = (1 - crop if rng.random() < 0.5 else crop) * rng.uniform(*GAIN_RANGE)
    if rng.random() < GREY_PROBABILITY:  # The service smooths a grey plane as three equal ones.
        crop = crop[..., [1, 1, 1]]
    return crop.clip(0, 1)


def stack_batch(images: Sequence[Array]) -> Tensor:
    """Return a (count, 3, height, width) tensor in the channels-last layout, torch's fastest."""
    return torch.from_numpy(np.ascontiguousarray(images, np.float32)).permute(0, 3, 1, 2)
