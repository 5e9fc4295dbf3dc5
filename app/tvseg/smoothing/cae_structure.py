"""A smoother that removes texture and keeps object boundaries.

At half of the image's resolution, a convolutional autoencoder predicts the boundaries, which are
closed into contours. A least squares filter then flattens the image within each contour.
"""

import numpy as np
from pydantic import Field

from tvseg.core.arrays import Labels, Mask, Planes
from tvseg.core.blur import blur_planes
from tvseg.core.onnx import IMAGE_SPEC, IMAGE_TENSOR, get_session
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.merging.structure_network import NETWORK, predict_structure
from tvseg.smoothing.contours import label_objects
from tvseg.smoothing.half_resolution import downsample_planes, pad_to_even_size, upsample_regions
from tvseg.smoothing.least_squares import filter_planes
from tvseg.smoothing.smoother import LearnedParams, Smoother

LOGIT_SIGMA = 0.7
"""Removes the shallow minima that the network's last layer leaves."""

BRIGHTNESS_GAIN, CHROMA_GAIN, EMBEDDING_GAIN = 10, 24, 3
MAX_COST, MAX_COST_SLOPE = 0.4, 1.1
"""Chosen by covering on BSDS500 `train`. MAX_COST applies at strength 1."""

CONDUCTANCE_EXPONENT = 2

MIN_FULL_STRENGTH = 0.5
"""Below this, the result is blended with the image, which restores its full resolution."""

METHOD_DEFAULTS: dict[str, dict[str, float]] = {
    "gbs": {"k": 12_000, "sigma": 0},
    "meanshift": {"range_radius": 5},
    "quickshift": {"ratio": 10, "max_dist": 150},
    "watershed": {"flat_share": 0.8},
}
"""For a flattened image. Chosen by covering on BSDS500 `train`, at strength 1."""


class CaeStructureParams(LearnedParams):
    strength: float = Field(
        1, ge=0, le=2, description="0.5 removes fine texture; 2 leaves only the main objects."
    )


def smooth_structure(image: PlanarImage, params: CaeStructureParams) -> Planes:
    session = get_session(params.get_model_name(NETWORK), **{IMAGE_TENSOR: IMAGE_SPEC})
    if params.strength == 0:
        return image.planes
    large = pad_to_even_size(image.planes)
    small = downsample_planes(large)
    valid = None if image.valid is None else image.valid[::2, ::2]
    prediction = predict_structure(session, small)
    flattened, labels = flatten_objects(small, prediction, params.strength, valid)
    del prediction
    height, width = image.shape
    smoothed = upsample_regions(flattened, labels, small, large)[:, :height, :width]
    if params.strength < MIN_FULL_STRENGTH:
        weight = np.float32(1 - params.strength / MIN_FULL_STRENGTH)
        for plane, original in zip(smoothed, image.planes, strict=True):
            plane += weight * (original - plane)
    return np.ascontiguousarray(smoothed)


def flatten_objects(
    planes: Planes, prediction: Planes, strength: float = 1, valid: Mask | None = None
) -> tuple[Planes, Labels]:
    """Return the filtered `planes`, and the regions between which no colour has passed.

    `prediction` is from `predict_structure`. A larger `strength` both smooths further and needs
    more evidence to keep a contour.
    """
    logits = blur_planes(prediction[:1], LOGIT_SIGMA)[0]
    max_cost = MAX_COST + MAX_COST_SLOPE * (1 - 1 / strength)
    labels = label_objects(logits, _compute_features(planes, prediction[1:]), max_cost)
    return filter_planes(planes, _compute_conductance(labels, strength), valid), labels


def _compute_features(planes: Planes, embedding: Planes) -> Planes:
    """Return the weighted brightness, chroma and `embedding`, by which regions are compared."""
    roots = np.sqrt(planes.clip(0))
    brightness = roots.mean(0, keepdims=True)
    chroma_gain = CHROMA_GAIN * (3 / len(planes)) ** 0.5
    return np.concatenate(
        [
            np.float32(BRIGHTNESS_GAIN) * brightness,
            np.float32(chroma_gain) * (roots - brightness),
            np.float32(EMBEDDING_GAIN) * embedding,
        ]
    )


def _compute_conductance(labels: Labels, strength: float) -> Planes:
    """Return the conductance that `filter_planes` takes. It is 0 between different `labels`."""
    conductance = np.zeros((2, *labels.shape), np.float32)
    conductance[0, :-1] = labels[1:] == labels[:-1]
    conductance[1, :, :-1] = labels[:, 1:] == labels[:, :-1]
    conductance *= np.float32(strength**CONDUCTANCE_EXPONENT)
    return conductance


CAE_STRUCTURE = Smoother(
    "Removes texture and keeps object boundaries, which a network predicts.",
    CaeStructureParams,
    smooth_structure,
    lambda _: 0.2,
    models=(NETWORK,),
    method_defaults=METHOD_DEFAULTS,
    bytes_per_tile_pixel=200,
    get_halo=lambda _: 256,
    fade_width=96,
)
