"""Which files a directory run processes, and what it names the outputs."""

import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

from tests.batch.commands import (
    IMAGE_NAMES,
    read_files,
    read_table,
    run_command,
    run_directory,
    write_stack,
)
from tests.imaging.image_factories import encode_geotiff
from tests.serving import make_jpeg
from tvseg.batch.naming import OutputStems


def write_mask(path, width):
    mask = np.zeros((40, width), np.uint8)
    mask[:, 30:] = 255
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(mask).save(path)
    return mask


@pytest.mark.parametrize("operation", ["segment", "smooth", "edges"])
def test_outputs_equal_those_of_single_file_runs(operation):
    assert run_directory(f"{operation} in -o out") == {"done": IMAGE_NAMES}
    outputs = ["a.jpg.png", "a.png.png", "b.png", "sub/c.png"]
    for name, output in zip(IMAGE_NAMES, outputs, strict=True):
        run_command(f"{operation} in/{name} -o one.png")
        assert Path("out", output).read_bytes() == Path("one.png").read_bytes()


def test_bad_files_are_named_and_others_finish(capsys):
    Path("in/=bad.jpg").write_bytes(make_jpeg()[:900])
    Path("in/broken.jpg").symlink_to("missing.jpg")
    names = run_directory(exit_status=1)
    assert names == {"failed": ["'=bad.jpg", "broken.jpg"], "done": IMAGE_NAMES}
    assert "=bad.jpg" in capsys.readouterr().err


def test_summary_lists_every_skipped_file(capsys):
    skipped = ["._b.JPG", "b-tvseg-smooth.png", "b-tvseg.png", "notes.txt"]
    for name in skipped:
        Path("in", name).write_bytes(make_jpeg())
    os.mkfifo("in/pipe.jpg")
    assert run_directory() == {"done": IMAGE_NAMES, "skipped": [*skipped, "pipe.jpg"]}
    printed = capsys.readouterr()
    assert "notes.txt" in printed.err
    assert "5 skipped" in printed.out


def test_glob_skips_own_outputs_and_fails_pipes():
    shutil.copy("in/b.JPG", "in/b-tvseg.png")
    os.mkfifo("in/pipe.jpg")
    names = run_directory("segment in/b-tvseg.png in/b.JPG in/pipe.jpg -o out", exit_status=1)
    assert names == {"skipped": ["b-tvseg.png"], "done": ["b.JPG"], "failed": ["pipe.jpg"]}


def test_output_directory_among_inputs_hides_only_its_outputs():
    assert run_directory("segment in -o in/sub") == {"done": IMAGE_NAMES}
    assert run_directory("segment in -o in/sub") == {"unchanged": IMAGE_NAMES}
    names = run_directory()
    assert names["done"] == IMAGE_NAMES
    assert "sub/b.png" in names["skipped"]


def test_output_directory_can_be_input_of_next_run():
    run_directory("smooth in -o smooth")
    assert len(run_directory("segment smooth -o out")["done"]) == 4


def test_linked_directories_are_followed_without_cycles():
    Path("more").mkdir()
    Path("more/d.jpg").write_bytes(make_jpeg())
    Path("in/link").symlink_to("../more")
    Path("more/back").symlink_to("../in")
    names = run_directory()
    assert names == {"done": sorted([*IMAGE_NAMES, "link/d.jpg"]), "skipped": ["link/back"]}


def test_names_of_maximum_length_and_invalid_encoding_succeed():
    stems = ["x" * 100 + digit + "é" * 75 for digit in "12"] + ["\udcff\n"]
    for stem in stems:
        shutil.copy("in/b.JPG", f"in/{stem}.jpg")
    for status in "done", "unchanged":
        assert len(run_directory("segment in -o out --format coco")[status]) == 7
    assert len(read_files("out", "*.coco.json")) == 7


@pytest.mark.parametrize("name", ["c.png", "c.tif", "c_masks.png", "c-Mask.png", "mask_c.png"])
def test_mask_directory_is_matched_by_stem(name, capsys):
    mask = write_mask(f"masks/sub/{name}", 63)
    assert run_directory("segment in -o out --mask masks", exit_status=1)["done"] == ["sub/c.jpg"]
    with Image.open("out/sub/c.png") as labels:
        assert np.array_equal(np.array(labels) > 0, mask > 0)
    assert "Name it b.png or b_mask.png" in capsys.readouterr().err


