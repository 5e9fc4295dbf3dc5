"""The files in data/ were written for these tests with Zeiss's pylibCZIrw 6.1.

hyperstack.czi has VALUES as scene 0, and the first time point plus 1000 as scene 1. colour.czi has
the BGR value (10, 20, 30).
"""

import sys
from pathlib import Path

import numpy as np
import pytest

import tvseg
from tests.imaging.image_factories import decode_file
from tvseg.core.metadata import PixelSpacing

DATA = Path(__file__).with_name("data")
HYPERSTACK = (DATA / "hyperstack.czi").read_bytes()
VALUES = np.arange(2 * 2 * 3 * 6).reshape(2, 2, 3, 6, 1).repeat(32, 4)
"""TCZYX."""


def test_pages_span_scenes_time_and_depth():
    image = decode_file(HYPERSTACK, page=5)
    assert np.array_equal(image.pixels, np.moveaxis(VALUES[1, :, 1], 0, 2))
    assert (image.page_count, image.metadata.page_axes) == (9, {"T": 2, "Z": 3})
    assert image.metadata.spacing == PixelSpacing(0.5, 0.5, "micrometer", 1.5)
    assert [band.name for band in image.metadata.bands] == ["DAPI", "GFP"]
    assert np.array_equal(decode_file(HYPERSTACK, page=9).pixels[..., 1], VALUES[0, 1, 2] + 1000)


def test_scene_is_a_stack():
    pixels = tvseg.smooth(DATA / "hyperstack.czi", "none", stack="volume", page=1)
    assert np.array_equal(pixels, np.moveaxis(VALUES, 1, 4))


def test_colour_is_rgb():
    image = decode_file((DATA / "colour.czi").read_bytes())
    assert (image.colour, image.pixels[0, 0].tolist()) == (True, [30, 20, 10])


def test_truncated_file_is_rejected():
    with pytest.raises(tvseg.BadFile, match="CZI file is corrupt"):
        decode_file(HYPERSTACK[:3000])


@pytest.mark.parametrize(
    ("content", "name"),
    [(HYPERSTACK, "CZI"), (b"\xda\xce\xbe\x0a", "ND2"), (b"p\0\0\0\x10\0\0\0*", "LIF")],
    ids=["czi", "nd2", "lif"],
)
def test_vendor_format_without_its_extra_says_to_export(monkeypatch, content, name):
    for module_name in "czifile", "nd2", "liffile":
        monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(tvseg.TvsegError, match=f"{name}.* as OME-TIFF"):
        decode_file(content)
