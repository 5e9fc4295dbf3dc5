"""The `stack` option, through HTTP, the command line and Python."""

import csv
from io import BytesIO, StringIO

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from skimage.measure import regionprops_table

import tvseg
from tests.imaging.image_factories import encode_npy, encode_tiff
from tvseg.cli.main import main
from tvseg.export.schemas import MeasurementTable, RegionTable
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.spec import JobSpec, run_job

WATERSHED = {"method": "watershed", "min_size": 20}
IMAGEJ = {"imagej": True, "resolution": (2, 2)}
IMAGEJ_METADATA = {"unit": "um", "spacing": 1.5, "finterval": 30}
OME_METADATA = {
    **{"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 1.5},
    **{"TimeIncrement": 0.5, "TimeIncrementUnit": "min", "Channel": {"Name": ["DAPI", "<µ&>"]}},
}

BOXES = np.zeros((10, 40, 48), np.int32)
BOXES[2:8, 5:17, 6:20], BOXES[3:9, 22:35, 25:42] = 1, 2


def add_noise(values):
    return (200 + values + np.random.default_rng(0).normal(0, 8, values.shape)).astype(np.uint16)


VOLUME = add_noise(1500 * BOXES)
HYPERSTACK = add_noise(np.multiply.outer([[700, 100], [900, 50]], BOXES).transpose(0, 2, 1, 3, 4))
"""TZCYX."""


def encode_hyperstack(kind, axes="TZCYX"):
    values = HYPERSTACK.transpose(["TZCYX".index(axis) for axis in axes])
    if kind == "imagej":
        return encode_tiff(values, **IMAGEJ, metadata=IMAGEJ_METADATA | {"axes": axes})
    return encode_tiff(values, ome=True, metadata=OME_METADATA | {"axes": axes})


def run(operation, image, uploads=None, **options):
    contents = {name: [file] for name, file in {"image": image, **(uploads or {})}.items()}
    return run_job(JobSpec(operation, options, InputFiles(contents))).output


def read_rows(content):
    return list(csv.DictReader(StringIO(content.decode())))


def test_pages_agree_across_interfaces_and_with_single_pages(client, tmp_path):
    content = encode_tiff(VOLUME)
    (path := tmp_path / "series.tif").write_bytes(content)
    expected = np.stack([tvseg.segment(path, page=page) for page in range(1, 11)])
    response = client.post("/segment?stack=pages", files={"image": content})
    assert np.array_equal(tifffile.imread(BytesIO(response.content)), expected)
    assert int(response.headers["X-Region-Count"]) == expected.max((1, 2)).sum()
    assert np.array_equal(tvseg.segment(VOLUME, stack="pages"), expected)
    assert main(["segment", str(path), "--stack", "pages", "-o", str(tmp_path / "a.npy")]) == 0
    assert np.array_equal(np.load(tmp_path / "a.npy"), expected)


def test_empty_pages_stay_empty_if_the_only_bright_page_is_not_sampled():
    series = np.zeros((70, 40, 48))
    series[1] = 1500 * BOXES[5]
    series = add_noise(series)
    series[30], series[40, 3, 3] = 0, 60_000  # A dropped frame, and a hot pixel.
    labels = tvseg.segment(series, "gbs", smoother="none", sigma=0, stack="pages")
    assert labels.max((1, 2)).tolist() == [1, 3] + [1] * 68


@pytest.mark.parametrize(
    ("kind", "axes"), [("imagej", "TZCYX"), ("ome", "TZCYX"), ("ome", "TCZYX"), ("ome", "CZTYX")]
)
def test_hyperstacks_keep_axes_and_calibration(kind, axes):
    content = encode_hyperstack(kind, axes)
    smoothed = run("smooth", content, stack="pages", smoother="none").content
    labels = run("segment", content, stack="volume", **WATERSHED).content
    assert np.array_equal(tifffile.imread(BytesIO(smoothed)), tifffile.imread(BytesIO(content)))
    for output, expected_axes in (smoothed, axes), (labels, axes.replace("C", "")):
        # The second reading is that of ImageJ's description, which has only one axis order.
        for is_ome in [True, False] if expected_axes in ("TZCYX", "TZYX") else [True]:
            series = tifffile.TiffFile(BytesIO(output), is_ome=is_ome).series[0]
            assert (series.kind, series.axes) == ("ome" if is_ome else "imagej", expected_axes)
            scales = [series.coord_scales[axis] for axis in "TZYX"]
            assert scales == pytest.approx([30, 1.5, 0.5, 0.5])
            assert (series.coord_units["Z"], series.coord_units["T"]) == ("micrometer", "second")
    if kind == "ome":
        assert list(tifffile.TiffFile(BytesIO(smoothed)).series[0].coords["C"]) == ["DAPI", "<µ&>"]
    volumes = tifffile.imread(BytesIO(labels))
    volumes = volumes.swapaxes(0, 1) if axes == "CZTYX" else volumes
    assert [len({v[0, 0, 0], v[5, 10, 12], v[5, 28, 33]}) for v in volumes] == [3, 3]
    assert run("smooth", content, stack="pages", smoother="none").content == smoothed


def test_imagej_file_without_spacing_has_slices_one_unit_apart():
    content = encode_tiff(VOLUME, **IMAGEJ, metadata={"axes": "ZYX", "unit": "um"})
    result = run("measure", content, {"labels": encode_npy(BOXES)}, stack="volume")
    assert float(read_rows(result.content)[0]["volume_um3"]) == np.sum(BOXES == 1) * 0.25
    assert not result.warnings


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64])
@pytest.mark.parametrize("sample_count", [1, 3, 4])
def test_smoothed_tiff_keeps_dtype_colour_and_alpha(dtype, sample_count):
    values = np.random.default_rng(0).integers(1, 100, (5, 20, 24, sample_count)).astype(dtype)
    content = encode_tiff(values.squeeze(), photometric="rgb" if sample_count > 1 else None)
    output = tifffile.imread(
        BytesIO(run("smooth", content, stack="pages", strength=0, smoother="tv").content)
    )
    assert output.dtype == dtype
    assert np.array_equal(output, values.squeeze())


