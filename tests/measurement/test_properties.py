import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.measure import label, regionprops_table

from tvseg.core.labels import renumber_labels
from tvseg.measurement.intensity import Channels
from tvseg.measurement.properties import Calibration, measure_regions

SHARED = "label", "area", "bbox", "centroid", "axis_major_length", "axis_minor_length"
PLANAR = "perimeter", "eccentricity", "solidity"
INTENSITY = "intensity_mean", "intensity_std", "intensity_min", "intensity_max"


def make_labels(shape, seed, sigma=2):
    """Blobs with holes and concavities; for odd seeds, labels that are disconnected."""
    field = gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    classes = np.digitize(field, np.quantile(field, [0.3, 0.6, 0.97]))
    labels = label(classes).astype(np.int32) % (7 if seed % 2 else 10**6)
    return renumber_labels(labels.reshape(-1, shape[-1])).reshape(shape)


def measure(labels, pixels=None, calibration=None, **metadata):
    pixels = np.zeros(labels.shape) if pixels is None else pixels
    channels = Channels(pixels.reshape(*labels.shape, -1), **metadata)
    return measure_regions(labels, int(labels.max()), channels, calibration)


def assert_columns_equal(table, expected, suffix=""):
    for name, column in expected.items():
        # A square root amplifies rounding errors of 1e-16 in a degenerate region's moments.
        np.testing.assert_allclose(table[name + suffix], column, 1e-9, 1e-6, err_msg=name)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("shape", "sigma"), [((60, 80), 2), ((14, 17), 0), ((1, 30), 0), ((9, 1), 0)]
)
def test_label_map_matches_regionprops_table(seed, shape, sigma):
    labels = make_labels(shape, seed, sigma)
    pixels = np.random.default_rng(0).normal(1e6, 1, (*shape, 2))
    table = measure(labels, pixels)
    assert_columns_equal(table, regionprops_table(labels, pixels, SHARED + PLANAR + INTENSITY))
    assert table["intensity_sum-1"] == pytest.approx(
        np.bincount(labels.flat, pixels[..., 1].flat)[1:]
    )
    on_border = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    assert np.array_equal(table["touches_border"], np.isin(table["label"], on_border))


@pytest.mark.parametrize("seed", range(2))
def test_label_volume_matches_regionprops_table(seed):
    labels, spacing = make_labels((12, 20, 24), seed), (2, 0.5, 0.25)
    pixels = np.random.default_rng(0).integers(0, 4096, labels.shape, np.uint16)
    table = measure(labels, pixels, Calibration(spacing, "um"))
    assert_columns_equal(table, regionprops_table(labels, pixels, SHARED[:-1] + INTENSITY))
    expected = regionprops_table(labels, None, ("area", *SHARED[3:]), spacing=spacing)
    assert table["volume_um3"] == pytest.approx(expected.pop("area"))
    assert_columns_equal(table, expected, "_um")


@pytest.mark.parametrize("spacing", [(0.325, 0.325), (2, 0.5)])
def test_calibrated_columns_match_regionprops_with_spacing(spacing):
    labels = make_labels((60, 80), 0)
    table = measure(labels, calibration=Calibration(spacing, "um"))
    lengths = SHARED[3:] + ("perimeter",) * (spacing[0] == spacing[1])
    assert_columns_equal(table, regionprops_table(labels, None, lengths, spacing=spacing), "_um")
    expected = regionprops_table(labels, None, ["area", "eccentricity"], spacing=spacing)
    assert table["area_um2"] == pytest.approx(expected.pop("area"))
    assert_columns_equal(table, expected)


def test_anisotropic_perimeter_of_rectangle_is_exact():
    table = measure(np.ones((11, 21), np.int32), calibration=Calibration((3, 0.5), "um"))
    assert table["perimeter_um"] == [2 * (10 * 3 + 20 * 0.5)]


def test_scale_offset_and_missing_values_apply_per_channel():
    labels = np.array([[1, 1, 1, 2]], np.int32)
    pixels = np.array([[[1, 10], [3, np.nan], [-9, 20], [5, -9]]])
    scale, offset = np.array([-2, 1]), np.array([1, 0])
    table = measure(labels, pixels, names=["a", "b"], scale=scale, offset=offset, nodata=-9)
    statistics = "mean", "std", "min", "max", "sum"
    assert [table[f"intensity_{name}-a"][0] for name in statistics] == [-3, 2, -5, -1, -6]
    np.testing.assert_equal(table["intensity_mean-b"], [15, np.nan])


def test_duplicate_channel_names_fall_back_to_indices():
    table = measure(np.ones((1, 1), np.int32), np.ones((1, 1, 2)), names=["GFP", "GFP"])
    assert {"intensity_mean-0", "intensity_mean-1"} <= table.keys()


def test_image_of_several_row_blocks_is_measured_whole():
    labels = np.repeat(make_labels((20, 300), 1), 40, 0)
    pixels = np.random.default_rng(0).integers(0, 256, labels.shape, np.uint8)
    assert_columns_equal(measure(labels, pixels), regionprops_table(labels, pixels, INTENSITY))


def test_background_has_no_row():
    assert all(len(column) == 0 for column in measure(np.zeros((3, 3), np.int32)).values())
