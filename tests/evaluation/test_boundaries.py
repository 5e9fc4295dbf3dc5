import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from skimage import morphology

from tvseg.evaluation import boundary_matching
from tvseg.evaluation.assignment import BipartiteGraph, find_matched_columns
from tvseg.evaluation.boundary_maps import thin_mask
from tvseg.evaluation.boundary_matching import BoundaryPoints, get_tolerance, match_boundaries
from tvseg.evaluation.comparison import compare_segmentation
from tvseg.evaluation.ground_truth import PreparedGroundTruth

SHAPE = 300, 400  # The tolerance is 3.75 pixels.


def make_step(column):
    return np.broadcast_to(np.arange(SHAPE[1]) >= column, SHAPE).astype(np.int32)


def compute_scores(labels, truth, **masks):
    return compare_segmentation(labels, [PreparedGroundTruth(truth, **masks)]).scores


@pytest.mark.parametrize("density", [0.2, 0.5, 0.8, 0.97, 1])
def test_thinning_matches_scikit_image(density):
    mask = np.random.default_rng(0).random((41, 57)) < density
    assert np.array_equal(thin_mask(mask), morphology.thin(mask))


@pytest.mark.parametrize("seed", range(60))
def test_matched_columns_match_scipy_assignment(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2)
    is_edge = rng.random(shape) < rng.uniform(0.03, 0.3)
    costs = rng.integers(1, 10**6, shape, np.int32) * is_edge
    sparse = csr_array(costs)
    graph = BipartiteGraph(sparse.indptr, sparse.indices, sparse.data, shape[1])
    rows, columns = linear_sum_assignment(np.where(is_edge, costs, 1e9))
    matched = np.flatnonzero(find_matched_columns(graph, 10**9))
    assert set(matched) == set(columns[is_edge[rows, columns]])


@pytest.mark.parametrize("shape", [(1, 900), (700, 2), (100, 80), (188, 188), (321, 481)])
def test_boundary_matching_has_maximum_cardinality(shape):
    masks = np.random.default_rng(0).random((2, *shape)) < 800 / np.prod(shape)
    is_edge = csr_array(cdist(*map(np.argwhere, masks)) <= get_tolerance(shape))
    expected = (maximum_bipartite_matching(is_edge) >= 0).sum()
    matched, _ = match_boundaries(*map(BoundaryPoints.from_mask, masks))
    assert matched.sum() == expected > 0


@pytest.mark.parametrize(("shift", "f", "recall"), [(0, 1, 1), (2, 1, 1), (3, 1, 0), (4, 0, 0)])
def test_shifted_boundary_matches_within_tolerance(shift, f, recall):
    scores = compute_scores(make_step(200 + shift), make_step(200))
    assert (scores["boundary_f"], scores["boundary_recall_2px"]) == (f, recall)


def test_doubled_boundary_matches_once():
    scores = compute_scores(make_step(199) + make_step(202), make_step(200))
    assert (scores["boundary_precision"], scores["boundary_recall"]) == (0.5, 1)


def test_pooled_precision_counts_a_match_in_any_truth():
    truths = [PreparedGroundTruth(make_step(column)) for column in (100, 200, 300)]
    result = compare_segmentation(make_step(100) + make_step(200), truths)
    assert [scores["boundary_precision"] for scores in result.per_truth] == [0.5, 0.5, 0]
    assert result.scores["boundary_precision"] == 1
    assert result.scores["boundary_recall"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(("predicted", "true", "expected"), [(0, 0, 1), (0, 200, 0), (200, 0, 0)])
def test_map_without_boundaries_matches_only_another(predicted, true, expected):
    assert compute_scores(make_step(predicted), make_step(true))["boundary_f"] == expected


def test_boundaries_inside_and_around_mask_are_excluded():
    valid = make_step(100) > 0
    labels, truth = (1 + make_step(200)) * valid, make_step(50) + make_step(200)
    scores = compute_scores(labels, truth, valid=valid)
    assert (scores["boundary_f"], scores["covering"]) == (1, 1)


def test_narrow_ignored_gap_keeps_its_boundary_and_wide_one_has_no_false_positives():
    truth = make_step(200)
    truth[:, 197:203] = truth[:, 300:] = 255
    labels = make_step(200) + make_step(300) + make_step(350)
    assert compute_scores(labels, truth, ignored=truth == 255)["boundary_f"] == 1
    assert compute_scores(make_step(0), truth, ignored=truth == 255)["boundary_recall"] == 0


@pytest.mark.parametrize("limit", ["MAX_CANDIDATE_PAIRS", "MAX_EDGE_VISITS"])
def test_sampling_past_work_limit_approximates_exact_scores(monkeypatch, limit):
    rng, shape = np.random.default_rng(0), (900, 1200)
    seeds, pixels = rng.random((60, 2)) * shape, np.moveaxis(np.indices(shape), 0, -1)
    labels, truth = (KDTree(seeds + rng.normal(0, 8, (60, 2))).query(pixels)[1] for _ in "ab")
    truths = [PreparedGroundTruth(truth), PreparedGroundTruth(truth * (truth < 3))]
    exact = compare_segmentation(labels, truths)
    monkeypatch.setattr(boundary_matching, limit, 300_000)
    sampled = compare_segmentation(labels, truths)
    assert exact.boundary_stride == 1 < sampled.boundary_stride
    assert sampled.per_truth[1] == exact.per_truth[1]  # It is under the limit, so not sampled.
    assert sampled.scores == pytest.approx(exact.scores, abs=0.01)
