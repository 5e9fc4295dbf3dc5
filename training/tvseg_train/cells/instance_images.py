"""Synthetic images of separate objects. Dark objects are inverted, so that all are bright.

The numbers are the ranges of random appearance parameters. Lengths scale with the diameter.
"""

import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array, Labels, Mask
from tvseg_train.cells.layout import Layout, generate_layout, generate_palisade
from tvseg_train.cells.samples import simulate_camera
from tvseg_train.cells.textures import (
    SIZE,
    blur,
    generate_fibres,
    generate_fractal_noise,
    generate_noise,
    generate_patches,
    generate_ridges,
    generate_spots,
    ramp,
    sample_log_uniform,
    sample_optional,
)

EMPTY_PROBABILITY = 0.04


def render_fluorescence(rng: Generator, diameter: float) -> tuple[Array, Labels]:
    """Return nuclei with chromatin texture, over autofluorescence and debris."""
    layout = _scatter_nuclei(rng, diameter, sample_log_uniform(rng, 0.12, 3))
    dome = np.sqrt(1 - np.minimum(layout.radius, 1) ** 2)
    nuclei = 1 + sample_optional(rng, 0.7, 0.75) * (dome - 1)
    nuclei *= 1 + sample_optional(rng, 0.2, 1) * np.exp(-layout.depth.clip(0) / (0.1 * diameter))
    contrast = sample_log_uniform(rng, 0.03, 0.4) * np.exp(layout.sample_normal(rng, 0.3))
    nuclei *= np.exp(contrast * generate_fractal_noise(rng, diameter * rng.uniform(0.12, 0.4)))
    foci = generate_spots(rng, diameter * rng.uniform(0.25, 0.7), diameter * rng.uniform(0.04, 0.1))
    nuclei *= 1 + sample_optional(rng, 0.35, 1.5) * foci
    nucleoli = generate_spots(rng, diameter * 0.6, diameter * rng.uniform(0.06, 0.14))
    nuclei *= 1 - sample_optional(rng, 0.4, 0.7) * nucleoli.clip(0, 1)
    nuclei *= np.exp(layout.sample_normal(rng, rng.uniform(0.05, 0.55)))
    nuclei *= np.where(layout.sample_uniform(rng) < 0.04, np.float32(rng.uniform(1.5, 3)), 1)
    seam = np.exp(-np.square(layout.seam / (diameter * rng.uniform(0.04, 0.12))))
    nuclei *= (1 - rng.uniform(-0.15, 0.5) * seam) * ramp(layout.depth)
    if rng.random() < 0.3:  # Some nuclei lie outside the focal plane.
        defocus = ramp(generate_noise(rng, 2 * diameter), 1.5)
        nuclei += defocus * (blur(nuclei, diameter * rng.uniform(0.05, 0.13)) - nuclei)

    glow = blur(nuclei, min(diameter * rng.uniform(0.15, 0.6), 12))
    texture = np.exp(
        rng.uniform(0, 0.3) * generate_fractal_noise(rng, diameter * rng.uniform(0.15, 0.8))
    )
    background = sample_optional(rng, 0.7, 0.9) * glow
    if rng.random() < 0.2:
        cytoplasm = ramp(glow - rng.uniform(0.03, 0.2) * texture**2, 0.15)
        background += rng.uniform(0.05, 0.35) * cytoplasm * texture
    if rng.random() < 0.12:  # Out-of-focus layers of a thick specimen.
        background += rng.uniform(0.1, 0.6) * generate_ridges(rng, 8 * diameter, diameter) * texture
    if rng.random() < 0.35:
        if rng.random() < 0.4:
            texture *= np.exp(rng.uniform(0, 0.12) * generate_fibres(rng, diameter * 0.35))
        tissue = generate_patches(
            rng, diameter * rng.uniform(4, 9), 0, sample_log_uniform(rng, 0.1, 2)
        )
        if rng.random() < 0.4:  # Yolk or a lumen, which lies apart from the nuclei.
            tissue *= ramp(0.1 - blur(ramp(layout.depth), min(0.4 * diameter, 10)), 0.2)
        background += (
            rng.uniform(0.1, 1) * tissue * texture * (1 - rng.uniform(0, 0.5) * ramp(layout.depth))
        )
    if rng.random() < 0.2:
        background += rng.uniform(0.02, 0.15) * generate_fibres(rng, diameter * 0.2).clip(0) ** 1.5
    debris = generate_spots(rng, diameter * rng.uniform(1, 4), diameter * rng.uniform(0.03, 0.07))
    image = 0.6 * (nuclei + background + sample_optional(rng, 0.3, 1) * debris)[..., None]
    image = simulate_camera(rng, image, 0.08 * diameter, 0.2)
    if rng.random() < 0.1:  # A colour lookup table, and perhaps a second stain.
        tint = rng.random(3, np.float32) ** 2
        counterstain = sample_optional(rng, 0.5, 0.5) * (glow * texture)[..., None]
        image = image * tint / tint.max() + counterstain * rng.random(3, np.float32)
    return image, layout.labels


