import csv
import json
from io import StringIO

import numpy as np
import pytest
from imagecodecs import cms_profile
from PIL import Image
from skimage.measure import regionprops

from tests.imaging.image_factories import (
    decode_array,
    decode_file,
    encode_geotiff,
    encode_image,
    encode_tiff,
)
from tvseg.export.registry import FORMATS
from tvseg.imaging.options import ReadParams

HALVES = np.tile(np.repeat([1, 2], 8), (8, 1))


def parse_csv(content):
    return list(csv.DictReader(StringIO(content.decode())))


def find_adjacent_labels(labels, label):
    region = np.pad(labels == label, 1)
    adjacent = region[:-2, 1:-1] | region[2:, 1:-1] | region[1:-1, :-2] | region[1:-1, 2:]
    return sorted(set(labels[adjacent].tolist()) - {0, label})


def test_summary_fields_match_regionprops(results, make_result, export):
    rng = np.random.default_rng(0)
    for labels in [result.labels for result in results]:
        pixels = rng.normal(-300, 1e4, (*labels.shape, 5)).astype(np.float32)
        pixels[labels == 0] = np.nan
        result = make_result(labels, decode_array(pixels, read=ReadParams(bands="5,2", axes="YXC")))
        regions, rows = (
            json.loads(export("json", result))["regions"],
            parse_csv(export("csv", result)),
        )
        references = regionprops(labels, pixels[..., [4, 1]].astype(float))
        for region, row, props in zip(regions, rows, references, strict=True):
            expected = [
                props.label,
                props.area,
                *props.bbox,
                *props.centroid,
                *props.intensity_mean,
            ]
            *values, neighbours = region.values()
            assert np.hstack(values) == pytest.approx(expected)
            assert neighbours == find_adjacent_labels(labels, props.label)
            assert list(map(float, list(row.values())[:10])) == pytest.approx(expected)
            assert list(row)[8:11] == ["mean_5", "mean_2", "neighbours"]
            assert row["neighbours"].split() == list(map(str, neighbours))


def test_unselected_bands_are_measured_without_their_missing_values(make_result, export):
    pixels = np.dstack([HALVES, 10 * HALVES * (HALVES == 1)]).astype(np.uint16)
    pixels[0, 0, 1] = 0
    result = make_result(HALVES, decode_file(encode_geotiff(pixels, nodata=0), bands="1"))
    assert json.loads(export("json", result))["measurements"]["intensity_mean-1"] == [10, None]
    rows = parse_csv(export("csv", result))
    assert [(row["intensity_mean-1"], row["area_m2"]) for row in rows] == [
        ("10.0", "57600.0"),
        ("", "57600.0"),
    ]


def test_means_are_in_declared_units(make_result, export):
    def set_units(file):
        file.scales, file.offsets, file.units = (1, 0.0001), (0, -0.1), ("m", "reflectance")

    pixels = np.dstack([HALVES, 1500 * HALVES]).astype(np.uint16)
    result = make_result(HALVES, decode_file(encode_geotiff(pixels, set_units), bands="2"))
    body, features = json.loads(export("json", result)), json.loads(export("geojson", result))
    assert [region["mean"][0] for region in body["regions"]] == pytest.approx([0.05, 0.2])
    assert body["band_units"] == ["reflectance"]
    assert features["features"][0]["properties"]["mean_2"] == pytest.approx(0.05)


def test_means_are_stored_values_under_icc_profile_and_white_is_zero(make_result, export):
    colours = np.array([[0, 0, 0], [0, 255, 0], [60, 250, 20]], np.uint8)
    wide_gamut = encode_image(Image.fromarray(colours[HALVES]), icc_profile=cms_profile("adobergb"))
    inverted = encode_tiff(1000 * HALVES.astype(np.uint16), photometric="miniswhite")
    for content, expected in (wide_gamut, colours[1:].tolist()), (inverted, [[1000], [2000]]):
        regions = json.loads(export("json", make_result(HALVES, decode_file(content))))["regions"]
        assert [region["mean"] for region in regions] == expected


def test_channel_name_stays_text_in_csv_header(make_result, export):
    def set_name(file):
        file.descriptions = ('=1+1,"x";\n=2',)

    image = decode_file(encode_geotiff(HALVES.astype(np.uint8), set_name))
    rows = parse_csv(export("csv", make_result(HALVES, image)))
    assert [row['intensity_max-=1+1 "x" =2'] for row in rows] == ["1.0", "2.0"]


@pytest.mark.parametrize("name", [n for n in FORMATS if FORMATS[n].media_type.endswith("json")])
def test_json_output_conforms_to_its_schema(results, export, name):
    for result in results[::5]:
        assert FORMATS[name].schema.model_validate_json(export(name, result), strict=True)
