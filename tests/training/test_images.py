import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data, segmentation

from tvseg.errors import BadOption
from tvseg_train import user_images
from tvseg_train.crops import sample_crop
from tvseg_train.degradation import add_gaussian_noise, add_poisson_noise, degrade_randomly
from tvseg_train.images import FREE_PHOTO_CREDITS, VALIDATION_PHOTOS, load_sample_photo
from tvseg_train.user_images import is_label_map, load_directory_images


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def save_noise_images(directory, count, rng):
    directory.mkdir(exist_ok=True)
    for index in range(count):
        Image.fromarray(rng.integers(0, 256, (50, 50, 3), np.uint8)).save(
            directory / f"{index}.png"
        )


@pytest.mark.parametrize(
    "file_name",
    [*FREE_PHOTO_CREDITS, *VALIDATION_PHOTOS, "clock_motion.png", "moon.png", "cell.png"],
)
def test_sample_photo_is_not_a_label_map(file_name):
    assert not is_label_map(load_sample_photo(file_name))


def test_dim_objects_on_a_black_background_are_not_a_label_map():
    assert not is_label_map(np.where(data.coins() > 170, data.coins() // 8, 0)[..., None])


def test_label_maps_of_every_kind_are_recognised(rng):
    labels = segmentation.slic(data.coffee()[::2, ::2], 200)
    colours = rng.integers(0, 256, (labels.max() + 1, 3), np.uint8)
    for each in labels, labels % 2, labels % 5, labels * (labels % 9 == 0), labels * 0:
        assert is_label_map(each[..., None])
        assert is_label_map(colours[each])


def test_directory_gives_uint8_rgb_and_lists_skipped_files(tmp_path, rng):
    for name in "images", "truths":
        save_noise_images(tmp_path / name, 1, rng)
    tifffile.imwrite(tmp_path / "images" / "1.tif", rng.integers(0, 4096, (20, 30), np.uint16))
    Image.fromarray(np.tri(40, dtype=np.uint8)).save(tmp_path / "mask.PNG")
    (tmp_path / "broken.jpg").write_bytes(b"not an image")
    (tmp_path / "notes.txt").write_text("not an image")
    images = load_directory_images([tmp_path, tmp_path / "images"], 0)
    rgb, grey = images.training
    expected = Image.open(tmp_path / "images" / "0.png")
    np.testing.assert_array_equal(np.vstack([rgb, images.validation[0]]), expected)
    assert grey.shape == (20, 27, 3)
    assert grey.max() > 200
    broken, mask, truth = images.listing["Skipped"]
    assert "broken.jpg" in broken
    assert "label map" in mask
    assert "ground truth" in truth


def test_validation_images_are_not_trained_on(tmp_path, rng):
    save_noise_images(tmp_path, 12, rng)
    images = load_directory_images([tmp_path], 0)
    assert (len(images.training), len(images.validation)) == (10, 2)
    assert len({image.tobytes() for image in images.training + images.validation}) == 12


def test_large_collection_is_sampled(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(user_images, "MAX_FILE_COUNT", 2)
    monkeypatch.setattr(user_images, "MAX_TOTAL_PIXELS", 200)
    save_noise_images(tmp_path, 5, rng)
    images, skipped = user_images.read_images(sorted(tmp_path.iterdir()), rng)
    assert [image.shape for image in images.values()] == [(10, 10, 3)] * 2
    assert len(skipped) == 3


def test_empty_directory_is_rejected(tmp_path):
    with pytest.raises(BadOption, match="no usable image"):
        load_directory_images([tmp_path], 0)


@pytest.mark.parametrize("shape", [(1, 1), (5, 100), (100, 100)])
def test_crop_has_the_requested_size_for_any_image(shape, rng):
    crop = sample_crop([rng.integers(0, 256, (*shape, 3), np.uint8)], 32, rng)
    assert crop.shape == (32, 32, 3)
    assert 0 <= crop.min() <= crop.max() <= 1


def test_noise_has_the_requested_standard_deviation(rng):
    grey = np.full((200, 200, 3), 0.5, np.float32)
    assert add_gaussian_noise(grey, 25, rng).std() == pytest.approx(25 / 255, rel=0.02)
    assert add_poisson_noise(grey, 50, rng).std() == pytest.approx(25**0.5 / 50, rel=0.02)


def test_degraded_grey_image_stays_grey(rng):
    grey = rng.random((16, 16, 1), np.float32).repeat(3, 2)
    assert all(np.ptp(degrade_randomly(grey, rng), axis=2).max() == 0 for _ in range(50))