@pytest.mark.parametrize(
    ("axes", "shape"), [("CYX", (5, 6, 7)), ("ZYX", (5, 6, 1)), ("ZYX", (5, 1, 7)), ("YX", (6, 1))]
)
def test_single_pages_rows_and_columns_keep_their_shape(axes, shape):
    values = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape)
    output = run("smooth", encode_npy(values), stack="pages", axes=axes, smoother="none").content
    pages = [page.asarray() for page in tifffile.TiffFile(BytesIO(output)).pages]
    assert np.array_equal(pages, values.reshape(-1, *shape[-2:]))


@pytest.mark.parametrize("format_", ["GIF", "PNG", "WEBP"])
def test_animation_frames_are_pages(format_):
    values = (BOXES[1:4] * 100 + 7).astype(np.uint8)
    first, *others = map(Image.fromarray, values)
    first.save(file := BytesIO(), format_, save_all=True, append_images=others, lossless=True)
    output = run("smooth", file.getvalue(), stack="pages", smoother="none").content
    assert np.array_equal(tifffile.imread(BytesIO(output)).reshape(3, 40, 48, -1)[..., 0], values)


@pytest.mark.parametrize("page_count", [1, 2])
def test_geotiff_pages_keep_their_georeference(tmp_path, page_count):
    transform = rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)
    options = {"width": 48, "height": 40, "count": 1, "dtype": "uint16", "transform": transform}
    for index in range(page_count):
        with rasterio.open(
            tmp_path / "a.tif", "w", crs="EPSG:32618", append_subdataset=index > 0, **options
        ) as dataset:
            dataset.write(VOLUME[5], 1)
    output = run("segment", (tmp_path / "a.tif").read_bytes(), stack="pages", **WATERSHED)
    (tmp_path / "b.tif").write_bytes(output.content)
    with rasterio.open(f"GTIFF_DIR:{page_count}:{tmp_path / 'b.tif'}") as dataset:
        assert (dataset.transform, dataset.crs.to_epsg()) == (transform, 32618)