def render_photograph(rng: Generator, diameter: float) -> tuple[Array, Labels]:
    """Return opaque objects under directional light: seeds, coins, colonies or plain shapes."""
    layout = scatter_objects(rng, diameter, sample_log_uniform(rng, 0.08, 3))
    inside, realism = ramp(layout.depth), float(rng.random() < 0.7)
    bevel = diameter * rng.uniform(0.05, 0.5)
    height = np.sqrt((np.minimum(layout.depth, layout.seam) / bevel).clip(0, 1))
    height += sample_optional(rng, 0.5, 0.2) * generate_fractal_noise(rng, diameter * 0.2) * inside
    slope_y, slope_x = np.gradient(blur(height, 0.6))
    light_x, light_y = rng.normal(0, 0.7, 2).tolist()
    relief = np.tanh((light_x * slope_x + light_y * slope_y) * diameter / 6)
    shading = 1 + realism * (rng.uniform(0, 0.45) * relief + rng.uniform(-0.25, 0.5) * (height - 1))
    shading += (
        realism * sample_optional(rng, 0.3, 1) * np.sign(rng.normal()) * (relief - 0.6).clip(0)
    )
    shading *= np.exp(layout.sample_normal(rng, rng.uniform(0, 0.25)))

    level = rng.uniform(0, 0.5)
    surface = (
        generate_fibres(rng, diameter * 0.1)
        if rng.random() < 0.3
        else generate_fractal_noise(rng, diameter * rng.uniform(0.1, 2))
    )
    background = level + realism * sample_optional(rng, 0.6, 0.07) * surface
    if rng.random() < 0.3:  # The edge of a plate.
        edge = generate_noise(rng, diameter * rng.uniform(8, 16))
        background += rng.uniform(-0.3, 0.3) * ramp(edge, 0.03)
        background += sample_optional(rng, 0.6, 0.5) * np.exp(-np.square(edge / 0.025))
    shift = round(light_y * diameter / 8), round(light_x * diameter / 8)
    shadow = np.roll(blur(inside, min(diameter * 0.1, 6)), shift, (0, 1))
    background += realism * sample_optional(rng, 0.5, 0.2) * rng.choice([-1.0, 1.0]).item() * shadow
    saturation = sample_optional(rng, 0.6, 0.25)
    tint, object_tint = rng.normal(0, saturation, (2, 3)).astype(np.float32)
    variation = np.dstack([layout.sample_normal(rng, saturation * 0.3) for _ in range(3)])
    objects = (
        background.mean() + rng.uniform(0.3, 0.7) * shading + 0.5 * (background - background.mean())
    )[..., None]
    objects = objects + object_tint - object_tint.mean() + variation
    surround = background[..., None] + tint - tint.mean()
    image = surround + inside[..., None] * (objects - surround)
    image = image if saturation else image[..., :1]
    return simulate_camera(rng, image, 0.05 * diameter, 0.15), layout.labels


def render_empty_field(rng: Generator, diameter: float) -> tuple[Array, Labels]:
    """Return nothing but illumination, which varies quickly in a downsampled image."""
    image = 0.5 + 0.2 * generate_noise(rng, sample_log_uniform(rng, 25, 120))[..., None]
    return simulate_camera(rng, image, 1, 0.05), np.zeros((SIZE, SIZE), np.int32)


def _scatter_nuclei(rng: Generator, diameter: float, coverage: float) -> Layout:
    if rng.random() < 0.2:
        return generate_palisade(rng, diameter)
    return scatter_objects(rng, diameter, coverage)


def scatter_objects(
    rng: Generator,
    diameter: float,
    coverage: float,
    allowed: Mask | None = None,
    irregularity: float = 0,
) -> Layout:
    """Return a layout with random statistics of size, shape and crowding.

    `irregularity`, from 0 to 1, gives the more varied shapes of nuclei that a section cuts.
    """
    return generate_layout(
        rng,
        diameter,
        coverage * (rng.random() > EMPTY_PROBABILITY),
        spread=sample_log_uniform(rng, 0.08 + 0.15 * irregularity, 0.45),
        elongation=rng.uniform(0.15, 0.8) * (rng.random() < 0.88) + 0.25 * irregularity,
        spacing=rng.uniform(0.68, 1.02),
        roughness=rng.uniform(0, 0.05) + 0.035 * irregularity,
        clustering=sample_optional(rng, 0.8, 0.8),
        reach=0.4 * diameter,
        allowed=allowed,
        outliers=(sample_optional(rng, 0.4, 0.2), rng.uniform(0.35, 0.6)),
    )
