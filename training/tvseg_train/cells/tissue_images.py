"""Synthetic stained sections, inverted so that the nuclei are bright.

The numbers are the ranges of random appearance parameters. Lengths scale with the diameter.
"""

import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array, Labels
from tvseg_train.cells.instance_images import scatter_objects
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
    render_lines,
    sample_log_uniform,
    sample_optional,
)

# Optical densities in red, green and blue, near those of Ruifrok and Johnston (2001).
HAEMATOXYLIN, EOSIN, DAB = (0.63, 0.74, 0.38), (0.15, 0.92, 0.38), (0.3, 0.57, 0.78)
BLOOD = 0.1, 0.8, 0.6


def render_tissue(rng: Generator, diameter: float) -> tuple[Array, Labels]:
    """Return solid and vesicular nuclei in cytoplasm, stroma and lumina."""
    lumen = generate_patches(rng, diameter * rng.uniform(1.5, 5), rng.uniform(0.1, 2.2), 0.15)
    stroma = generate_patches(rng, diameter * rng.uniform(3, 7), rng.uniform(-0.6, 2), 0.4)
    allowed = (lumen < 0.5) & (rng.random((SIZE, SIZE)) > 0.85 * stroma)
    if rng.random() < 0.08:
        layout = generate_palisade(rng, diameter)
    else:
        coverage = sample_log_uniform(rng, 0.2, 3.5)
        layout = scatter_objects(rng, diameter, coverage, allowed, irregularity=rng.uniform(0.2, 1))
    inside = ramp(layout.depth, 1 + diameter * rng.uniform(0.05, 0.3) * layout.sample_uniform(rng))
    fragments = generate_patches(rng, diameter * rng.uniform(0.4, 1.8), rng.uniform(0, 1.5), 0.4)
    lumen *= 1 - fragments * min(sample_optional(rng, 0.6, 1.5), 1)
    matrix = _render_matrix(rng, layout, diameter, stroma) * (1 - 0.97 * lumen)

    basophilia = sample_log_uniform(rng, 0.06, 0.55)
    haematoxylin = basophilia * matrix * (1 - rng.uniform(0, 0.8) * stroma)
    haematoxylin += sample_optional(rng, 0.5, 0.7) * generate_spots(rng, diameter, diameter * 0.06)
    shadows = generate_patches(rng, diameter * 0.5, 1.4, 1.5)  # Nuclei that the section grazes.
    haematoxylin += sample_optional(rng, 0.4, 0.2) * shadows * (1 - lumen)
    eosinophilia = sample_log_uniform(rng, 0.03, 0.9)
    eosin = eosinophilia * matrix * (1 + rng.uniform(0, 1.2) * stroma)
    nuclei = _render_chromatin(rng, layout, diameter, basophilia)
    haematoxylin += inside * (nuclei - haematoxylin)
    nuclear_eosin = eosinophilia * rng.uniform(0.2, 1.1) + sample_optional(rng, 0.5, 0.4) * nuclei
    nuclear_eosin *= np.exp(layout.sample_normal(rng, 0.25))
    eosin += inside * rng.uniform(0.6, 1) * (nuclear_eosin - eosin)

    density = haematoxylin[..., None] * _sample_stain(rng, HAEMATOXYLIN)
    if rng.random() < 0.1:  # Immunohistochemistry: some nuclei are brown, with no eosin.
        is_positive = inside * (layout.sample_uniform(rng) < rng.random())
        brown = is_positive * nuclei + sample_optional(rng, 0.5, 0.5) * matrix * (1 - inside)
        density = 0.6 * density + brown[..., None] * _sample_stain(rng, DAB)
    else:
        density += eosin[..., None] * _sample_stain(rng, EOSIN)
        if rng.random() < 0.2:
            blood = generate_layout(rng, diameter * 0.6, rng.uniform(0.02, 0.2), clustering=0.6)
            cover = (ramp(blood.depth) * (1 - inside))[..., None]
            density += cover * (rng.uniform(0.6, 1.6) * _sample_stain(rng, BLOOD) - 0.7 * density)
    thickness = generate_fractal_noise(rng, diameter * rng.uniform(0.2, 0.6))
    density *= np.exp(rng.uniform(0, 0.16) * thickness)[..., None]
    image = 1 - np.exp(-sample_log_uniform(rng, 0.9, 2.6) * density)
    if rng.random() < 0.08:
        image = image.mean(2, keepdims=True)
    return simulate_camera(rng, image, 0.05 * diameter, 0.025, 0.12), layout.labels


