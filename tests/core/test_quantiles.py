import numpy as np
import pytest

from tvseg.core.quantiles import compute_quantile


@pytest.mark.parametrize("shape", [(1,), (8,), (5, 7)])
def test_quantile_matches_numpy(shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    for fraction in 0, 0.25, 0.5, 1:
        assert compute_quantile(values, fraction) == pytest.approx(np.quantile(values, fraction))
