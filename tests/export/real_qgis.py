"""The outputs lie on their image in a real QGIS, without a screen: `make test-qgis`.

The file's name keeps it out of `make test`, because QGIS takes minutes to install.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio
from scipy.ndimage import gaussian_filter

import tvseg
from tests.imaging.image_factories import UTM, encode_geotiff, encode_tiff

QGIS_PYTHON = os.environ.get("TVSEG_TEST_QGIS_PYTHON", "/usr/bin/python3")
SIDE = 2100
"""Large enough to be streamed, in nine tiles."""

PROFILES = {
    "UTM": UTM,
    "degrees": {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-4, 0, 10, 0, -1e-4, 56)},
    "no EPSG code": UTM | {"crs": "+proj=laea +lat_0=40 +lon_0=-70 +y_0=4000000 +datum=WGS84"},
    "plain": None,
}


def run_in_qgis(*arguments):
    environment = {"PATH": os.defpath, "QT_QPA_PLATFORM": "offscreen", "HOME": str(Path.cwd())}
    command = [QGIS_PYTHON, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("system", PROFILES)
def test_outputs_lie_on_the_image(system, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if not Path(QGIS_PYTHON).exists() or run_in_qgis("-c", "import qgis.core").returncode:
        pytest.skip("QGIS is not installed: apt-get install python3-qgis qgis-providers")
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(SIDE // 7, SIDE // 7)), 6)
    pixels = np.uint16(1000 + 500 * np.digitize(noise, [-0.03, 0, 0.03])).repeat(7, 0).repeat(7, 1)
    profile = PROFILES[system]
    content = encode_geotiff(pixels, **profile) if profile else encode_tiff(pixels)
    Path("image.tif").write_bytes(content)
    outputs = ["labels.tif", "regions.gpkg", *["regions.geojson"] * bool(profile)]
    (count,) = {tvseg.segment_file("image.tif", each, region_area=9000) for each in outputs}

    process = run_in_qgis(str(Path(__file__).with_name("qgis_probe.py")), "image.tif", *outputs)
    assert process.returncode == 0, process.stderr
    report = json.loads(process.stdout)
    assert report.pop("labels.tif") == {"has_same_grid": True, "has_overviews": True}
    assert list(report) == outputs[1:]
    for layer in report.values():
        assert layer["feature_count"] == layer["valid_count"] == count > 50
        assert layer["matching_point_fraction"] == 1
        assert layer["max_area_error"] < 0.005
    assert report["regions.gpkg"]["index_follows_edit"]
