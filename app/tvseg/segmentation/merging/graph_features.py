"""The features of a region adjacency graph: cues for each edge, and sums for each region.

The fitted weights depend on every constant here. Refit them after changing one.
"""

from dataclasses import dataclass, replace

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints, Labels, Mask
from tvseg.core.runs import Runs
from tvseg.core.threads import parallel_map
from tvseg.segmentation.merging.block_downsampler import BlockDownsampler
from tvseg.segmentation.merging.boundary_cues import (
    CONTRAST_FLOOR,
    MEAN_GRADIENT_FLOOR,
    Cues,
    compute_boundary_cues,
)
from tvseg.segmentation.merging.codebook import compute_codebook_cues
from tvseg.segmentation.merging.cost import RegionSums
from tvseg.segmentation.merging.diffusion import DiffusionOperators
from tvseg.segmentation.merging.feature_cues import compute_feature_cues
from tvseg.segmentation.merging.graph import build_region_graph
from tvseg.segmentation.merging.pixel_features import PixelFeatures
from tvseg.segmentation.merging.products import compute_edge_distances
from tvseg.segmentation.merging.textures import TEXTURE_COUNT, fill_textures

REFERENCE_PIXEL_COUNT = 481 * 321
"""Areas and lengths are scaled to an image of this size, so levels do not depend on the size."""

# Noise floors, added to the cues so that their logarithms ignore smaller values. In Lab units.
COLOUR_FLOOR = 1.5
LIGHTNESS_FLOOR = 0.7
TEXTURE_FLOOR = 0.07
CHROMA_FLOOR = 20
STRUCTURE_FLOOR = 0.03  # In the units of the network's embedding.

# Edge-aware diffusion steps.
NEAR_STEPS = 2
ENERGY_STEPS = 8

COLOUR_CODEWORDS, TEXTURE_CODEWORDS = 32, 16
COLOUR_CODEBOOK_TEXTURE_SCALE, TEXTURE_CODEBOOK_SCALE = 8, 10
STRUCTURE_CODEBOOK_SCALE = 5
"""Convert log filter responses, and the embedding, to units comparable with Lab."""

PENALTY_WEIGHT = 3
PENALTY_COLOUR_WEIGHT = 0.1
PENALTY_CONTRAST_OFFSET = 0.01
PENALTY_CONTRAST_RATIO = 0.3
"""An edge is penalised if its contrast is below this fraction of its coarse gradient."""


@dataclass(frozen=True)
class GraphFeatures:
    edges: Ints
    """(edges, 2): the labels of adjacent leaves."""

    lengths: Floats
    """(edges,): boundary lengths, scaled to REFERENCE_PIXEL_COUNT."""

    cues: Cues

    low_contrast_penalty: Floats
    """(edges,): subtracted from the log odds, independently of the fitted weights."""

    lightness: Floats
    """(edges,): the mean lightness along each boundary."""

    regions: RegionSums
    field_fraction: float
    gain: float

    def select_edges(self, is_selected: Mask) -> GraphFeatures:
        return replace(
            self,
            edges=self.edges[is_selected],
            lengths=self.lengths[is_selected],
            cues={name: cue[is_selected] for name, cue in self.cues.items()},
            low_contrast_penalty=self.low_contrast_penalty[is_selected],
            lightness=self.lightness[is_selected],
        )


def compute_graph_features(
    leaves: Labels,
    pixel_features: PixelFeatures,
    patch_features: Floats | None = None,
    downsampler: BlockDownsampler | None = None,
) -> GraphFeatures:
    """Measure the adjacency graph of `leaves`.

    `patch_features` is a grid of learned features, (rows, columns, features). With a
    `downsampler`, `pixel_features` describes the downsampled image, and sizes are in its pixels.
    """
    graph, block_size = build_region_graph(leaves), downsampler.block_size if downsampler else 1
    lengths = (graph.lengths / block_size).astype(np.float32)
    runs = Runs.from_labels(leaves)
    areas, colour, statistics, texture = _compute_region_means(
        leaves, runs, pixel_features, downsampler
    )
    structure = pixel_features.structure.compute_embedding_means(runs)
    cues, lightness = compute_boundary_cues(
        downsampler.downsample_graph(graph) if downsampler else graph, pixel_features
    )
    gradient, squared_colour = statistics.T
    image_gradient = np.average(gradient[1:], weights=areas[1:])
    cues["image_gradient"] = np.full_like(lengths, image_gradient + MEAN_GRADIENT_FLOOR)
    relative_contrast = cues["boundary_contrast"] / cues["wide_mean_gradient"]
    operators = DiffusionOperators.from_edges(graph.edges, areas, lengths, relative_contrast)
    cues |= {"length": lengths} | _compute_region_cues(colour, texture, operators)
    cues["structure_difference"] = compute_edge_distances(structure, graph.edges) + STRUCTURE_FLOOR
    codebook_cues, cooccurrence = _compute_cooccurrence_cues(colour, texture, structure, operators)
    cues |= codebook_cues
    embedding = np.empty((len(areas), 0), np.float32)
    if patch_features is not None:
        learned_cues, embedding = compute_feature_cues(
            patch_features, leaves, operators, cues["colour_affinity"]
        )
        cues |= learned_cues

    border_labels = np.concatenate([leaves[0], leaves[-1], leaves[:, 0], leaves[:, -1]])
    border_lengths = np.bincount(border_labels, minlength=len(areas)) / block_size
    perimeters = border_lengths + np.bincount(graph.edges.ravel(), lengths.repeat(2), len(areas))
    area_scale = np.float32(REFERENCE_PIXEL_COUNT / areas[1:].sum())
    if area_scale < 1:  # Whether an object is large enough to see depends on its pixel count.
        area_scale **= 1 - pixel_features.field_fraction
    sizes, length_scale = areas * area_scale, np.sqrt(area_scale)
    scalars = np.column_stack(
        [
            sizes,
            border_lengths * length_scale,
            gradient * sizes,
            perimeters * length_scale,
            squared_colour * sizes,
        ]
    )
    vectors = (means * sizes[:, None] for means in (colour, texture, cooccurrence, embedding))
    return GraphFeatures(
        graph.edges,
        lengths * length_scale,
        cues,
        _compute_low_contrast_penalty(cues),
        lightness,
        RegionSums(scalars.astype(np.float32), *vectors),
        pixel_features.field_fraction,
        pixel_features.gain,
    )