def test_region_tables_identify_the_page(client):
    content, options = encode_hyperstack("ome"), WATERSHED | {"bands": "1"}
    rows = read_rows(run("segment", content, stack="pages", format="csv", **options).content)
    single = read_rows(run("segment", content, page=16, format="csv", **options).content)
    position = {"page": "16", "frame": "2", "slice": "6"}
    assert [row for row in rows if row["page"] == "16"] == [position | row for row in single]
    query = options | {"stack": "pages", "format": "json"}
    table = RegionTable(**client.post("/segment", params=query, files={"image": content}).json())
    pages = [int(row["page"]) for row in rows]
    assert [region.page for region in table.regions] == table.measurements["page"] == pages


def test_volume_table_matches_regionprops(client):
    files = {"image": encode_hyperstack("ome"), "labels": encode_npy(np.stack([7 * BOXES] * 2))}
    body = client.post("/measure?stack=volume&format=json", files=files).json()
    table = MeasurementTable(**body).measurements
    assert (table["frame"], table["label"]) == ([1, 1, 2, 2], [7, 14, 7, 14])
    assert body["spacing"] == [1.5, 0.5, 0.5]
    properties = "area", "centroid", "axis_major_length", "intensity_mean"
    expected = regionprops_table(BOXES, HYPERSTACK[1, :, 0], properties, spacing=(1.5, 0.5, 0.5))
    for name, reference in {
        "volume_um3": "area",
        "centroid-0_um": "centroid-0",
        "axis_major_length_um": "axis_major_length",
        "intensity_mean-DAPI": "intensity_mean",
    }.items():
        assert table[name][2:] == pytest.approx(expected[reference])


def test_segment_gives_the_table_that_measure_gives_for_its_labels():
    content, options = encode_hyperstack("imagej"), WATERSHED | {"stack": "volume"}
    labels = run("segment", content, **options).content
    table = run("measure", content, {"labels": labels}, stack="volume").content
    assert run("segment", content, format="csv", **options).content == table


def test_measure_follows_label_pages_and_repeats_a_single_one():
    table = tvseg.measure(VOLUME, BOXES, stack="pages")
    assert table["page"].tolist() == [3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 9]
    assert table["label"][-1] == 2
    table = tvseg.measure(VOLUME, BOXES[5] == 1, stack="pages")
    assert table["intensity_mean"] == pytest.approx(VOLUME[:, BOXES[5] == 1].mean(1))
    table = tvseg.measure(VOLUME, BOXES > 0, stack="volume", anisotropy=2)
    assert table["area"].tolist() == np.bincount(BOXES.ravel())[1:].tolist()


@pytest.mark.parametrize("stack", [{"stack": "pages"}, {"stack": "volume", "anisotropy": 3}])
def test_masked_pixels_are_zero_and_have_no_influence(stack):
    mask = np.ones(VOLUME.shape, bool)
    mask[0], mask[:, :, :3] = False, False
    labels = tvseg.segment(VOLUME, mask=mask, **WATERSHED, **stack)
    assert np.array_equal(labels > 0, mask)
    corrupted = np.where(mask, VOLUME, 60_000).astype(np.uint16)
    assert np.array_equal(tvseg.segment(corrupted, mask=mask, **WATERSHED, **stack), labels)


def test_markers_of_a_volume_need_not_be_in_every_slice():
    markers = np.zeros_like(BOXES)
    markers[0, 0, 0], markers[5, 10, 12], markers[5, 28, 33] = 1, 2, 3
    labels = tvseg.segment(VOLUME, "watershed", markers=markers, stack="volume", anisotropy=1)
    assert np.mean(labels == BOXES + 1) > 0.95


def test_smooth_returns_the_axes_and_mask_of_the_array():
    array = np.ma.masked_greater(HYPERSTACK.transpose(2, 0, 1, 3, 4), 1900)
    options = {"stack": "volume", "anisotropy": 3, "axes": "CTZYX"}
    same = tvseg.smooth(array, "none", bands=[1], **options)
    assert np.array_equal(same.data, array.data[:1])
    assert np.array_equal(same.mask, array.mask[:1])
    smoothed = tvseg.smooth(array.data, **options)
    assert smoothed.shape == array.shape
    assert np.diff(smoothed[0, 0, 0].astype(int)).std() < 1  # 11 before smoothing.


