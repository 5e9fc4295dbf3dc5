import numpy as np
import pytest
from scipy.linalg import eigh
from skimage import data

from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.ncut import NcutParams, SuperpixelGraph, find_min_cut, ncut


@pytest.mark.parametrize("seed", range(5))
def test_cut_is_optimal_along_exact_eigenvector(seed):
    rng, grid = np.random.default_rng(seed), np.arange(60).reshape(15, 4)
    edges = np.hstack(
        [[grid[:-1].ravel(), grid[1:].ravel()], [grid[:, :-1].ravel(), grid[:, 1:].ravel()]]
    )
    weights, mass = rng.random(edges.shape[1]) ** 2, rng.uniform(0.5, 2, 60)
    affinity = np.zeros((60, 60))
    affinity[*edges] = affinity[*edges[::-1]] = weights

    def compute_cost(side):
        return affinity[side][:, ~side].sum() * (1 / mass[side].sum() + 1 / mass[~side].sum())

    fiedler = eigh(np.diag(affinity.sum(1)) - affinity, np.diag(mass))[1][:, 1]
    cost, side = find_min_cut(SuperpixelGraph(grid.ravel(), mass, edges, weights))
    assert cost == pytest.approx(compute_cost(side))
    assert cost == pytest.approx(
        min(compute_cost(fiedler < value) for value in np.sort(fiedler)[1:])
    )


def test_noisy_blocks_are_recovered():
    blocks = np.kron([[0, 1], [2, 3]], np.ones((50, 70), int))
    planes = blocks[None] / 4 + np.random.default_rng(0).normal(0, 0.01, (1, 100, 140))
    labels = ncut(PlanarImage(planes.astype(np.float32)), NcutParams())
    assert len(np.unique(labels)) == len(np.unique(labels * 4 + blocks)) == 4


def test_higher_threshold_refines_partition():
    image = PlanarImage(data.coins()[None] / np.float32(255))
    coarse, fine = (ncut(image, NcutParams(threshold=value)) for value in (0.002, 0.1))
    assert len(np.unique(coarse)) < len(np.unique(fine)) == len(np.unique(fine * 1000 + coarse))


def test_mask_components_are_cut_internally():
    planes = np.zeros((1, 60, 130), np.float32)
    planes[0, 30:] = 1
    valid = np.tile(np.abs(np.arange(130) - 65) > 5, (60, 1))
    assert len(np.unique(ncut(PlanarImage(planes, valid=valid), NcutParams())[valid])) == 4


def test_outliers_of_a_large_graph_need_no_factorisation_each(monkeypatch):
    planes = np.zeros((1, 200, 200), np.float32)
    planes[0] = np.kron(np.tile(np.pad([[1]], (0, 2)), (14, 14)), np.ones((5, 5)))[:200, :200]
    node_counts = []

    def record_cut(graph):
        node_counts.append(len(graph.labels))
        return find_min_cut(graph)

    monkeypatch.setattr("tvseg.segmentation.ncut.find_min_cut", record_cut)
    labels = ncut(PlanarImage(planes), NcutParams(superpixels=1600))
    assert len(np.unique(labels[planes[0] > 0])) == 14 * 14
    assert sum(node_counts) < 10 * 1600
