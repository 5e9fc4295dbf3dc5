import cv2
import numpy as np
import pytest
from skimage.data import astronaut

import tvseg
from tvseg.cli.main import main
from tvseg.core.models import find_model

METHODS = [
    "merge",
    pytest.param("deep", marks=pytest.mark.skipif(not find_model("deep"), reason="not installed")),
]
PHOTO = np.ascontiguousarray(astronaut()[::2, ::2])


def draw_ellipse(shape, centre, axes):
    """Return a noisy red ellipse on green, and its mask."""
    truth = cv2.ellipse(np.zeros(shape, np.uint8), centre, axes, 30, 0, 360, 1, cv2.FILLED)
    noise = np.random.default_rng(0).integers(0, 12, (*shape, 3), np.uint8)
    return np.uint8([[60, 120, 70], [200, 60, 50]])[truth] + noise, truth > 0


def compute_iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("prompt", [{"points": [(90, 70)]}, {"box": (40, 30, 141, 111)}])
def test_one_prompt_selects_a_distinct_object(method, prompt):
    image, truth = draw_ellipse((150, 200), (90, 70), (50, 30))
    mask = tvseg.select(image, method=method, **prompt)
    assert mask.dtype == bool
    assert compute_iou(mask, truth) > 0.99


@pytest.mark.parametrize("axes", [(700, 400), (40, 25), (7, 5), (700, 3)])
def test_boundary_in_a_large_image_is_right_to_the_pixel(axes):
    image, truth = draw_ellipse((1800, 2400), (1100, 900), axes)
    wrong_count = np.count_nonzero(tvseg.select(image, [(1100, 900)]) != truth)
    assert wrong_count <= 0.1 * (axes[0] + axes[1])  # A fortieth of the boundary pixels.


@pytest.mark.parametrize("box", [None, (60, 40, 160, 200)])
def test_every_point_is_obeyed_and_the_cache_changes_nothing(box):
    rng, selection, points = np.random.default_rng(1), tvseg.Selection(PHOTO), []
    if box:
        selection.set_box(*box)
    scattered, clustered = (
        rng.integers(0, 256, (10, 2)),
        rng.permutation(np.argwhere(np.ones((3, 3)))),
    )
    for x, y in [*scattered, *clustered + 100, (0, 0), (255, 255)]:
        is_background = bool(rng.integers(2))
        points.append((x, y, "background" if is_background else "foreground"))
        mask = selection.add_point(x, y, background=is_background)
        assert all(mask[y, x] == (label == "foreground") for x, y, label in points)
    assert np.array_equal(mask, tvseg.select(PHOTO, points, box))


def test_background_point_removes_a_thin_line_and_no_more():
    image, truth = draw_ellipse((1800, 2400), (1100, 900), (700, 400))
    image[800:803, 900:1300] = 255
    selection = tvseg.Selection(image)
    assert np.array_equal(selection.add_point(1100, 900), truth)
    truth[800:803, 900:1300] = False
    assert np.array_equal(selection.add_point(1000, 801, background=True), truth)


def test_mask_stays_within_the_box():
    selection = tvseg.Selection(PHOTO)
    mask = selection.set_box(60, 40, 160, 200)
    y, x = np.argwhere(~mask[40:200, 60:160])[0]
    mask |= selection.add_point(60 + x, 40 + y)
    for y, x in np.argwhere(mask)[[0, -1]]:
        mask |= selection.add_point(x + 1, y, background=True)
    assert mask.sum() == mask[40:200, 60:160].sum() > 0


def test_undo_restores_the_mask_and_a_rejected_point_is_not_kept():
    selection = tvseg.Selection(PHOTO)
    first = selection.add_point(110, 60)
    assert not np.array_equal(selection.add_point(111, 60, background=True), first)
    with pytest.raises(tvseg.BadOption):
        selection.add_point(256, 0)
    assert np.array_equal(selection.undo(), first)
    assert not selection.clear().any()
    selection.undo()[:] = False  # The caller owns each result.
    assert np.array_equal(selection.mask, first)


def test_masked_pixels_are_never_selected_and_have_no_effect():
    valid = np.ones(PHOTO.shape[:2], bool)
    valid[:, 112:130] = False
    points = [(110, 60), (111, 200), (120, 9, "background")]
    mask = tvseg.select(PHOTO, points, mask=valid)
    assert not mask[~valid].any()
    assert np.array_equal(mask, tvseg.select(PHOTO * valid[..., None], points, mask=valid))
    with pytest.raises(tvseg.BadOption, match="masked"):
        tvseg.select(PHOTO, [(120, 9)], mask=valid)
    assert not tvseg.select(PHOTO, box=(114, 5, 128, 50), mask=valid).any()
    valid[:, 112:] = False
    assert not tvseg.select(PHOTO, box=(220, 5, 230, 15), mask=valid).any()


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (700, 2, 3), (40, 50, 2), (40, 50, 7)])
@pytest.mark.parametrize("is_constant", [False, True])
def test_any_shape_and_band_count_is_selectable(shape, is_constant):
    image = np.random.default_rng(0).random(shape) * (not is_constant)
    options = {"axes": "YXC"} if len(shape) == 3 else {}
    height, width = shape[:2]
    points = [(0, 0)] + [(width - 1, height - 1, "background")] * (width > 1)
    for box in None, (0, 0, width, height), (0, 0, 1, 1):
        mask = tvseg.select(image, points, box, **options)
        assert mask[0, 0]
        assert mask[-1, -1] == (width == 1)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({}, "Give a point"),
        ({"points": [(1, 1, "background")]}, "Give a point"),
        ({"points": [(-1, 5)]}, "256 x 256"),
        ({"points": [(1, 1, 0)]}, "X,Y,background"),
        ({"points": [(np.nan, 1)]}, "not a pixel coordinate"),
        ({"points": [(1, 1), (1, 1, "background")]}, "foreground and as background"),
        ({"points": [(1, 1)] * 101}, "at most 100"),
        ({"box": (9, 9, 9, 20)}, "must exceed"),
        ({"box": (300, 9, 400, 20)}, "256 x 256"),
        ({"points": [(1, 1)], "method": "gbs"}, "merge, deep"),
    ],
)
def test_invalid_prompt_is_rejected(prompt, message):
    with pytest.raises(tvseg.BadOption, match=message):
        tvseg.select(PHOTO, **prompt)


def test_command_equals_the_function(tmp_path):
    np.save(source := tmp_path / "photo.npy", PHOTO)
    points = ["--point", "110,60", "--point", "112,40,background"]
    assert main(["select", str(source), *points, "-o", str(tmp_path / "mask.npy")]) == 0
    expected = tvseg.select(PHOTO, [(110, 60), (112, 40, "background")])
    assert np.array_equal(np.load(tmp_path / "mask.npy"), expected)
    assert (
        main(
            ["select", str(tmp_path), *points, "--box", "9,9,200,200", "-o", str(tmp_path / "all")]
        )
        == 0
    )
