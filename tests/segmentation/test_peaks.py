"""The kernels of `instances` and `membranes`, against scikit-image and SciPy."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import label
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from tvseg.segmentation.cells.peaks import label_peaks
from tvseg.segmentation.cells.resampling import resample_labels


@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning:skimage")
@pytest.mark.parametrize("shape", [(90, 120), (24, 30, 36)])
@pytest.mark.parametrize("prominence", [8, 30])
def test_regions_match_h_maxima_watershed(shape, prominence):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random(shape), 3)
    levels = np.rint((noise - noise.min()) / np.ptp(noise) * 254)
    cross = ndimage.generate_binary_structure(len(shape), 1)
    domes = reconstruction(levels - (prominence - 0.5), levels, footprint=cross)
    markers = label(local_maxima(domes, connectivity=1), connectivity=1)

    labels = label_peaks((levels / 254).astype(np.float32), None, prominence / 255)
    assert len(np.unique(labels)) == markers.max() > 3
    expected = watershed(-levels, markers)
    _, counts = np.unique(labels.astype(np.int64) << 32 | expected, return_counts=True)
    # The two differ in how they divide plateaus, and basins without a marker.
    assert np.sort(counts)[-markers.max() :].sum() > 0.9 * labels.size


def test_masked_pixels_and_low_peaks_are_zero():
    elevation = np.array([[0.9, 0.5, 0.8, 0.9, 0.2, 0.3]], np.float32)
    mask = np.array([[True, True, True, False, True, True]])
    assert label_peaks(elevation, mask, 0.1, 0.5).tolist() == [[1, 1, 2, 0, 0, 0]]


@pytest.mark.parametrize("shape", [(61, 47), (7, 9), (1, 1)])
def test_resampled_label_has_most_interpolated_votes(shape):
    rng = np.random.default_rng(0)
    labels, confidence = rng.integers(0, 4, (13, 11), np.int32), rng.random((13, 11), np.float32)
    factors = np.divide(shape, labels.shape)
    votes = [
        ndimage.zoom(
            confidence * (labels == each), factors, order=1, mode="nearest", grid_mode=True
        )
        for each in range(4)
    ]
    np.testing.assert_array_equal(resample_labels(labels, confidence, shape), np.argmax(votes, 0))
