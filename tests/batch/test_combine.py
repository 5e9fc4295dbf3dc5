"""Several images written to one file."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.batch.commands import IMAGE_NAMES, read_table, run_command, write_stack
from tests.imaging.image_factories import encode_geotiff


def read_json(path):
    return json.loads(Path(path).read_bytes())


def test_csv_has_rows_of_every_page_and_union_of_columns():
    write_stack("in/=s.tif", 2)
    run_command("segment in -o all.csv --regions 2")
    rows = read_table("all.csv")
    sources = [("'=s.tif", "1"), ("'=s.tif", "2"), *((name, "1") for name in IMAGE_NAMES)]
    assert [(row.pop("image"), row.pop("page")) for row in rows][::2] == sources
    assert rows[0]["mean_3"] == ""
    assert sorted(os.listdir()) == ["all.csv", "in"]
    run_command("segment in/sub/c.jpg -o one.csv --regions 2")
    filled_rows = [{name: cell for name, cell in row.items() if cell} for row in rows[-2:]]
    assert filled_rows == read_table("one.csv")


@pytest.mark.parametrize(
    ("suffix", "get_names"),
    [
        (".json", lambda tables: [table["image"] for table in tables]),
        (".coco.json", lambda dataset: [image["file_name"] for image in dataset["images"]]),
        (".labelstudio.json", lambda tasks: [task["data"]["image"] for task in tasks]),
    ],
)
def test_json_formats_hold_every_readable_image(suffix, get_names):
    Path("in/bad.jpg").write_bytes(b"not an image")
    run_command(f"segment in -o all{suffix}", exit_status=1)
    assert get_names(read_json(f"all{suffix}")) == IMAGE_NAMES


def test_directory_run_writes_one_labelstudio_file_with_every_image():
    run_command("segment in -o out --format labelstudio --regions 2 --image-prefix /files/")
    Path("in/d.jpg").write_bytes(Path("in/sub/c.jpg").read_bytes())
    run_command("segment in -o out --format labelstudio --regions 2 --image-prefix /files/")
    tasks = read_json("out/tvseg-labelstudio.json")
    expected_urls = [f"/files/{name}" for name in sorted([*IMAGE_NAMES, "d.jpg"])]
    assert [task["data"]["image"] for task in tasks] == expected_urls
    assert tasks[-1:] == read_json("out/sub/c.labelstudio.json")


def test_geojson_does_not_mix_pixels_with_longitudes():
    with Image.open("in/b.JPG") as image:
        for name in "m.tif", "n.tif":
            Path("in/sub", name).write_bytes(encode_geotiff(np.array(image)))
    run_command("segment in/sub -o all.geojson --regions 2", exit_status=1)
    names = [feature["properties"]["image"] for feature in read_json("all.geojson")["features"]]
    assert names == ["m.tif", "m.tif", "n.tif", "n.tif"]


def test_foreign_file_is_kept():
    Path("all.csv").write_bytes(b"foreign")
    run_command("segment in -o all.csv", exit_status=1)
    assert Path("all.csv").read_bytes() == b"foreign"


@pytest.mark.parametrize("name", ["run.v2", "k0.5", "all.csv/"])
def test_unknown_suffix_or_trailing_slash_names_directory(name):
    run_command(f"segment in/sub -o {name}")
    assert Path(name, "c.png").is_file()