def test_volume_without_slice_spacing_warns():
    with pytest.warns(UserWarning, match="cubic voxels"):
        tvseg.segment(VOLUME, stack="volume", **WATERSHED)


def test_directory_run_writes_one_output_for_each_stack(tmp_path):
    (inputs := tmp_path / "in").mkdir()
    (inputs / "series.tif").write_bytes(encode_tiff(VOLUME))
    Image.fromarray(VOLUME[5]).save(inputs / "single.png")
    arguments = [
        "segment",
        str(inputs),
        "--stack",
        "pages",
        "--method",
        "watershed",
        "--jobs",
        "1",
    ]
    assert main([*arguments, "-o", str(tmp_path / "out")]) == 0
    shapes = {path.name: tifffile.imread(path).shape for path in tmp_path.glob("out/*.tif")}
    assert shapes == {"series.tif": (10, 40, 48), "single.tif": (40, 48)}
    assert main([*arguments, "-o", str(tmp_path / "all.csv")]) == 0
    content = (tmp_path / "all.csv").read_bytes()
    assert content.count(b"page") == 1
    assert {int(row["page"]) for row in read_rows(content)} == set(range(1, 11))


def test_file_with_several_stacks_needs_page():
    with tifffile.TiffWriter(file := BytesIO(), ome=True) as writer:
        writer.write(VOLUME, metadata={"axes": "ZYX"})
        writer.write(VOLUME[2:7], metadata={"axes": "ZYX"})
    with pytest.raises(tvseg.BadFile, match="10 of the file's 15 pages"):
        run("smooth", file.getvalue(), stack="pages")
    output = run("smooth", file.getvalue(), stack="pages", page=11, smoother="none")
    assert np.array_equal(tifffile.imread(BytesIO(output.content)), VOLUME[2:7])


@pytest.mark.parametrize(
    ("request_path", "message"),
    [
        ("/segment?stack=pages&format=png", "format=png holds a single page"),
        ("/segment?stack=pages&format=json&include_labels=1", "include_labels holds"),
        ("/smooth?stack=pages&format=jpeg", "format=jpeg holds a single page"),
        ("/segment?stack=volume", "method=merge works only in 2-D"),
        ("/smooth?stack=volume&smoother=cae", "smoother=cae works only in 2-D"),
        ("/segment?stack=volume&method=watershed&regions=3", "regions works only in 2-D"),
        ("/smooth?stack=volume&max_side=9", "max_side works only in 2-D"),
        ("/smooth?stack=volume", "needs a Z axis, and the image has pages along T"),
        ("/smooth?stack=pages&anisotropy=2", "only to stack=volume"),
        ("/smooth?stack=pages&page=2", "selects one page"),
        ("/edges?stack=pages", "Unknown option 'stack'"),
    ],
)
def test_inapplicable_options_are_rejected(client, request_path, message):
    content = encode_tiff(VOLUME, imagej=True, metadata={"axes": "TYX"})
    response = client.post(request_path, files={"image": content})
    assert response.status_code == 422
    assert message in response.json()["detail"]


def test_labels_with_other_pages_are_rejected():
    content = encode_hyperstack("ome")
    transposed = encode_tiff(np.stack([BOXES] * 2, 1), ome=True, metadata={"axes": "ZTYX"})
    for labels, message in (transposed, "pages span"), (encode_tiff(BOXES), "has 10 pages"):
        with pytest.raises(tvseg.BadFile, match=message):
            run("measure", content, {"labels": labels}, stack="pages")


def test_stack_over_the_limit_is_rejected_before_decoding(client):
    page = tifffile.TIFF.COMPRESSORS[8](bytes(4000 * 4000))
    options = {"shape": (32, 4000, 4000), "dtype": "uint8", "compression": 8, "rowsperstrip": 4000}
    content = encode_tiff(iter([page] * 32), **options)
    response = client.post("/smooth?stack=pages", files={"image": content})
    assert response.status_code == 413
    assert "32 pages of 4000x4000" in response.json()["detail"]
