"""Comparison with the output of the BSDS500 benchmark, on five images at five settings."""

import numpy as np
import pytest
from scipy.io import loadmat

from tvseg.evaluation.boundary_maps import find_thin_boundaries
from tvseg.evaluation.comparison import compare_segmentation
from tvseg.evaluation.ground_truth import PreparedGroundTruth
from tvseg.evaluation.summary import ImageScores, pool_scores, summarise_scores
from tvseg.imaging.label_maps import read_ground_truths

ROUNDING_TOLERANCE = 6e-6  # The files have six digits.
MATCHING_TOLERANCE = 0.001  # The official matching is randomised.


@pytest.fixture(scope="module")
def directory(shared):
    return shared / "bsds500-reference"


@pytest.fixture(scope="module")
def images(directory):
    def score_image(path):
        truths = read_ground_truths((directory / "groundTruth" / path.name).read_bytes())
        truths = [PreparedGroundTruth(truth.labels, truth.boundaries) for truth in truths]
        label_maps = loadmat(path)["segs"][0]
        return ImageScores.from_comparisons(
            [compare_segmentation(labels, truths, keep_covered_areas=True) for labels in label_maps]
        )

    return [score_image(path) for path in sorted((directory / "segs").glob("*.mat"))]


@pytest.fixture
def load_expected(directory):
    return lambda name: np.loadtxt(directory / "expected" / f"eval_{name}.txt").T


def approx(expected, tolerance=ROUNDING_TOLERANCE):
    return pytest.approx(expected, abs=tolerance)


def test_covering_matches_official_output(images, load_expected):
    row = summarise_scores(images)["covering"]
    assert [row["setting"] + 1, row["ods"], row["ois"], row["best"]] == approx(
        load_expected("cover")
    )
    assert pool_scores(images)["covering"] == approx(load_expected("cover_th")[1])
    best = [image.scores["covering"].max() for image in images]
    assert best == approx(load_expected("cover_img")[2])


@pytest.mark.parametrize(("column", "name"), [(0, "rand_index"), (1, "voi")])
def test_rand_index_and_voi_match_official_output(images, load_expected, column, name):
    row, expected = summarise_scores(images)[name], load_expected("RI_VOI").reshape(2, 3)[column]
    assert [row["setting"] + 1, row["ods"], row["ois"]] == approx(expected)
    assert pool_scores(images)[name] == approx(load_expected("RI_VOI_thr")[1 + column])


def test_boundary_scores_match_official_output(images, load_expected):
    row, curves = summarise_scores(images)["boundary_f"], pool_scores(images)
    assert [row["ods"], row["ois"]] == approx(load_expected("bdry")[[3, 6]], MATCHING_TOLERANCE)
    for name, curve in zip(
        ["recall", "precision", "f"], load_expected("bdry_thr")[1:], strict=True
    ):
        assert curves[f"boundary_{name}"] == approx(curve, MATCHING_TOLERANCE)
    best = [image.scores["boundary_f"].max() for image in images]
    assert best == approx(load_expected("bdry_img")[4], 2 * MATCHING_TOLERANCE)


def test_thin_boundaries_equal_those_stored_in_bsds500(directory):
    paths = (directory / "groundTruth").iterdir()
    truths = [truth for path in paths for truth in read_ground_truths(path.read_bytes())]
    assert len(truths) > 20
    for truth in truths:
        assert np.array_equal(find_thin_boundaries(truth.labels), truth.boundaries)
