import cv2
import numpy as np
import pytest
from skimage import data

from tvseg.core.planar_image import PlanarImage
from tvseg.smoothing.denoise import denoise_image, estimate_noise
from tvseg.smoothing.smoother import LearnedParams

CLEAN = np.ascontiguousarray(data.astronaut()[::2, ::2].transpose(2, 0, 1)) / np.float32(255)


def add_noise(sigma):
    return CLEAN + np.random.default_rng(0).standard_normal(CLEAN.shape, np.float32) * sigma


@pytest.mark.parametrize("sigma", [0.04, 0.1])
def test_noise_is_estimated_and_mostly_removed(sigma):
    image = PlanarImage(add_noise(sigma), colour=True)
    assert estimate_noise(image) == pytest.approx(sigma, rel=0.1)
    assert (
        np.abs(denoise_image(image, LearnedParams()) - CLEAN).mean()
        < 0.7 * np.abs(image.planes - CLEAN).mean()
    )


def test_clean_photo_is_unchanged():
    assert denoise_image(PlanarImage(CLEAN, colour=True), LearnedParams()) is CLEAN


@pytest.mark.parametrize(("quality", "is_smoothed"), [(10, True), (90, False)])
def test_only_a_blocky_jpeg_is_smoothed(quality, is_smoothed):
    file = cv2.imencode(".jpg", data.chelsea(), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    planes = np.ascontiguousarray(cv2.imdecode(file, cv2.IMREAD_COLOR)[3:, 5:].T) / np.float32(255)
    assert (
        denoise_image(PlanarImage(planes, colour=True), LearnedParams()) is not planes
    ) == is_smoothed


def test_masked_pixels_do_not_affect_the_noise_estimate():
    valid = np.indices(CLEAN.shape[1:])[0] < 80
    image = PlanarImage(add_noise(0.1) * valid, True, valid)
    assert estimate_noise(image) == pytest.approx(0.1, rel=0.1)
