"""Synthetic images of cells that fill the field. Dark membranes are inverted, so all are bright.

The numbers are the ranges of random appearance parameters. Lengths scale with the diameter.
"""

import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array, Labels
from tvseg_train.cells.layout import Layout, generate_layout
from tvseg_train.cells.samples import simulate_camera
from tvseg_train.cells.textures import (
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


def render_electron_micrograph(rng: Generator, diameter: float) -> tuple[Array, Labels]:
    """Return profiles of many sizes and the glia between them, with organelles and artefacts."""
    layout = generate_layout(
        rng,
        diameter * 0.75,
        coverage=rng.uniform(2.5, 6),
        spread=rng.uniform(0.35, 0.7),
        elongation=rng.uniform(0.4, 1.3),
        spacing=rng.uniform(0.75, 0.95),
        roughness=rng.uniform(0.03, 0.11),
        reach=diameter,
        outliers=(sample_optional(rng, 0.7, 0.025), rng.uniform(2.5, 4.5)),
        fusion=sample_optional(rng, 0.7, 0.35),
    )
    gap = rng.uniform(0.1, 0.5) + 0.12 * generate_noise(rng, 2 * diameter)
    depth = np.minimum(layout.seam, layout.depth + diameter * gap.clip(0.02))
    width = diameter * rng.uniform(0.045, 0.1) * np.exp(0.25 * generate_noise(rng, diameter * 0.7))
    membranes = render_lines(np.abs(depth), width)
    membranes = np.maximum(membranes, rng.uniform(0.2, 0.8) * ramp(-depth))  # Glia are dense.
    membranes *= np.exp(rng.uniform(0.1, 0.3) * generate_noise(rng, diameter * 0.5))
    oblique = generate_patches(rng, diameter * rng.uniform(0.6, 2), rng.uniform(0, 1.8), 1)
    membranes += oblique * (blur(membranes, diameter * rng.uniform(0.08, 0.22)) - membranes)
    gaps = generate_patches(rng, diameter * rng.uniform(0.3, 0.6), rng.uniform(1, 2), 1)
    membranes *= 1 - rng.uniform(0.3, 0.9) * gaps
    synapses = generate_patches(rng, diameter, rng.uniform(1.2, 2.5), 0.6)
    thickening = diameter * 0.3 * layout.sample_uniform(rng) ** 2
    membranes += 0.7 * synapses * render_lines(np.abs(depth), width + thickening)

    cytoplasm = _render_cytoplasm(rng, layout, diameter)
    cytoplasm = _add_organelles(rng, cytoplasm, layout, depth, diameter)
    image = cytoplasm + membranes * (1 - cytoplasm.clip(0, 0.8))
    image += rng.uniform(0.04, 0.15) * generate_fractal_noise(rng, diameter * 0.12)
    precipitate = generate_patches(rng, diameter * rng.uniform(0.8, 2), 2, 1.2)
    image += sample_optional(rng, 0.4, 0.9) * precipitate
    labels = np.where(depth > 0, layout.nearest, layout.nearest.max() + 1)
    labels *= np.where(depth > 0, depth, -depth / 2) > np.maximum(0.7 * width, 0.5)
    return simulate_camera(rng, 0.6 * image[..., None], 0.03 * diameter, 0.08, 0.15), labels


def render_epithelium(rng: Generator, diameter: float) -> tuple[Array, Labels]:
    """Return cells of similar sizes with stained junctions or walls, nuclei and puncta."""
    layout = generate_layout(
        rng,
        diameter * 0.8,
        coverage=rng.uniform(1.5, 5),
        spread=rng.uniform(0.02, 0.35),
        elongation=sample_optional(rng, 0.7, 1.1),
        spacing=rng.uniform(0.6, 1),
        roughness=sample_optional(rng, 0.7, 0.12),
        reach=1.5 * diameter,
        fusion=sample_optional(rng, 0.2, 0.3),
    )
    width = diameter * sample_log_uniform(rng, 0.015, 0.12)
    membranes = render_lines(layout.seam, width)
    membranes *= np.exp(
        rng.uniform(0, 0.5) * generate_fractal_noise(rng, diameter * rng.uniform(0.3, 1.5))
    )
    membranes *= 1 - sample_optional(rng, 0.6, 0.95) * generate_patches(rng, diameter * 0.4, 1, 0.8)
    membranes *= np.exp(layout.sample_normal(rng, sample_optional(rng, 0.4, 0.4)))
    cytoplasm = sample_optional(rng, 0.7, 0.4) * np.exp(
        layout.sample_normal(rng, rng.uniform(0, 0.5))
    )
    cytoplasm *= np.exp(rng.uniform(0, 0.4) * generate_fractal_noise(rng, diameter * 0.3))
    nuclei = ramp(rng.uniform(0.4, 0.7) - layout.radius, 0.15) * ramp(layout.seam - 2 * width)
    cytoplasm += nuclei * (sample_optional(rng, 0.25, 0.9) - rng.random() * cytoplasm)
    puncta = generate_spots(rng, diameter * rng.uniform(0.3, 1), diameter * rng.uniform(0.03, 0.07))
    image = membranes + cytoplasm + sample_optional(rng, 0.4, 1.2) * puncta
    image += sample_optional(rng, 0.5, 0.8) * blur(membranes, min(0.15 * diameter, 8))
    labels = layout.nearest * (layout.seam > max(0.7 * width, 0.5))
    if rng.random() < 0.15:  # The edge of the tissue, or an empty field.
        is_cell = np.zeros(layout.nearest.max() + 1, bool)
        tissue = generate_noise(rng, 5 * diameter) > rng.uniform(-1, 2.5)
        is_cell[layout.nearest[tissue & (layout.radius < 0.5)]] = True
        cells = layout.paint(is_cell)
        image *= (2 * blur(cells, max(width, 0.7))).clip(0, 1)
        labels *= cells > 0
    return simulate_camera(rng, 0.6 * image[..., None], 0.05 * diameter, 0.2), labels


def _render_cytoplasm(rng: Generator, cells: Layout, diameter: float) -> Array:
    """Return the density of each cell, with ribosomes, microtubules, vesicles and reticulum."""
    is_dense = (cells.sample_uniform(rng) < rng.uniform(0, 0.25)).astype(np.float32)
    cytoplasm = (
        cells.sample_normal(rng, rng.uniform(0.03, 0.13)) + rng.uniform(0.2, 0.45) * is_dense
    )
    grain = generate_fractal_noise(rng, diameter * rng.uniform(0.08, 0.3))
    cytoplasm += rng.uniform(0.04, 0.14) * grain * (1 + is_dense * cells.sample_uniform(rng) * 2)
    cytoplasm += rng.uniform(0, 0.13) * generate_noise(rng, diameter * rng.uniform(0.4, 1.5))
    dots = generate_spots(rng, diameter * rng.uniform(0.2, 0.6), diameter * rng.uniform(0.03, 0.07))
    cytoplasm += rng.uniform(0.3, 1.2) * dots * cells.sample_uniform(rng)
    filaments = generate_fibres(rng, diameter * 0.1) * (cells.sample_uniform(rng) < 0.25)
    cytoplasm += rng.uniform(0, 0.15) * filaments
    size, coverage = max(diameter * rng.uniform(0.15, 0.3), 2), rng.uniform(0.1, 1.2)
    vesicles = generate_layout(rng, size, coverage, elongation=0.2)
    rings = render_lines(np.abs(vesicles.depth - 0.3), diameter * 0.03)
    rings += ramp(vesicles.depth) * vesicles.sample_uniform(rng) ** 4
    clouds = ramp(generate_noise(rng, 1.3 * diameter) + cells.sample_normal(rng), 1.5)
    cytoplasm += rng.uniform(0.15, 0.6) * min(diameter / 10, 1) * rings * clouds
    reticulum = generate_ridges(rng, diameter * rng.uniform(0.5, 1.5), diameter * 0.03)
    reticulum *= generate_patches(rng, diameter * rng.uniform(0.4, 1), 1, 0.6)
    return np.asarray(cytoplasm + sample_optional(rng, 0.7, 0.65) * reticulum)


def _add_organelles(
    rng: Generator, cytoplasm: Array, cells: Layout, depth: Array, diameter: float
) -> Array:
    """Draw mitochondria and vacuoles, with membranes of their own, where a cell has room."""
    for size, is_vacuole in ((rng.uniform(0.35, 0.7), True), (rng.uniform(0.6, 1.8), False)):
        size *= diameter
        allowed = depth > (0.8 if is_vacuole else 0.35) * size
        coverage = sample_optional(rng, 0.7, 0.25) if is_vacuole else rng.uniform(0.2, 1.5)
        organelles = generate_layout(rng, size, coverage, 0.3, spacing=1.3, allowed=allowed)
        owners = np.zeros(organelles.nearest.max() + 1, np.int32)
        is_core = organelles.radius < 0.3
        owners[organelles.nearest[is_core]] = cells.nearest[is_core]
        inner_depth = np.minimum(organelles.depth, depth - diameter * rng.uniform(0.08, 0.2))
        inner_depth[owners[organelles.nearest] != cells.nearest] = -diameter
        envelope = render_lines(np.abs(inner_depth - 0.5), diameter * rng.uniform(0.02, 0.07))
        if is_vacuole:
            matrix = organelles.sample_normal(rng, 0.2) + rng.uniform(0.3, 0.8) * envelope
        else:
            cristae = np.tanh(generate_fibres(rng, diameter * rng.uniform(0.06, 0.14)))
            matrix = rng.uniform(0.3, 0.9) + organelles.sample_normal(rng, 0.12)
            matrix += rng.uniform(0.05, 0.3) * cristae + rng.uniform(0, 0.5) * envelope
        inside = ramp(inner_depth + 0.5, 1 + diameter * rng.uniform(0, 0.12))
        cytoplasm = cytoplasm + inside * (matrix - 0.6 * cytoplasm)
    return cytoplasm
