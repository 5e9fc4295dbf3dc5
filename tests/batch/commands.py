"""Running the command on small generated images, and reading what it wrote."""

import csv
import shlex
from pathlib import Path

import numpy as np
import tifffile

from tests.serving import make_jpeg
from tvseg.cli.main import main

IMAGE_NAMES = ["a.jpg", "a.png", "b.JPG", "sub/c.jpg"]


def write_images(directory="in", width=60):
    Path(directory, "sub").mkdir(parents=True)
    for index, name in enumerate(IMAGE_NAMES):
        Path(directory, name).write_bytes(make_jpeg(width + index, 40))


def write_stack(path, page_count):
    """Page N shows N + 1 stripes."""
    stripes = [np.arange(60) * count // 60 % 2 for count in range(2, page_count + 2)]
    pages = np.repeat(np.array(stripes, np.uint8)[:, None] * 200, 20, axis=1)
    tifffile.imwrite(path, pages, imagej=True, metadata={"axes": "TYX"})


def run_command(command, exit_status=0):
    assert main(shlex.split(command)) == exit_status


def run_directory(command="segment in -o out", exit_status=0):
    """Return the input names in the summary, by status."""
    run_command(command, exit_status)
    words, names = shlex.split(command), {}
    for row in read_table(Path(words[words.index("-o") + 1], "tvseg-summary.csv")):
        names.setdefault(row["status"], []).append(row["input"])
    return names


def read_table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_files(directory, pattern="*.png"):
    paths = Path(directory).rglob(pattern)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
