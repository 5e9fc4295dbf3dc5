import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from skimage.metrics import adapted_rand_error, variation_of_information
from sklearn.metrics import rand_score

from tvseg.evaluation.comparison import compare_segmentation
from tvseg.evaluation.ground_truth import PreparedGroundTruth
from tvseg.evaluation.instances import IOU_THRESHOLDS


def compare_maps(labels, truth, **masks):
    return compare_segmentation(labels, [PreparedGroundTruth(truth, **masks)], boundaries=False)


def make_random_maps(seed):
    rng = np.random.default_rng(seed)
    return [rng.integers(0, rng.integers(2, 9), (9, 6), "i4").repeat(2, 1) for _ in range(2)]


def compute_reference_scores(labels, truth):
    regions = [labels == label for label in np.unique(labels)]
    true = [truth == label for label in np.unique(truth)]
    pixel_errors = np.array(
        [
            [np.mean(truth[labels == a] != b), np.mean(labels[truth == b] != a)]
            for a, b in zip(labels.flat, truth.flat, strict=True)
        ]
    )
    leakage = [min((r & t).sum(), (r & ~t).sum()) for r in regions for t in true]
    best_ious = [max((r & t).sum() / (r | t).sum() for r in regions) for t in true]
    return {
        "covering": np.dot([t.mean() for t in true], best_ious),
        "rand_index": rand_score(labels.ravel(), truth.ravel()),
        "voi": variation_of_information(labels, truth).sum(),
        "gce": pixel_errors.mean(0).min(),
        "lce": pixel_errors.min(1).mean(),
        "asa": sum(max((r & t).mean() for t in true) for r in regions),
        "undersegmentation_error": sum(leakage) / labels.size,
        "adapted_rand_error": adapted_rand_error(truth, labels)[0],
    }


def assert_reference_scores(scores, labels, truth):
    expected = compute_reference_scores(labels, truth)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(12))
def test_region_scores_match_their_definitions(seed):
    labels, truth = make_random_maps(seed)
    assert_reference_scores(compare_maps(labels, truth).scores, labels, truth)


@pytest.mark.parametrize(
    "relabel",
    [lambda x: -3 * x, lambda x: x * 2**24, lambda x: x.astype("u8") << 50, lambda x: x / 2],
)
def test_scores_are_invariant_to_nonzero_label_values(relabel):
    labels, truth = make_random_maps(1)
    expected = compare_maps(labels, truth).scores
    assert compare_maps(relabel(labels), relabel(truth)).scores == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (1000, 1000)])
def test_map_with_one_region_per_pixel_matches_itself(shape):
    labels = np.arange(np.prod(shape)).reshape(shape) + 1
    errors = "voi", "gce", "lce", "undersegmentation_error", "adapted_rand_error"
    scores = compare_maps(labels, labels[::-1, ::-1]).scores
    assert scores == {name: name not in errors for name in scores}


def test_masked_and_ignored_pixels_are_excluded():
    labels, truth = make_random_maps(4)
    valid = np.random.default_rng(0).random(labels.shape) < 0.7
    scores = compare_maps(labels, truth, valid=valid, ignored=truth == 1).scores
    scored = valid & (truth != 1)
    assert_reference_scores(scores, labels[scored], truth[scored])


@pytest.mark.parametrize("seed", range(20))
def test_instance_counts_match_optimal_assignment(seed):
    rng = np.random.default_rng(seed)
    cuts = rng.random(150) < 0.2  # Short intervals often have an IoU of exactly 0.5.
    labels, truth = (np.cumsum(cuts ^ (rng.random(150) < 0.1))[None] for _ in range(2))
    labels[labels % 7 == 0] = truth[truth % 5 == 0] = 0
    predicted, true = ([m == label for label in np.unique(m)[1:]] for m in (labels, truth))
    iou = np.array([[(p & t).sum() / (p | t).sum() for t in true] for p in predicted])
    matches = [iou >= threshold for threshold in IOU_THRESHOLDS]
    hits = np.array([match[linear_sum_assignment(match, True)].sum() for match in matches])
    result, total = compare_maps(labels, truth), len(predicted) + len(true)
    assert np.array_equal(result.instance_counts.T, [hits, len(predicted) - hits, len(true) - hits])
    assert result.scores["instance_f1"] == pytest.approx(2 * hits[0] / total)
    assert result.scores["average_precision"] == pytest.approx(np.mean(hits / (total - hits)))


def test_empty_field_scores_one_only_without_detections():
    empty = np.zeros((4, 4), int)
    assert compare_maps(empty, empty).scores["instance_f1"] == 1
    assert compare_maps(np.eye(4, dtype=int), empty).scores["instance_f1"] == 0