def test_masks_beside_images_are_not_segmented():
    write_mask("in/sub/c_masks.png", 63)
    names = run_directory("segment in/sub -o out --mask in/sub")
    assert names == {"done": ["c.jpg"], "used": ["c_masks.png"]}
    run_command("segment in/sub/c.jpg -o one.png --mask in/sub")
    assert Path("one.png").read_bytes() == Path("out/c.png").read_bytes()


def test_two_matching_masks_are_rejected(capsys):
    write_mask("masks/c.png", 63)
    write_mask("masks/c.tif", 63)
    run_command("segment in/sub -o out --mask masks", exit_status=1)
    assert "both c.png and c.tif" in capsys.readouterr().err


@pytest.mark.parametrize("inputs", ["in/sub", "in/sub/c.jgw in/sub/c.jpg in/sub/c.prj"])
def test_sidecars_georeference_output_and_are_part_of_key(inputs):
    Path("in/sub/c.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt())
    for left in 500_000, 600_000:
        Path("in/sub/c.jgw").write_text(f"10\n0\n0\n-10\n{left + 5}\n4999995\n")
        names = run_directory(f"segment {inputs} -o out --format tiff")
        assert names == {"used": ["c.jgw", "c.prj"], "done": ["c.jpg"]}
        with rasterio.open("out/c.tif") as labels:
            assert (labels.crs.to_epsg(), labels.xy(0, 0, offset="ul")) == (32633, (left, 5e6))


def test_every_page_of_stack_is_processed_and_resumed():
    Path("stacks").mkdir()
    write_stack("stacks/s.tif", 5)
    command = "segment stacks -o out --method flat --smoother none --min-size 1 --jobs 1"
    run_command(command)
    rows = [(r["output"], r["page"], r["regions"]) for r in read_table("out/tvseg-summary.csv")]
    assert rows == [(f"s-page000{page}.png", str(page), str(page + 1)) for page in range(1, 6)]
    Path("out/s-page0004.png").unlink()
    assert run_directory(command) == {"unchanged": ["s.tif"] * 4, "done": ["s.tif"]}
    run_command(f"{command} --page 3")
    assert Path("out/s.png").read_bytes() == Path("out/s-page0003.png").read_bytes()


def test_coco_dataset_distinguishes_pages():
    write_stack("in/sub/s.tif", 2)
    run_command("segment in/sub -o out --format coco")
    images = json.loads(Path("out/tvseg-coco.json").read_bytes())["images"]
    sources = [(image["file_name"], image.get("page")) for image in images]
    assert sources == [("c.jpg", None), ("s.tif", 1), ("s.tif", 2)]


def test_smooth_selects_format_per_image():
    np.save("in/heights.npy", np.random.default_rng(0).normal(size=(20, 30)).astype("f4"))
    Path("in/map.tif").write_bytes(encode_geotiff(np.zeros((20, 30, 3), np.uint8)))
    run_directory("smooth in -o out")
    assert {"heights.tif", "map.tif", "b.png"} < set(os.listdir("out"))
    assert "done" not in run_directory("smooth in -o out")


def test_glob_with_one_match_writes_directory():
    assert run_directory("smooth in/b.JPG -o out --format tiff") == {"done": ["b.JPG"]}
    assert Path("out/b.tif").is_file()


def test_output_stems_are_distinct():
    rng = random.Random(0)
    for _ in range(300):
        suffixes = (rng.choices([".jpg", ".png", ".csv"], k=rng.randint(1, 3)) for _ in range(4))
        names = {rng.choice(["a", "a-page0001", "tvseg-summary"]) + "".join(s) for s in suffixes}
        stems = OutputStems(names)
        outputs = {stems.get_stem(name, page) for name in names for page in (None, 1)}
        assert len(outputs - {"tvseg-summary"}) == 2 * len(names)
