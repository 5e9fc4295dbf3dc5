"""Nikon's and Leica's formats, on generated files."""

import numpy as np
import pytest

import tvseg
from tests.imaging.image_factories import decode_file
from tests.imaging.vendor_files import encode_lif, encode_nd2
from tvseg.core.metadata import PixelSpacing

NAMES = ["DAPI", "GFP"]
VALUES = np.random.default_rng(0).integers(4096, size=(2, 2, 3, 2, 6, 8), dtype=np.uint16)
"""Time, position, slice, channel, row and column."""

FILES = {"nd2": encode_nd2(VALUES, NAMES), "lif": encode_lif(("TMZCYX", VALUES, NAMES))}


@pytest.mark.parametrize("format_", FILES)
def test_pages_span_positions_time_and_depth(format_):
    for page, (position, time, z) in enumerate(np.ndindex(2, 2, 3), 1):
        image = decode_file(FILES[format_], page=page)
        assert np.array_equal(image.pixels, np.moveaxis(VALUES[time, position, z], 0, 2))
    assert (image.page_count, image.metadata.page_axes) == (12, {"T": 2, "Z": 3})
    assert image.metadata.spacing == PixelSpacing(0.5, 0.5, "micrometer", 1.5)
    assert image.metadata.frame_interval == 30
    assert [band.name for band in image.metadata.bands] == NAMES


@pytest.mark.parametrize("format_", FILES)
def test_position_is_a_stack(format_, tmp_path):
    (path := tmp_path / f"cells.{format_}").write_bytes(FILES[format_])
    pixels = tvseg.smooth(path, "none", stack="volume", page=7)
    assert np.array_equal(pixels, np.moveaxis(VALUES[:, 1], 2, 4))


@pytest.mark.parametrize("format_", FILES)
def test_truncated_file_is_rejected(format_):
    with pytest.raises(tvseg.BadFile, match=f"{format_.upper()} file is corrupt"):
        decode_file(FILES[format_][:-100], page=12)


def test_single_nd2_frame_without_calibration_has_no_spacing():
    image = decode_file(encode_nd2(VALUES[:1, :1, :1, :1], ["DAPI"], is_calibrated=False))
    assert np.array_equal(image.pixels[..., 0], VALUES[0, 0, 0, 0])
    assert (image.page_count, image.metadata.spacing) == (1, None)


def test_lif_project_has_images_of_any_layout_and_skips_xz_scans():
    stack, bgr = VALUES[0, 0].swapaxes(0, 1), np.moveaxis(VALUES[0, 0, :, 0], 0, 2)
    content = encode_lif(
        ("ZX", stack[0, 0], [""]), ("CZYX", stack, ["", ""]), ("YXS", bgr, [""] * 3)
    )
    channels, colour = decode_file(content, page=3), decode_file(content, page=4)
    assert np.array_equal(channels.pixels, np.moveaxis(stack[:, 2], 0, 2))
    assert (channels.page_count, channels.colour, colour.colour) == (4, False, True)
    assert np.array_equal(colour.pixels, bgr[..., ::-1])
