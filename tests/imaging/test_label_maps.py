from io import BytesIO

import numpy as np
import png
import pytest
from PIL import Image
from scipy.io import loadmat, savemat

from tests.imaging.image_factories import (
    decode_file,
    encode_16_bit_png,
    encode_image,
    encode_npy,
    encode_tiff,
    forge_matlab,
    forge_png,
)
from tvseg.errors import BadFile, TooLarge, UnsupportedFormat
from tvseg.imaging.auxiliary import Alignment
from tvseg.imaging.label_maps import iter_label_maps, read_ground_truths, read_label_map
from tvseg.imaging.uploads import read_header

LABELS = np.array([[0, 1, 2], [3, 3, 0]], np.uint8)


def read_labels(content):
    return read_label_map(content).labels


def encode_mat(compressed=True, **variables):
    savemat(file := BytesIO(), variables, do_compression=compressed)
    return file.getvalue()


def test_every_format_preserves_labels():
    palette = Image.fromarray(LABELS).convert("P")
    palette.putpalette([255, 0, 0] * 4)
    png.Writer(3, 2, greyscale=True, bitdepth=2).write(two_bits := BytesIO(), LABELS.tolist())
    for data in (
        *(encode_image(palette, name, optimize=False) for name in ("PNG", "TIFF", "GIF", "BMP")),
        encode_image(palette, transparency=0),
        encode_image(LABELS),
        encode_image(np.dstack([LABELS] * 3)),
        encode_image(np.dstack([LABELS] * 3), "WEBP", lossless=True),
        two_bits.getvalue(),
        encode_tiff(LABELS.astype(">f4")),
        encode_npy(np.asfortranarray(LABELS, np.int64)),
        encode_mat(labels=LABELS.astype(float), note="text", scale=2.5),
        encode_mat(False, labels=LABELS),
    ):
        labels = read_labels(data)
        assert (labels.dtype, labels.flags.c_contiguous, labels.flags.writeable) == ("i4", 1, 1)
        assert np.array_equal(labels, LABELS)


def test_labels_beyond_32_bits_are_preserved():
    for labels in (LABELS * np.int32(700_000_000), LABELS - np.int32(1)):
        assert np.array_equal(read_labels(encode_tiff(labels)), labels)
    assert read_labels(encode_npy(np.array([[0, 2**32, 2**33, 2**32]]))).tolist() == [
        [0, 2**32, 2**33, 2**32]
    ]
    colours = np.array([[[1, 0, 0], [256, 0, 0], [0, 1, 0], [0, 0, 65535]]], np.uint16)
    assert len(np.unique(read_labels(encode_16_bit_png(colours)))) == 4


def test_black_paint_on_transparent_background_is_a_label():
    rgba = np.array([[[0, 0, 0, 255], [9, 9, 9, 0], [5, 0, 0, 255]]], np.uint8)
    assert read_labels(encode_image(rgba)).tolist() == [[1 << 24, 0, 5]]


def test_unusable_file_is_rejected():
    with pytest.raises(UnsupportedFormat, match="lossy"):
        read_labels(encode_image(LABELS, "JPEG"))
    with pytest.raises(BadFile, match="fractions"):
        read_labels(encode_npy(LABELS / 2))
    with pytest.raises(BadFile, match="no label matrix"):
        read_labels(encode_mat(note="text"))
    with pytest.raises(UnsupportedFormat, match="-v7"):
        read_labels(b"MATLAB 7.3".ljust(124) + b"\0\2IM")
    with pytest.raises(BadFile, match="truncated"):
        read_labels(encode_mat(labels=LABELS)[:-12])
    with pytest.raises(TooLarge, match="elements"):
        read_labels(forge_matlab((50_000, 50_000), kind=1))


def test_wrong_size_is_rejected_from_header():
    for header in (forge_matlab((9000, 8000)), forge_png(8000, 9000)):  # Neither has pixels.
        assert read_header(header)[:2] == (9000, 8000)
        with pytest.raises(BadFile, match=r"8000x9000.* 3x2"):
            next(iter_label_maps("truth", header, Alignment((2, 3))))
    with pytest.raises(BadFile, match=r"mask is 8000x9000.* 3x2"):
        decode_file(encode_image(LABELS), header)


def test_each_page_is_a_ground_truth():
    data = encode_tiff(np.stack([LABELS, LABELS + 1]), photometric="minisblack")
    assert [truth.labels.min() for truth in read_ground_truths(data)] == [0, 1]
    with pytest.raises(BadFile, match="several label maps"):
        read_labels(data)


def test_bsds_files_match_scipy_loadmat(shared):
    paths = sorted((shared / "bsds500/groundTruth/train").glob("*.mat"))[:10]
    assert paths
    for path in paths:
        cells = loadmat(path)["groundTruth"].ravel()
        for truth, cell in zip(read_ground_truths(path.read_bytes()), cells, strict=True):
            assert np.array_equal(truth.labels, cell["Segmentation"][0, 0])
            assert np.array_equal(truth.boundaries, cell["Boundaries"][0, 0])
