"""sRGB to CIELAB and CIELUV (D65)."""

import numpy as np

from tvseg.core.arrays import Floats, Planes
from tvseg.core.jit import inline, vector_kernel
from tvseg.core.planar_image import PlanarImage
from tvseg.core.threads import map_row_blocks

F = np.float32
LAB_RANGE = 100
WHITE = np.array([0.95047, 1.0, 1.08883])
RGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_TO_RELATIVE_XYZ = (RGB_TO_XYZ / WHITE[:, None]).astype(np.float32)
_TO_CHROMA_SUM = (WHITE * [1, 15, 3] / (WHITE @ [1, 15, 3])).astype(np.float32)
_WHITE_UV = (WHITE[:2] * [4, 9] / (WHITE @ [1, 15, 3])).astype(np.float32)
_BITS_OF_ONE = F(0x3F7A3BEA)
"""Slightly below those of 1.0, which centres the error of `_estimate_power`."""


def _expand_binomial(exponent: float, degree: int) -> Floats:
    """Return the Taylor coefficients of (1 - x) ** `exponent`, from the highest degree down."""
    return np.cumprod([1] + [(n - exponent) / (n + 1) for n in range(degree)], dtype=F)[::-1].copy()


_SRGB_SERIES, _CUBE_ROOT_SERIES = _expand_binomial(-3 / 5, 5), _expand_binomial(-2 / 3, 4)


def convert_to_lab(image: PlanarImage) -> Planes:
    """Return the colour planes as L, a, b, and every other plane scaled to 0..100, like L."""
    planes, lab = image.planes, np.empty_like(image.planes)
    other_bands = slice(3 if image.colour else 0, None)
    np.multiply(planes[other_bands], LAB_RANGE, out=lab[other_bands])
    if image.colour:
        map_row_blocks(
            lambda top, bottom: _convert_rows_to_lab(planes, lab, top, bottom), *image.shape
        )
    return lab


def convert_to_luv(image: PlanarImage) -> Planes:
    """Return the colour planes as L, u, v, and every other plane scaled to 0..100, like L."""
    planes = convert_to_lab(image)
    if image.colour:
        map_row_blocks(lambda top, bottom: _convert_rows_to_luv(planes, top, bottom), *image.shape)
    return planes


@inline
def _estimate_power(base: np.float32, exponent: np.float32) -> np.float32:
    """Return `base ** exponent` within 5%: the bits of a float approximate its logarithm."""
    bits = exponent * F(F(base).view(np.int32)) + (F(1) - exponent) * _BITS_OF_ONE
    return np.int32(bits).view(F)


@inline
def decode_srgb(value: np.float32) -> np.float32:
    """Convert sRGB to linear light. Unlike `**`, an estimate and a series vectorise."""
    base = max((value + F(0.055)) * F(1 / 1.055), F(0.05))
    root = _estimate_power(base, F(-1 / 5))
    scaled, square = base * root, root * root
    error, series = F(1) - scaled * square * square, F(0)
    for degree in range(len(_SRGB_SERIES)):
        series = series * error + _SRGB_SERIES[degree]
    return scaled * scaled * scaled * series if value > F(0.04045) else value * F(1 / 12.92)


@inline
def apply_lightness_curve(value: np.float32) -> np.float32:
    """Apply CIE's cube root with its linear segment."""
    base = max(value, F(0.008))
    root = _estimate_power(base, F(-1 / 3))
    estimate = base * root * root
    error, series = F(1) - estimate * root, F(0)
    for degree in range(len(_CUBE_ROOT_SERIES)):
        series = series * error + _CUBE_ROOT_SERIES[degree]
    return estimate * series if value > F(0.008856) else F(7.787) * value + F(16 / 116)


@vector_kernel
def _convert_rows_to_lab(rgb: Planes, lab: Planes, top: int, bottom: int) -> None:
    weights = _TO_RELATIVE_XYZ
    for row in range(top, bottom):
        red, green, blue = rgb[0, row], rgb[1, row], rgb[2, row]
        first, second, third = lab[0, row], lab[1, row], lab[2, row]
        # Short loops, each over three bands, overlap the long dependency chains of the series.
        for column in range(len(first)):
            r, g, b = red[column], green[column], blue[column]
            first[column], second[column] = decode_srgb(r), decode_srgb(g)
            third[column] = decode_srgb(b)
        for column in range(len(first)):
            r, g, b = first[column], second[column], third[column]
            first[column] = weights[0, 0] * r + weights[0, 1] * g + weights[0, 2] * b
            second[column] = weights[1, 0] * r + weights[1, 1] * g + weights[1, 2] * b
            third[column] = weights[2, 0] * r + weights[2, 1] * g + weights[2, 2] * b
        for column in range(len(first)):
            x, y = apply_lightness_curve(first[column]), apply_lightness_curve(second[column])
            z = apply_lightness_curve(third[column])
            first[column] = F(116) * y - F(16)
            second[column] = F(500) * (x - y)
            third[column] = F(200) * (y - z)


@inline
def _invert_lightness_curve(value: np.float32) -> np.float32:
    """Clamp at 0: a smoother may overshoot black, and Luv would then divide by almost 0."""
    cube = value * value * value
    return cube if cube > F(0.008856) else max(F(0), (value - F(16 / 116)) / F(7.787))


@vector_kernel
def _convert_rows_to_luv(planes: Planes, top: int, bottom: int) -> None:
    weights = _TO_CHROMA_SUM
    for row in range(top, bottom):
        lightness, second, third = planes[0, row], planes[1, row], planes[2, row]
        for column in range(len(lightness)):
            curved = (lightness[column] + F(16)) / F(116)
            x = _invert_lightness_curve(curved + second[column] / F(500))
            y = _invert_lightness_curve(curved)
            z = _invert_lightness_curve(curved - third[column] / F(200))
            chroma_sum = max(weights[0] * x + weights[1] * y + weights[2] * z, F(1e-6))
            second[column] = F(13) * lightness[column] * _WHITE_UV[0] * (x / chroma_sum - F(1))
            third[column] = F(13) * lightness[column] * _WHITE_UV[1] * (y / chroma_sum - F(1))
