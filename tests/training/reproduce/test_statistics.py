import numpy as np
import pytest
from scipy.stats import bootstrap

from tvseg.evaluation.summary import ImageScores, summarise_scores
from tvseg_train.reproduce.statistics import estimate_gain, interpolate_covering, resample_ods

RNG = np.random.default_rng(0)
VALUES, WEIGHTS = RNG.random((80, 3)), RNG.integers(1, 9, 80)


def make_scores(values, regions=(1000, 100, 10)):
    names = "covering", "rand_index", "voi"
    return [
        ImageScores(dict.fromkeys(names, row) | {"regions": np.array(regions)}, weight, 1, None)
        for row, weight in zip(values, WEIGHTS, strict=True)
    ]


@pytest.mark.parametrize("score", ["covering", "rand_index", "voi"])
def test_first_row_equals_the_benchmark_summary(score):
    assert resample_ods(make_scores(VALUES), score)[0] == pytest.approx(
        summarise_scores(make_scores(VALUES))[score]["ods"]
    )


def test_pairing_cancels_per_image_variance():
    estimate = estimate_gain(make_scores(VALUES + 0.01), make_scores(VALUES))
    assert [estimate.low, estimate.value, estimate.high] == pytest.approx([0.01] * 3)


def test_interval_matches_scipy_bootstrap():
    first, second = VALUES[:, :1], VALUES[:, 1:2]
    estimate = estimate_gain(make_scores(first), make_scores(second), "rand_index")
    expected = bootstrap([(first - second)[:, 0]], np.mean, method="percentile", rng=0)
    assert [estimate.low, estimate.high] == pytest.approx(expected.confidence_interval, abs=0.006)


def test_covering_is_interpolated_in_the_log_of_the_count():
    sweep = make_scores(np.tile([0.2, 0.4, 0.8], (80, 1)))
    assert interpolate_covering(sweep, 1000**0.5) == pytest.approx(0.6)
    assert np.isnan(interpolate_covering(sweep, 5)).all()
