"""The manual's examples run, and its links resolve."""

import re
import shlex
import subprocess
from glob import glob
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

from tests.imaging.image_factories import UTM, encode_geotiff
from tests.segmentation.partitions import assert_label_rules, segment
from tests.serving import make_jpeg
from tvseg.cli.main import main
from tvseg.segmentation.registry import METHODS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXT = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
REQUESTS = sorted(set(re.findall(r"^curl .*", TEXT, re.M)))
COMMANDS = sorted(
    set(
        re.findall(
            r"^tvseg (?:segment|select|smooth|edges|evaluate|measure) (?!.*--scheduler).*",
            TEXT,
            re.M,
        )
    )
)


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    """Every file that the examples name."""
    monkeypatch.chdir(tmp_path)
    for name in "photos", "scans":
        Path(name).mkdir()
    for name in "photo.jpg", "photos/one.jpg", "photos/two.jpg":
        Path(name).write_bytes(make_jpeg())
    with Image.open("photo.jpg") as photo:
        pixels = np.array(photo)
    truth = (pixels[..., 0] // 128 + 1).astype(np.uint8)
    for name in "a", "b", "labels", "mine", "seeds":
        Image.fromarray(truth).save(f"{name}.png")
    for name in "2018", "38092":
        cells = np.empty((1, 1), object)
        cells[0, 0] = {"Segmentation": truth.astype(np.uint16), "Boundaries": truth * 0}
        savemat(f"{name}.mat", {"groundTruth": cells})
    for name in "cells.tif", "scans/one.tif", "scans/two.tif":
        tifffile.imwrite(name, pixels[..., 1] * np.uint16(16))
    Path("scene.tif").write_bytes(encode_geotiff(pixels))
    for name, band, step in ("B04", 0, 1), ("B08", 1, 1), ("B11", 2, 2):
        transform = UTM["transform"] @ UTM["transform"].scale(step)
        content = encode_geotiff(pixels[::step, ::step, band], transform=transform)
        Path(f"{name}.tif").write_bytes(content)
    return tmp_path


def assert_output_exists(arguments, printed):
    if "-o" not in arguments:
        assert '"scores"' in printed or Path("photo-tvseg.png").stat().st_size
    elif (output := Path(arguments[arguments.index("-o") + 1])).is_dir():
        assert len(list(output.glob("one.*")) + list(output.glob("two.*"))) == 2
    else:
        assert output.stat().st_size


@pytest.mark.parametrize("line", REQUESTS)
def test_request(line, example_directory, server):
    arguments = shlex.split(line.replace("localhost:8000", server.url), comments=True)
    printed = subprocess.check_output(
        [*arguments, "--fail-with-body", "-sS", "--noproxy", "*"], text=True
    )
    assert_output_exists(arguments, printed)


@pytest.mark.parametrize("line", COMMANDS)
def test_command(line, example_directory, capsys):
    typed = shlex.split(line, comments=True)[1:]
    arguments = [
        each for argument in typed for each in (glob(argument) if "*" in argument else [argument])
    ]
    assert main(arguments) == 0
    assert_output_exists(arguments, capsys.readouterr().out)


def test_selection_example_runs(example_directory):
    page = (ROOT / "docs/select.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names := {})
    assert 0 < names["mask"][10:90, 40:120].sum() == names["mask"].sum()


def test_new_method_example_runs(monkeypatch):
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.S)[1]
    exec(re.sub(r"^   ", "", code, flags=re.M), names := {})
    monkeypatch.setitem(METHODS._factories, "brightness", lambda: names["BRIGHTNESS"])
    ramp = np.tile(np.arange(256, dtype=np.uint8), (9, 1))
    labels = segment(ramp, method="brightness", steps=6)
    assert_label_rules(labels, ramp.shape)
    assert labels.max() == 6


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
