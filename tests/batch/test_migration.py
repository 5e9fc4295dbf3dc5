"""Resuming from journals of format version 1.

`data/journal_v1.zip` holds what release fce3923 wrote for `COMMANDS` and for `segment stacks -o
pages`. For `edges`, its checkout also had the `deep` model, whose manifest is in `model/`.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.batch.commands import read_files, run_command, run_directory
from tvseg.batch import migration

COMMANDS = {
    "labels": "segment images -o labels",
    "coco": "segment images -o coco --format coco --method gbs --k 200 --label cell "
    "--mask mask.png",
    "smooth": "smooth images -o smooth --strength 0.5",
    "edges": "edges images -o edges --sigma 2",
}
IMAGE_NAMES = ["a.jpg", "a.png", "sub/b.png"]


@pytest.fixture(autouse=True)
def released_outputs(working_directory, monkeypatch):
    shutil.unpack_archive(Path(__file__).parent / "data/journal_v1.zip")
    monkeypatch.setattr(migration, "SHIPPED_DIRECTORY", Path("model"))


@pytest.mark.parametrize("directory", COMMANDS)
def test_finished_outputs_are_unchanged_and_not_written(directory):
    def read_times():
        return {path: path.stat().st_mtime_ns for path in Path(directory).rglob("[ab].*")}

    before = read_times()
    for _ in range(2):
        assert run_directory(COMMANDS[directory]) == {"unchanged": IMAGE_NAMES}
    assert len(before) == 3
    assert read_times() == before


def test_interrupted_run_resumes_and_keeps_corrections():
    journal = Path("labels/.tvseg-journal.jsonl")
    lines = journal.read_bytes().splitlines()
    journal.write_bytes(b"\n".join(line for line in lines if b"sub/b.png" not in line) + b"\n{")
    for name in "sub/b.png", "tvseg-summary.csv":
        Path("labels", name).unlink()
    Path("labels/a.jpg.png").write_bytes(b"corrected")
    names = run_directory(COMMANDS["labels"])
    assert names == {"unchanged": ["a.jpg", "a.png"], "done": ["sub/b.png"]}
    assert Path("labels/a.jpg.png").read_bytes() == b"corrected"


@pytest.mark.parametrize("flags", ["--strength 0.6", "--strength 0.5 --smoother tv"])
def test_outputs_without_hash_are_replaced_only_with_overwrite(flags):
    before = read_files("smooth")
    assert run_directory(f"smooth images -o smooth {flags}", 1) == {"failed": IMAGE_NAMES}
    assert read_files("smooth") == before
    assert run_directory(f"smooth images -o smooth {flags} --overwrite") == {"done": IMAGE_NAMES}


def test_stack_keeps_first_page_and_gains_others():
    Path("pages/s.png").write_bytes(b"corrected")
    assert run_directory("segment stacks -o pages") == {"unchanged": ["s.tif"], "done": ["s.tif"]}
    assert read_files("pages").keys() == {"s.png", "s-page0002.png"}
    assert Path("pages/s.png").read_bytes() == b"corrected"


def test_changed_input_is_not_reported_as_unchanged():
    shutil.copy("in/b.JPG", "images/a.jpg")
    assert run_directory(COMMANDS["labels"], exit_status=1)["failed"] == ["a.jpg"]


def test_unmodified_dataset_is_extended():
    shutil.copy("images/a.png", "images/z.png")
    assert run_directory(COMMANDS["coco"])["done"] == ["z.png"]
    assert len(json.loads(Path("coco/tvseg-coco.json").read_bytes())["images"]) == 4


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("tvseg-coco.json", b"cell", b"nucleus"), ("tvseg-summary.csv", b",\r\n", b",checked\r\n")],
)
def test_edited_summary_or_dataset_is_kept(name, old, new):
    path = Path("coco", name)
    path.write_bytes(edited := path.read_bytes().replace(old, new))
    run_command(COMMANDS["coco"], exit_status=1)
    assert path.read_bytes() == edited
