import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from io import BytesIO

import numpy as np
import psutil
import pytest
import tifffile
from PIL import Image

import tvseg
from tests.serving import make_jpeg, wait_until
from tvseg.api.image_cache import ImageCache
from tvseg.errors import UnknownImage
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.select_job import SELECT_FORMATS
from tvseg.jobs.spec import JobSpec, run_job

JPEG = make_jpeg()
POINTS = ["75,45", "60,100,background", "90,85"]


def post_select(client, image=JPEG, **options):
    files = None if "image_id" in options else {"image": ("cup.jpg", image)}
    return client.post("/select", params={"point": POINTS} | options, files=files)


def read_png(response):
    assert response.status_code == 200, response.text
    return np.array(Image.open(BytesIO(response.content)))


@pytest.mark.parametrize("format_name", SELECT_FORMATS)
def test_image_id_gives_the_same_bytes_as_an_uncached_job(client, format_name):
    image_id = post_select(client, point=POINTS[:1]).headers["X-Image-Id"]
    response = post_select(client, image_id=image_id, format=format_name)
    options, files = (
        {"point": POINTS, "format": format_name},
        InputFiles({"image": [JPEG]}, "cup.jpg"),
    )
    assert response.content == run_job(JobSpec("select", options, files)).output.content
    assert response.headers["X-Image-Id"] == image_id
    assert response.headers["X-Region-Count"] == "1"


def test_cutout_has_the_pixels_of_the_object_and_nothing_else(client):
    pixels = np.array(Image.open(BytesIO(JPEG)))
    np.save(file := BytesIO(), pixels)
    mask = read_png(post_select(client, file.getvalue()))
    assert np.array_equal(mask, tvseg.select(pixels, POINTS))
    cutout = read_png(post_select(client, file.getvalue(), format="cutout"))
    assert np.array_equal(cutout, np.dstack([pixels, np.full_like(mask, 255)]) * mask[..., None])


def test_cutout_of_floats_needs_tiff(client):
    pixels = np.array(Image.open(BytesIO(JPEG)), np.float32)[..., 0] / 7 + 1
    np.save(file := BytesIO(), pixels)
    assert "cutout_tiff" in post_select(client, file.getvalue(), format="cutout").json()["detail"]
    response = post_select(client, file.getvalue(), format="cutout_tiff")
    mask = read_png(post_select(client, file.getvalue()))
    assert np.array_equal(
        tifffile.imread(BytesIO(response.content)), np.dstack([pixels * mask, mask])
    )


def test_image_id_depends_on_the_upload_and_on_how_it_is_read(client):
    variants = {}, {"point": "9,9"}, {"bands": "1"}, {"image": make_jpeg(161)}
    ids = [post_select(client, **options).headers["X-Image-Id"] for options in variants]
    assert ids[0] == ids[1]
    assert len(set(ids)) == 3
    assert post_select(client, image_id=ids[2], bands="1").status_code == 200
    assert "bands=1 differs" in post_select(client, image_id=ids[0], bands="1").json()["detail"]


def test_invalid_requests_are_rejected(client):
    outside = post_select(client, point="160,0")
    assert outside.status_code == 422
    assert "160 x 120" in outside.json()["detail"]
    for image_id in "0" * 32, "../image", "":
        assert post_select(client, image_id=image_id).status_code == 404
    both = client.post("/select?point=1,1&image_id=0", files={"image": JPEG})
    assert "not both" in both.json()["detail"]
    assert client.post("/select?point=1,1").status_code == 422


def test_cache_evicts_the_least_recently_used_image_and_deletes_its_files():
    async def request_image(cache, content=None, size=30_000, **options):
        spec = JobSpec("select", options, InputFiles({"image": [content]} if content else {}))
        async with cache.attach(spec) as attached:
            (attached.files.cache_directory / "image").write_bytes(bytes(size))
            (attached.files.cache_directory / "index").write_bytes(bytes(30_000))
            return attached.files

    async def run_requests():
        cache, other_cache = ImageCache(100_000), ImageCache(100_000)
        first, second = [await request_image(cache, content) for content in (b"1", b"2")]
        assert (await request_image(other_cache, b"1")).image_id != first.image_id
        await request_image(cache, image_id=first.image_id)
        third = await request_image(cache, b"3")
        too_large = await request_image(cache, b"4", 200_000)
        assert 60_000 < cache.used_bytes <= 100_000
        is_kept = [files.cache_directory.exists() for files in (first, second, third, too_large)]
        assert is_kept == [True, False, True, False]
        with pytest.raises(UnknownImage):
            await request_image(cache, image_id=second.image_id)
        cache.clear()
        other_cache.clear()
        assert not first.cache_directory.exists()

    asyncio.run(run_requests())


@pytest.mark.parametrize("kills_cleaner", [False, True])
def test_killed_server_leaves_no_cached_image(tmp_path, monkeypatch, kills_cleaner):
    script = (
        "from tvseg.api.cache_directory import CacheDirectory; root = CacheDirectory(); "
        "(root.path / 'image').mkdir(); print(flush=True); input()"
    )
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], process_group=0, **pipes) as server:
        server.stdout.readline()
        ImageCache(0)  # A second server starts.
        assert list(tmp_path.glob("*/image"))
        if kills_cleaner:
            (cleaner,) = psutil.Process(server.pid).children()
            cleaner.kill()
        os.killpg(server.pid, signal.SIGKILL)
    if kills_cleaner:
        assert list(tmp_path.glob("*/image"))
        ImageCache(0)
    wait_until(lambda: not list(tmp_path.iterdir()))