def _render_matrix(rng: Generator, layout: Layout, diameter: float, stroma: Array) -> Array:
    """Return the density, around 1, of the cytoplasm and the collagen between the nuclei."""
    grain = generate_fractal_noise(rng, diameter * rng.uniform(0.12, 0.6))
    fibres = generate_fibres(rng, diameter * rng.uniform(0.06, 0.3))
    matrix = np.exp(rng.uniform(0.12, 0.5) * (grain + stroma * (fibres - 0.6 * grain)))
    matrix *= np.exp(rng.uniform(0, 0.3) * generate_noise(rng, diameter * rng.uniform(0.8, 2.5)))
    if rng.random() < 0.4:  # Each cell has its own density, and a dark or pale boundary.
        cells = generate_layout(
            rng, diameter * rng.uniform(1, 2), 3, roughness=0.07, reach=diameter
        )
        boundaries = render_lines(cells.seam, 0.04 * diameter) * ramp(grain + 0.5, 2)
        tone = np.exp(cells.sample_normal(rng, rng.uniform(0, 0.35)))
        matrix *= 1 + (1 - stroma) * (tone * (1 + rng.uniform(-0.9, 1.2) * boundaries) - 1)
    clefts = ramp(fibres - rng.uniform(0.3, 2.5), 0.8) * stroma
    vacuoles = generate_patches(rng, diameter * rng.uniform(0.2, 0.8), rng.uniform(-0.2, 2.5), 1)
    halo = ramp(layout.depth + diameter * rng.uniform(0.05, 0.3) * (1 + 0.5 * grain), 2)
    halo *= layout.sample_uniform(rng) < sample_optional(rng, 0.5, 0.8)
    matrix *= (1 - 0.9 * clefts) * (1 - 0.85 * vacuoles * (1 - stroma)) * (1 - 0.75 * halo)
    walls = generate_ridges(rng, diameter * rng.uniform(0.5, 1.6), diameter * rng.uniform(0, 0.08))
    walls *= sample_optional(rng, 0.5, 1) * ramp(generate_noise(rng, diameter), 2)
    return np.asarray(matrix + walls)


def _render_chromatin(rng: Generator, layout: Layout, diameter: float, basophilia: float) -> Array:
    """Return the haematoxylin density of the nuclei. Large ones tend to be pale."""
    pallor = rng.uniform(0.1, 1.1) + layout.sample_normal(rng, rng.uniform(0.1, 0.35))
    pallor = (pallor + rng.uniform(0, 0.7) * layout.compute_log_sizes().clip(-1, 1)).clip(0, 1)
    density = basophilia * rng.uniform(0.8, 1.2) + rng.uniform(0.4, 1.3) * (1 - 0.92 * pallor)
    is_vesicular = layout.sample_uniform(rng) < rng.uniform(0.1, 1.5)  # The others are smooth.
    structure = np.where(is_vesicular, np.float32(1), np.float32(0.25))
    chromatin = generate_fractal_noise(rng, diameter * rng.uniform(0.08, 0.3))
    density = density * np.exp(rng.uniform(0.08, 0.35) * (0.5 + pallor) * structure * chromatin)
    density *= np.exp(rng.uniform(0, 0.2) * generate_noise(rng, diameter * 0.6))
    depth = np.minimum(layout.depth, layout.seam)
    envelope = render_lines(depth, diameter * rng.uniform(0.03, 0.12))
    envelope *= (1 + 0.6 * generate_noise(rng, diameter * 0.4)).clip(0)
    spacing, sigma = diameter * rng.uniform(0.3, 0.9), diameter * rng.uniform(0.04, 0.09)
    nucleoli = generate_spots(rng, spacing, sigma)
    details = rng.uniform(0.08, 0.45) * envelope + rng.uniform(0, 0.8) * nucleoli
    density += pallor * (structure * details + (1 - structure) * 0.12)
    seam = render_lines(layout.seam, 0.04 * diameter)
    density *= 1 - rng.uniform(-0.15, 0.5) * (1 - pallor) * seam
    defocus = sample_optional(rng, 0.5, 1) * layout.sample_uniform(rng)
    return np.asarray(density + defocus * (blur(density, 0.08 * diameter) - density))


def _sample_stain(rng: Generator, densities: tuple[float, ...]) -> Array:
    return np.abs(rng.normal(densities, (0.08, 0.08, 0.11))).astype(np.float32)
