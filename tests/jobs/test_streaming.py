"""Rasters that are streamed, through the command line, Python and HTTP."""

import os
import subprocess
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile

import tvseg
from tests.batch.commands import read_table, run_command, run_directory
from tests.imaging.image_factories import UTM, encode_geotiff, encode_tiff
from tests.jobs.rasters import make_fields, use_small_tiles
from tests.serving import wait_until
from tvseg.benchmarks.cell_images import make_nuclei
from tvseg.benchmarks.servers import COMMAND
from tvseg.imaging import sizes
from tvseg.jobs import tile_records
from tvseg.jobs.checkpoint import open_work_directory
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.job_cost import estimate_job_cost
from tvseg.jobs.spec import JobSpec
from tvseg.settings import get_settings

PIXELS = make_fields(300, 330)
TILE_COUNT = 9


@pytest.fixture(autouse=True)
def small_map(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tvseg.jobs.inputs.MAX_LOADED_BYTES", 0)
    use_small_tiles(monkeypatch)
    pixels = PIXELS.copy()
    pixels[:140, :135] = 0
    Path("map.tif").write_bytes(encode_geotiff(pixels, nodata=0))


@pytest.fixture
def count_tiles(monkeypatch):
    """`count_tiles(command, limit)` runs until `limit` tiles are segmented, and counts them."""
    segment_tile = tile_records.segment_tile

    def run(command, limit=None):
        indices = []

        def segment_or_interrupt(plan, index, image):
            if len(indices) == limit:
                raise KeyboardInterrupt
            indices.append(index)
            return segment_tile(plan, index, image)

        monkeypatch.setattr(tile_records, "segment_tile", segment_or_interrupt)
        run_command(f"{command} --jobs 1", 0 if limit is None else 130)
        return len(indices)

    return run


@pytest.fixture
def memory_limit(monkeypatch):
    """The test map is then too large to decode whole."""
    settings = get_settings().model_copy()
    vars(settings)["max_megapixels"] = 0.05
    monkeypatch.setattr(sizes, "get_settings", lambda: settings)


def list_files():
    return sorted(os.listdir())


def test_streamed_labels_equal_those_in_memory_for_any_thread_count(capsys):
    for job_count in 1, 3:
        run_command(f"segment map.tif -o {job_count}.tif --jobs {job_count}")
    assert Path("1.tif").read_bytes() == Path("3.tif").read_bytes()
    assert f"{TILE_COUNT}/{TILE_COUNT}" in capsys.readouterr().err
    assert list_files() == ["1.tif", "3.tif", "map.tif"]
    with rasterio.open("1.tif") as file:
        assert (file.crs, file.transform, file.nodata) == (UTM["crs"], UTM["transform"], 0)
        assert np.array_equal(file.read(1), tvseg.segment("map.tif"))


def test_streamed_table_equals_measurement_of_streamed_labels():
    count = tvseg.segment_file("map.tif", "labels.tif")
    assert tvseg.segment_file("map.tif", "regions.csv") == count > 30
    rows, table = read_table("regions.csv"), tvseg.measure("map.tif", "labels.tif")
    for name in table.keys() - {"touches_border"}:
        assert [float(row[name]) for row in rows] == pytest.approx(table[name], abs=1e-5)


def test_streamed_instances_keep_their_background():
    rows, columns = np.indices((300, 330))
    discs = np.hypot(rows % 40 - 16, columns % 40 - 16) < 9  # Some lie on the tiles' edges.
    Path("cells.tif").write_bytes(encode_tiff(np.uint8(20 + 150 * discs)))
    assert tvseg.segment_file("cells.tif", "labels.tif", method="instances", region_area=250) == 64
    with tifffile.TiffFile("labels.tif") as file:
        assert file.pages.first.is_tiled
        assert "GDAL_NODATA" not in file.pages.first.tags
        assert np.mean((file.asarray() > 0) == discs) > 0.95


@pytest.mark.parametrize("options", [{"method": "instances"}, {"smoother": "tv"}])
def test_streamed_labels_do_not_depend_on_the_sampled_patches(monkeypatch, options):
    monkeypatch.setattr("tvseg.imaging.windows.MAX_UNSAMPLED_PIXELS", 1000)
    monkeypatch.setattr("tvseg.imaging.windows.PATCH_SHAPE", (4, 4))
    pixels = make_nuclei((300, 330), 20)[0] * np.linspace(3, 11, 330)
    Path("cells.tif").write_bytes(encode_geotiff(pixels.astype(np.uint16)))
    assert tvseg.segment_file("cells.tif", "labels.tif", **options) > 10
    assert np.array_equal(tifffile.imread("labels.tif"), tvseg.segment("cells.tif", **options))


@pytest.mark.parametrize("has_mask_band", [False, True])
def test_streamed_smoothing_equals_that_in_memory(has_mask_band):
    valid = np.tri(300, 330, 280, bool) | (not has_mask_band)
    pixels = (PIXELS[..., :3] // 16).astype(np.uint8)
    edit = (lambda file: file.write_mask(valid)) if has_mask_band else lambda file: None
    Path("rgb.tif").write_bytes(encode_geotiff(pixels, edit))
    run_command("smooth rgb.tif --smoother gaussian")
    with rasterio.open("rgb-tvseg-smooth.tif") as file:
        assert (file.transform, file.count) == (UTM["transform"], 3 + has_mask_band)
        assert file.block_shapes[0] == (512, 512)
        assert np.array_equal(file.dataset_mask() > 0, valid)
        smoothed = np.moveaxis(file.read([1, 2, 3]), 0, 2).astype(int)
    assert np.abs(smoothed - tvseg.smooth("rgb.tif", "gaussian"))[valid].max() <= 1


def test_interrupted_run_resumes_and_leaves_no_partial_output(count_tiles):
    assert count_tiles("segment map.tif -o labels.tif", limit=4) == 4
    assert not Path("labels.tif").exists()
    (checkpoint,) = Path().glob(".tvseg-*/*.tiles")
    os.truncate(checkpoint, checkpoint.stat().st_size - 10)  # As a kill during a write leaves it.
    assert count_tiles("segment map.tif -o labels.tif") == TILE_COUNT - 3
    assert count_tiles("segment map.tif -o whole.tif") == TILE_COUNT
    assert Path("labels.tif").read_bytes() == Path("whole.tif").read_bytes()
    assert list_files() == ["labels.tif", "map.tif", "whole.tif"]


@pytest.mark.parametrize("change", ["option", "pixels", "sidecar", "source of VRT"])
def test_checkpoint_of_another_job_is_not_used(count_tiles, change):
    rasterio.shutil.copy("map.tif", "map.vrt", driver="VRT")
    command = f"segment map.{'vrt' if 'VRT' in change else 'tif'} -o labels.tif"
    count_tiles(command, limit=2)
    if change == "option":
        command += " --bands 1,2"
    elif change == "sidecar":
        Path("map.prj").write_text(rasterio.CRS.from_epsg(32617).to_wkt())
    else:  # The size and the modification time stay the same.
        status = os.stat("map.tif")
        Path("map.tif").write_bytes(encode_geotiff(make_fields(300, 330, seed=1), nodata=0))
        os.utime("map.tif", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert count_tiles(command) == TILE_COUNT


def test_rejected_output_keeps_the_tiles_for_overwrite(count_tiles, capsys):
    Path("labels.tif").write_text("corrected by hand")
    run_command("segment map.tif -o labels.tif", exit_status=1)
    assert Path("labels.tif").read_text() == "corrected by hand"
    assert count_tiles("segment map.tif -o labels.tif --overwrite") == 0


def test_second_run_to_the_same_output_is_rejected(capsys):
    with open_work_directory(Path("labels.tif")):
        run_command("segment map.tif -o labels.tif", exit_status=1)
    assert "Another tvseg run" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--method gbs", "method=gbs cannot run in tiles"),
        ("--format overlay", "format=overlay needs the whole image"),
        ("--max-side 99", "max_side"),
        ("--depth map.tif", "depth and markers"),
    ],
)
def test_job_that_cannot_be_streamed_gets_the_reason(memory_limit, capsys, flags, reason):
    run_command(f"segment map.tif {flags}", exit_status=1)
    assert reason in capsys.readouterr().err
    assert list_files() == ["map.tif"]


def test_plain_image_beyond_the_memory_limit_is_streamed_to_tiff(memory_limit):
    Path("plain.tif").write_bytes(encode_tiff(PIXELS[..., 0]))
    run_command("segment plain.tif")
    assert tifffile.imread("plain-tvseg.tif").max() > 30


def test_map_with_too_many_regions_for_png_defaults_to_tiff(monkeypatch):
    monkeypatch.setattr("tvseg.jobs.pipeline.MAX_GREY_LABEL", 9)
    run_command("segment map.tif")
    assert tifffile.imread("map-tvseg.tif").max() > 9


def test_format_option_is_rejected_before_any_tile(monkeypatch):
    Path("plain.tif").write_bytes(encode_tiff(PIXELS[..., 0]))
    monkeypatch.setattr(tile_records, "segment_tile", None)
    with pytest.raises(tvseg.BadOption, match="needs a georeferenced image"):
        tvseg.segment_file("plain.tif", "a.geojson", region_area=500, coordinates="lonlat")
    assert list_files() == ["map.tif", "plain.tif"]


def test_directory_run_streams_large_rasters(monkeypatch):
    monkeypatch.setattr("tvseg.batch.runner.MAX_SUBMITTED_PIXELS", 50_000)
    Path("in/sub").mkdir(parents=True)
    Path("in/sub/large.tif").write_bytes(Path("map.tif").read_bytes())
    Path("in/small.tif").write_bytes(encode_geotiff(PIXELS[:30, :30]))
    command = "segment in -o out --format gpkg --jobs 1"
    assert run_directory(command) == {"done": ["small.tif", "sub/large.tif"]}
    assert run_directory(command).keys() == {"unchanged"}
    run_command("segment map.tif -o single.gpkg")
    assert Path("out/sub/large.gpkg").read_bytes() == Path("single.gpkg").read_bytes()
    assert os.listdir("out/sub") == ["large.gpkg"]


def test_band_files_give_the_same_regions_in_every_interface(shared, client):
    first, *others = sorted((shared / "sets/scene/images").iterdir())
    run_command(f"segment {first} --extra-bands {' '.join(map(str, [first, *others]))} -o a.csv")
    rows = read_table("a.csv")
    assert sum(float(row["area_m2"]) for row in rows) == pytest.approx(12_000**2)
    assert {"intensity_std-B01", "intensity_mean-B8A"} <= rows[0].keys()
    labels = tvseg.segment(first, extra_bands=others)
    assert (labels.shape, labels.max()) == ((600, 600), len(rows))
    files = [("image", first), *(("extra_bands", path) for path in others)]
    files = [(name, (path.name, path.read_bytes())) for name, path in files]
    assert "intensity_std-B01" in client.post("/segment?format=csv", files=files).text


def test_killed_command_resumes_to_what_the_service_returns(client):
    content = encode_geotiff(np.tile(PIXELS[..., :1], (7, 7, 1)))
    Path("large.tif").write_bytes(content)
    command = [*COMMAND, "segment", "large.tif", "-o", "labels.tif", "--jobs", "1"]
    with subprocess.Popen(command) as process:
        wait_until(lambda: any(path.stat().st_size for path in Path().glob(".tvseg-*/*.tiles")))
        process.kill()
    assert not Path("labels.tif").exists()
    subprocess.run(command, check=True)
    response = client.post("/segment?format=tiff", content=content)
    assert response.content == Path("labels.tif").read_bytes()
    assert tifffile.imread(BytesIO(response.content)).max() == int(
        response.headers["x-region-count"]
    )


def test_service_rejects_vrt_under_any_name(client):
    rasterio.shutil.copy(Path("map.tif").absolute(), "map.vrt", driver="VRT")
    image, vrt = Path("map.tif").read_bytes(), Path("map.vrt").read_bytes()
    for name in "map.vrt", "map.tif":
        for upload in "image", "mask", "extra_bands":
            response = client.post("/segment", files={"image": image, upload: (name, vrt)})
            assert response.status_code == 415
            assert "VRT" in response.json()["detail"]


@pytest.mark.parametrize(("operation", "format_"), [("segment", "gpkg"), ("smooth", "tiff")])
def test_estimate_of_sentinel_2_tile_fits_the_default_deadline(monkeypatch, operation, format_):
    monkeypatch.undo()
    profile = UTM | {"tiled": True, "sparse_ok": True}
    with rasterio.MemoryFile() as file:
        file.open("GTiff", 10_980, 10_980, 4, dtype="uint16", **profile).close()
        spec = JobSpec(operation, {"format": format_}, InputFiles({"image": [file.read()]}))
    assert 10 < estimate_job_cost(spec).seconds < get_settings().deadline_seconds
