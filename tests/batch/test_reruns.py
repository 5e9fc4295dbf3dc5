"""A repeated run resumes, and replaces only content that tvseg wrote."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.batch.commands import IMAGE_NAMES, read_files, run_command, run_directory, write_images
from tests.serving import make_jpeg, wait_until
from tvseg.batch import outputs, runner, task
from tvseg.batch.naming import JOURNAL_NAME
from tvseg.jobs.spec import run_job


def read_coco():
    return json.loads(Path("out/tvseg-coco.json").read_bytes())


def test_rerun_repeats_only_changed_inputs_and_lost_outputs():
    run_directory()
    assert run_directory() == {"unchanged": IMAGE_NAMES}
    before = os.stat("in/b.JPG")
    Path("in/b.JPG").write_bytes(make_jpeg(90, 40))
    os.utime("in/b.JPG", ns=(before.st_atime_ns, before.st_mtime_ns))
    Path("out/sub/c.png").unlink()
    Path("out/a.png.png").write_bytes(b"")
    assert run_directory()["done"] == ["a.png", "b.JPG", "sub/c.jpg"]
    assert run_directory("segment in -o out --regions 7") == {"done": IMAGE_NAMES}


def test_key_depends_on_option_values_and_models_of_job(monkeypatch):
    def run_and_read_keys(flags):
        run_command(f"segment in/sub -o out --method gbs {flags}")
        entries = map(json.loads, Path("out", JOURNAL_NAME).read_bytes().splitlines())
        return [entry["key"] for entry in entries if "key" in entry][-1]

    key = run_and_read_keys("--k 90 --min-size 5")
    assert run_and_read_keys("--min_size 5 --k 90.0") == key
    assert run_and_read_keys("--k 91 --min-size 5") != key
    monkeypatch.setattr(runner, "get_job_models", lambda job: {})
    assert run_and_read_keys("--k 90 --min-size 5") != key


def test_edited_output_is_kept_when_nothing_changed(capsys):
    run_directory()
    Path("out/b.png").write_bytes(b"corrected")
    for flags in "", "--method merge":
        assert run_directory(f"segment in -o out {flags}") == {"unchanged": IMAGE_NAMES}
        assert Path("out/b.png").read_bytes() == b"corrected"
        assert "'b.JPG': The output was modified" in capsys.readouterr().err
    assert run_directory("segment in -o out --overwrite")["done"] == ["b.JPG"]


@pytest.mark.parametrize("arguments", ["segment in --regions 7", "segment other", "edges in"])
def test_edited_output_is_replaced_only_with_overwrite(arguments, capsys):
    write_images("other", width=70)
    run_directory()
    Path("out/b.png").write_bytes(b"corrected")
    for _ in range(2):
        assert run_directory(f"{arguments} -o out", exit_status=1)["failed"] == ["b.JPG"]
        assert Path("out/b.png").read_bytes() == b"corrected"
        assert "out/b.png was not replaced" in capsys.readouterr().err
    assert run_directory(f"{arguments} -o out --overwrite")["done"] == ["b.JPG"]


@pytest.mark.parametrize("name", ["tvseg-summary.csv", "tvseg-coco.json"])
def test_edited_summary_or_dataset_is_kept(name, capsys):
    run_command("segment in -o out --format coco")
    Path("out", name).write_bytes(b"corrected")
    run_command("segment in -o out --format coco --regions 7", exit_status=1)
    assert Path("out", name).read_bytes() == b"corrected"
    assert f"{name} was not replaced" in capsys.readouterr().err


@pytest.mark.parametrize("part", ["in/a.jpg in/b.JPG", "in/sub", "in/sub/c.jpg"])
def test_rerun_on_part_of_inputs_keeps_names_summary_and_dataset(part):
    Path("in/z.jpg").write_bytes(b"not an image")
    run_command("segment in -o out --format coco", exit_status=1)
    before = read_files("out", "*.json")
    names = run_directory(f"segment {part} -o out --format coco")
    assert names == {"unchanged": IMAGE_NAMES, "failed": ["z.jpg"]}
    assert read_files("out", "*.json") == before


def test_dataset_includes_corrections_and_their_categories():
    run_command("segment in -o out --format coco --regions 3")
    document = json.loads(Path("out/b.coco.json").read_bytes())
    document["categories"].append({"id": 7, "name": "cup"})
    document["annotations"] = [document["annotations"][2] | {"id": 40, "category_id": 7}]
    Path("out/b.coco.json").write_text(json.dumps(document), encoding="utf-8-sig")
    Path("in/z.jpg").write_bytes(make_jpeg())
    run_command("segment in -o out --format coco --regions 3")
    coco = read_coco()
    assert [image["file_name"] for image in coco["images"]] == [*IMAGE_NAMES, "z.jpg"]
    assert [annotation["id"] for annotation in coco["annotations"]] == list(range(1, 14))
    assert [(c["id"], c["name"]) for c in coco["categories"]] == [(1, "region"), (2, "cup")]
    assert [a["image_id"] for a in coco["annotations"] if a["category_id"] == 2] == [3]


def test_inputs_are_not_replaced_even_with_overwrite():
    Path("in/in").mkdir()
    shutil.copy("in/b.JPG", "in/in/a.tif")  # Its output would be the input in/a.png.
    assert run_directory("segment in -o . --overwrite", exit_status=1)["failed"] == ["in/a.tif"]
    assert Path("in/a.png").read_bytes() == make_jpeg(61, 40)


def test_foreign_files_links_and_pipes_are_not_written_to():
    Path("out").mkdir()
    Path("out/b.png").write_bytes(b"foreign")
    Path("target").write_bytes(b"foreign")
    Path("out/a.jpg.png").symlink_to("../target")
    os.mkfifo("out/a.png.png")
    assert run_directory(exit_status=1)["done"] == ["sub/c.jpg"]
    assert Path("out/b.png").read_bytes() == b"foreign"
    assert run_directory("segment in -o out --overwrite", exit_status=1)["failed"] == ["a.png"]
    assert Path("target").read_bytes() == b"foreign"


def test_single_file_run_replaces_output_of_directory_run_and_is_then_kept():
    run_directory()
    run_command("segment in/b.JPG -o out/b.png --regions 7")
    replacement = Path("out/b.png").read_bytes()
    run_directory()
    assert Path("out/b.png").read_bytes() == replacement


def test_incomplete_journal_line_is_ignored():
    run_directory()
    with Path("out", JOURNAL_NAME).open("ab") as journal:
        journal.write(b'{"format_version": 2, "outp')
    assert run_directory() == {"unchanged": IMAGE_NAMES}


def test_journal_of_later_version_is_left_alone(capsys):
    Path("out").mkdir()
    Path("out", JOURNAL_NAME).write_text('{"format_version": 3}')
    run_command("segment in -o out", exit_status=1)
    assert "format_version 3" in capsys.readouterr().err
    assert Path("out", JOURNAL_NAME).read_text() == '{"format_version": 3}'


@pytest.mark.parametrize("is_written", [False, True])
def test_run_interrupted_during_write_still_owns_file(monkeypatch, is_written):
    write_content = outputs.write_content

    def write_and_interrupt(path, content):
        if is_written:
            write_content(path, content)
        raise KeyboardInterrupt

    run_directory()
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_content", write_and_interrupt)
        run_command("segment in -o out --regions 7", exit_status=130)
    assert run_directory("segment in -o out --regions 30") == {"done": IMAGE_NAMES}


@pytest.mark.skipif(sys.platform != "linux", reason="only forked workers inherit the patch")
def test_worker_crash_fails_one_image(monkeypatch):
    def crash_on_one_image(spec):
        if spec.files.name == "a.png":
            os.kill(os.getpid(), signal.SIGKILL)
        return run_job(spec)

    monkeypatch.setattr(task, "run_job", crash_on_one_image)
    names = run_directory(exit_status=1)
    assert names == {"done": ["a.jpg", "b.JPG", "sub/c.jpg"], "failed": ["a.png"]}


def test_second_run_is_rejected_until_first_is_killed(capsys):
    for index in range(100):
        shutil.copy("in/b.JPG", f"in/{index}.jpg")
    command = [sys.executable, "-m", "tvseg", "segment", "in", "-o", "out", "--jobs", "1"]
    with subprocess.Popen(command) as first:
        try:
            wait_until(lambda: Path("out/0.png").exists())
            first.send_signal(signal.SIGSTOP)
            run_command("segment in -o out --regions 7", exit_status=1)
        finally:
            first.kill()
    assert "another tvseg run is writing" in capsys.readouterr().err
    names = run_directory()
    assert "0.jpg" in names["unchanged"]
    assert len(names["done"] + names["unchanged"]) == 104
