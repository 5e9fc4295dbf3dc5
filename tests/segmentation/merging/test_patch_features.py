import numpy as np

from tvseg.segmentation.merging.patch_features import compute_principal_components


def test_principal_components_match_svd():
    rng = np.random.default_rng(0)
    tokens = rng.standard_normal((300, 96)) * 0.8 ** np.arange(96)
    tokens = (tokens @ np.linalg.qr(rng.standard_normal((96, 96)))[0]).astype(np.float32)
    left, values, _ = np.linalg.svd(tokens - tokens.mean(0))
    actual = compute_principal_components(tokens)[:, :8]
    np.testing.assert_allclose(abs(actual), abs(left[:, :8] * values[:8]), atol=1e-3)
