import csv
from base64 import b64decode
from io import StringIO

import numpy as np
import pytest

import tvseg
from tests.imaging.image_factories import encode_image, encode_npy, encode_tiff, open_image
from tvseg.cli.main import main
from tvseg.export.schemas import MeasurementTable, RegionTable

CELLS = np.kron(np.arange(1, 7).reshape(2, 3), np.pad(np.ones((10, 12), int), 4))
CHANNELS = np.stack([1000 * (CELLS > 0), 50 * CELLS + 7]).astype(np.uint16)
OME_METADATA = {
    "axes": "CYX",
    "PhysicalSizeX": 0.5,
    "PhysicalSizeY": 0.5,
    "Channel": {"Name": ["DAPI", "GFP"]},
}
MICROGRAPH = encode_tiff(CHANNELS, ome=True, metadata=OME_METADATA)


def parse_columns(text):
    rows = list(csv.DictReader(StringIO(text)))
    return {name: [row[name] for row in rows] for name in rows[0]}


def test_http_command_and_python_give_one_table(client, tmp_path):
    image, labels, output = (tmp_path / name for name in ("a.ome.tif", "labels.npy", "out.csv"))
    image.write_bytes(MICROGRAPH)
    np.save(labels, CELLS)
    files = {"image": MICROGRAPH, "labels": encode_npy(CELLS)}
    body = client.post("/measure?format=json", files=files).json()
    MeasurementTable.model_validate(body)
    table = body["measurements"]
    assert table["intensity_mean-GFP"] == [57, 107, 157, 207, 257, 307]
    assert (table["area"], table["area_um2"]) == ([120] * 6, [30] * 6)
    assert {name: list(column) for name, column in tvseg.measure(image, CELLS).items()} == table
    assert main(["measure", str(image), "--labels", str(labels), "-o", str(output)]) == 0
    assert output.read_bytes() == client.post("/measure", files=files).content
    assert list(parse_columns(output.read_text())) == list(table)


def test_segment_on_one_channel_returns_table_of_measure(client):
    options, files = (
        {"method": "flat", "min_size": 1, "smoother": "none", "bands": 1},
        {"image": MICROGRAPH},
    )
    query = options | {"format": "json", "include_labels": True}
    body = client.post("/segment", params=query, files=files).json()
    RegionTable.model_validate(body)
    labels = b64decode(body["labels_png"])
    assert open_image(labels).max() == body["region_count"] == 7
    assert body["timings_ms"].keys() == {"decode", "smooth", "segment"}
    expected = parse_columns(client.post("/measure", files=files | {"labels": labels}).text)
    actual = client.post("/segment", params=options | {"format": "csv"}, files=files).text
    assert "intensity_mean-GFP" in expected
    assert expected.items() <= parse_columns(actual).items()


def test_labels_are_required(client):
    response = client.post("/measure", files={"image": MICROGRAPH})
    assert (response.status_code, "'labels'" in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize("factor", [1, -3, 1000, 2**40])
def test_stored_label_values_are_reported(factor):
    table = tvseg.measure(CELLS, factor * CELLS)
    assert table["label"].tolist() == sorted(factor * np.arange(1, 7))
    assert np.array_equal(table["intensity_mean"] * factor, table["label"])


def test_binary_mask_is_measured_by_component():
    assert len(tvseg.measure(CELLS, 255 * (CELLS > 0))["label"]) == 6
    assert len(tvseg.measure(CELLS, CELLS > 0)["label"]) == 6
    assert tvseg.measure(CELLS, 7 * (CELLS > 0))["label"].tolist() == [7]
    assert len(tvseg.measure(CELLS, 7 * (CELLS > 0), components=True)["label"]) == 6
    assert len(tvseg.measure(CELLS, 255 * (CELLS > 0), components=False)["label"]) == 1


def test_masked_pixels_are_not_measured():
    table = tvseg.measure(CELLS, CELLS, mask=np.indices(CELLS.shape)[1] >= 30)
    assert (table["label"].tolist(), table["area"].tolist()) == ([2, 3, 5, 6], [60, 120, 60, 120])


def test_selected_bands_keep_their_index():
    table = tvseg.measure(np.dstack([CELLS, 2 * CELLS, 3 * CELLS]), CELLS, bands=[3])
    assert [name for name in table if name.startswith("intensity_max")] == ["intensity_max-2"]
    assert table["intensity_max-2"][0] == 3


def test_directory_run_gives_one_table_with_every_page(tmp_path):
    for directory, content in ("images", CHANNELS), ("labels", np.stack([CELLS, CELLS % 3])):
        (tmp_path / directory).mkdir()
        pages = content.astype(np.uint16)
        (tmp_path / directory / "a.tif").write_bytes(encode_tiff(pages, photometric="minisblack"))
        (tmp_path / directory / "b.png").write_bytes(encode_image(pages[0]))
    images, labels, output = (str(tmp_path / name) for name in ("images", "labels", "all.csv"))
    assert main(["measure", images, "--labels", labels, "-o", output, "--jobs", "1"]) == 0
    table = parse_columns((tmp_path / "all.csv").read_text())
    expected = [("a.tif", "1")] * 6 + [("a.tif", "2")] * 2 + [("b.png", "1")] * 6
    assert list(zip(table["image"], table["page"], strict=True)) == expected


def test_bands_are_selected_by_name(tmp_path):
    (image := tmp_path / "a.ome.tif").write_bytes(MICROGRAPH)
    by_name, by_number = (
        tvseg.measure(image, CELLS, bands=bands) for bands in (["gfp", "DAPI"], [2, 1])
    )
    assert list(by_name) == list(by_number)
    np.testing.assert_equal(by_name, by_number)
    with pytest.raises(tvseg.BadOption, match=r"no band Cy5\. .* named 'DAPI', 'GFP'"):
        tvseg.measure(image, CELLS, bands="Cy5")
    metadata = OME_METADATA | {"Channel": {"Name": ["GFP", "GFP"]}}
    image.write_bytes(encode_tiff(CHANNELS, ome=True, metadata=metadata))
    with pytest.raises(tvseg.BadOption, match="several bands named GFP"):
        tvseg.measure(image, CELLS, bands="GFP")


def test_max_side_is_rejected_and_not_listed(client):
    with pytest.raises(tvseg.BadOption, match="Unknown option 'max_side'"):
        tvseg.measure(CHANNELS[0], CELLS, max_side=10)
    parameters = client.get("/openapi.json").json()["paths"]["/measure"]["post"]["parameters"]
    properties = client.get("/methods").json()["routes"]["/measure"]["schema"]["properties"]
    for names in {each["name"] for each in parameters}, properties.keys():
        assert names & {"bands", "max_side"} == {"bands"}


def test_directory_is_measured_with_the_masks_of_cellpose(tmp_path):
    (directory := tmp_path / "in").mkdir()
    (directory / "a.tif").write_bytes(MICROGRAPH)
    (directory / "a_cp_masks.png").write_bytes(encode_image(CELLS.astype(np.uint16)))
    arguments = [directory, "--labels", directory, "--jobs", 1, "-o", tmp_path / "all.csv"]
    assert main(["measure", *map(str, arguments)]) == 0
    assert parse_columns((tmp_path / "all.csv").read_text())["image"] == ["a.tif"] * 6