def _compute_low_contrast_penalty(cues: Cues) -> Floats:
    """Penalise edges that have no contrast themselves but lie beside a strong gradient.

    They are common in drawings and rare in photos, so a fit to photos does not learn this.
    """
    colour_contrast = PENALTY_COLOUR_WEIGHT * (cues["colour_difference"] - COLOUR_FLOOR)
    contrast = (
        cues["boundary_contrast"] - CONTRAST_FLOOR + colour_contrast + PENALTY_CONTRAST_OFFSET
    )
    ratio = contrast / (PENALTY_CONTRAST_RATIO * cues["coarse_gradient"])
    return -PENALTY_WEIGHT * np.log(np.minimum(1, ratio))


def _compute_region_means(
    leaves: Labels, runs: Runs, pixel_features: PixelFeatures, downsampler: BlockDownsampler | None
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each label's area, and its means of colour, two statistics and texture.

    The statistics are the gradient magnitude and the squared norm of the colour.
    """
    planes, sampled_runs = pixel_features.planes, runs
    textures = np.empty((2 + TEXTURE_COUNT, *planes.shape[1:]), np.float32)
    textures[0] = pixel_features.gradient
    np.einsum("byx,byx->yx", planes, planes, out=textures[1])
    fill_textures(planes[0], textures[2:])
    if downsampler:
        sampled_runs, blocks = downsampler.sample_labels(leaves, runs)
        planes, textures = (
            stack.reshape(len(stack), 1, -1).take(blocks, 2) for stack in (planes, textures)
        )
    sums = np.hstack(
        [sampled_runs.compute_sums(planes)[:, :-1], sampled_runs.compute_sums(textures)],
        dtype=np.float32,
    )
    means: Array = sums[:, :-1] / np.maximum(sums[:, -1:], 1)
    areas = runs.compute_areas() / downsampler.block_size**2 if downsampler else sums[:, -1]
    colour, statistics, texture = np.split(means, [len(planes), -TEXTURE_COUNT], axis=1)
    np.abs(texture[:, -1], out=texture[:, -1])  # A mirror swaps the two diagonals.
    return areas.astype(np.float32), colour, statistics, texture


def _compute_region_cues(colour: Floats, texture: Floats, operators: DiffusionOperators) -> Cues:
    """Return the cues that compare the mean features of each edge's two regions."""
    edges = operators.edges
    first, second = np.ascontiguousarray(edges.T)
    near = operators.edge_aware.diffuse(np.hstack([colour[:, :1], texture[:, :2]]), NEAR_STEPS)
    energy = operators.edge_aware.diffuse(near[:, 1:2], ENERGY_STEPS).ravel()
    chroma = np.sqrt(np.einsum("ij,ij->i", colour[:, 1:], colour[:, 1:]))
    return {
        "colour_difference": compute_edge_distances(colour, edges) + COLOUR_FLOOR,
        "lightness_difference": compute_edge_distances(near[:, :1], edges) + LIGHTNESS_FLOOR,
        "texture_difference": compute_edge_distances(near[:, 1:], edges) + TEXTURE_FLOOR,
        "min_texture_energy": np.exp(np.minimum(energy.take(first), energy.take(second))),
        "chroma": chroma.take(first) + chroma.take(second) + CHROMA_FLOOR,
    }


def _compute_cooccurrence_cues(
    colour: Floats, texture: Floats, structure: Floats, operators: DiffusionOperators
) -> tuple[Cues, Floats]:
    """Return the cues of a colour and a texture codebook, and each region's histogram over both."""
    texture = operators.isotropic.diffuse(texture, 1)
    combined = np.hstack([colour, COLOUR_CODEBOOK_TEXTURE_SCALE * texture])
    textures = np.hstack([TEXTURE_CODEBOOK_SCALE * texture, STRUCTURE_CODEBOOK_SCALE * structure])
    codebooks = (combined, COLOUR_CODEWORDS), (textures, TEXTURE_CODEWORDS)
    by_colour, by_texture = parallel_map(
        lambda codebook: compute_codebook_cues(*codebook, operators), codebooks
    )
    cues = by_colour.to_dict("colour") | by_texture.to_dict("texture")
    return cues, np.hstack([by_colour.cooccurrence, by_texture.cooccurrence])
