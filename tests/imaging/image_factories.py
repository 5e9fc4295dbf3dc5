"""Builders of the image files that tests upload."""

import struct
import zlib
from functools import cache
from io import BytesIO

import cv2
import numpy as np
import png
import rasterio
import skimage.data
import tifffile
from PIL import Image

from tvseg.imaging.options import ReadParams
from tvseg.imaging.uploads import Uploads, decode_uploads

UTM = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)}


@cache
def _load_photo():
    return cv2.resize(skimage.data.astronaut()[:384], (128, 96), interpolation=cv2.INTER_AREA)


def make_photo():
    return _load_photo().copy()


def make_shapes(values, dtype, noise=0):
    """Return a background, a disc and two boxes with `values`, and their labels 0..3."""
    rows, columns = np.indices((96, 128))
    labels = (np.hypot(rows - 30, columns - 60) < 20).astype(np.uint8)
    labels[60:85, 40:70], labels[50:80, 90:120] = 2, 3
    pixels = np.asarray(values, float)[labels]
    pixels += np.random.default_rng(0).normal(0, noise, pixels.shape)
    return pixels.astype(dtype), labels


def separates_shapes(labels, truth):
    """Return whether each shape is mostly one region, and a different one."""
    counts = [np.bincount(labels[(truth == shape) & (labels > 0)]) for shape in range(1, 4)]
    background = labels[2, -2]
    is_whole = all(each.max() > 0.9 * each.sum() for each in counts)
    return is_whole and len({background, *(each.argmax() for each in counts)}) == 4


def decode_file(data, mask=None, depth=None, markers=None, **options):
    return decode_uploads(Uploads(data, mask, depth, markers), ReadParams(**options))


def encode_image(pixels, format_="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file := BytesIO(), format_, **options)
    return file.getvalue()


def open_image(data):
    return np.array(Image.open(BytesIO(data)))


def encode_tiff(array, **options):
    tifffile.imwrite(file := BytesIO(), array, **options)
    return file.getvalue()


def encode_multiband_tiff(array, **options):
    if array.ndim == 2 or array.shape[2] == 3:
        return encode_tiff(array, photometric="rgb" if array.ndim == 3 else "minisblack", **options)
    return encode_tiff(array, photometric="minisblack", planarconfig="contig", **options)


def encode_geotiff(array, edit=lambda file: None, **options):
    """As GDAL writes it."""
    bands = np.moveaxis(np.atleast_3d(array), 2, 0)
    count, height, width = bands.shape
    with rasterio.MemoryFile() as memory:
        with memory.open("GTiff", width, height, count, dtype=array.dtype, **UTM | options) as file:
            file.write(bands)
            edit(file)
        return memory.read()


def encode_npy(array):
    np.save(file := BytesIO(), array)
    return file.getvalue()


def encode_16_bit_png(array):
    height, width, bands = np.atleast_3d(array).shape
    writer = png.Writer(width, height, greyscale=bands < 3, alpha=bands % 2 == 0, bitdepth=16)
    writer.write(file := BytesIO(), array.reshape(height, -1).tolist())
    return file.getvalue()


def forge_png(width, height):
    data = bytearray(encode_image(make_photo()))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def forge_tiff(data=None, **tags):
    file = BytesIO(data or encode_tiff(np.zeros((16, 16), np.uint8), tile=(16, 16), metadata=None))
    with tifffile.TiffFile(file) as parsed:
        for name, value in tags.items():
            parsed.pages[0].tags[name].overwrite(value)
    return file.getvalue()


def forge_npy(shape):
    header = {"descr": "<i4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := BytesIO(), header)
    return file.getvalue()


def forge_matlab(shape, kind=9):
    """A compressed cell that holds one matrix of this shape, without its numbers."""

    def matrix(kind, shape, content):
        body = struct.pack("<4I4I2I", 6, 8, kind, 0, 5, 8, *shape, 1, 0) + content
        return struct.pack("<II", 14, len(body)) + body

    inner = matrix(kind, shape, struct.pack("<II", 14, 0) * 2000)
    packed = zlib.compress(matrix(1, (1, 1), inner))
    return b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(packed)) + packed


def encode_exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags.tobytes()


def decode_array(array, mask=None, depth=None, markers=None, read=None):
    return decode_uploads(Uploads(array, mask, depth, markers), read or ReadParams())
