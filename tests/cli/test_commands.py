import errno
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from PIL import Image

from tests.batch.commands import run_command
from tests.serving import make_jpeg
from tvseg.batch import outputs, runner
from tvseg.cli import operation


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cup.jpg").write_bytes(make_jpeg())


@pytest.mark.parametrize(
    ("command", "flags", "query", "output"),
    [
        ("segment", "--method gbs --min-size 50", "method=gbs&min_size=50", "cup-tvseg.png"),
        ("smooth", "--smoother gaussian", "smoother=gaussian", "cup-tvseg-smooth.png"),
        ("edges", "--high 0.2", "high=0.2", "cup-tvseg-edges.png"),
    ],
)
def test_default_output_equals_response_of_route(client, command, flags, query, output):
    run_command(f"{command} cup.jpg {flags}")
    expected = client.post(f"/{command}?{query}", files={"image": make_jpeg()}).content
    assert Path(output).read_bytes() == expected


@pytest.mark.parametrize(
    ("command", "output", "file_format", "mode"),
    [
        ("segment", "a.png", "PNG", "I;16"),
        ("segment", "a.overlay.png", "PNG", "RGB"),
        ("segment", "new/a.TIFF", "TIFF", "I"),
        ("smooth", "a.jpeg", "JPEG", "RGB"),
    ],
)
def test_output_suffix_selects_format(command, output, file_format, mode):
    run_command(f"{command} cup.jpg -o {output}")
    with Image.open(output) as written:
        assert (written.format, written.mode) == (file_format, mode)


@pytest.mark.parametrize(("flag", "expected"), [("", True), ("true", True), ("false", False)])
def test_boolean_flag_needs_no_value(flag, expected):
    run_command(f"segment cup.jpg --include-labels {flag} -o a.json")
    assert ("labels_png" in json.loads(Path("a.json").read_text())) == expected


def test_version_flag_prints_the_installed_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        run_command("--version")
    assert capsys.readouterr().out == f"tvseg {version('tvseg')}\n"


def test_dash_writes_to_standard_output(capsysbinary):
    run_command("segment cup.jpg -o - --format csv --regions 4")
    assert len(capsysbinary.readouterr().out.splitlines()) == 1 + 4


@pytest.mark.parametrize("flags", ["", "-o .", "-o cup-tvseg.png"])
def test_rerun_replaces_own_output_but_not_edited_one(flags, capsys):
    output = Path("cup-tvseg.png")
    run_command(f"segment cup.jpg {flags} --regions 2")
    first = output.read_bytes()
    run_command(f"segment cup.jpg {flags} --regions 3")
    assert output.read_bytes() != first
    assert sorted(os.listdir()) == ["cup-tvseg.png", "cup.jpg"]

    output.write_bytes(b"corrected")
    run_command(f"segment cup.jpg {flags} --regions 2", exit_status=1)
    assert output.read_bytes() == b"corrected"
    assert "cup-tvseg.png was not replaced" in capsys.readouterr().err
    run_command(f"segment cup.jpg {flags} --regions 2 --overwrite")
    assert output.read_bytes() == first


def test_unwritable_state_directory_permits_only_empty_or_equal_files(monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("cup.jpg").absolute()))
    Path("cup-tvseg.png").touch()
    run_command("segment cup.jpg --regions 2")
    run_command("segment cup.jpg --regions 2")
    run_command("segment cup.jpg --regions 3", exit_status=1)


def test_default_name_is_shortened_to_fit():
    source = Path("cup.jpg").rename("x" * 251 + ".jpg")
    run_command(f"segment {source}")
    assert len(list(Path().glob("xxx*xxx-tvseg.png"))) == 1


@pytest.mark.parametrize("arguments", ["cup.jpg", "cup.jpg -o new/a.png", ". -o new", ". -o a.csv"])
def test_read_only_directory_is_rejected_before_any_job(monkeypatch, capsys, arguments):
    def deny_permission(dir):  # Modes do not apply to root, as which the tests may run.
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(outputs, "TemporaryFile", deny_permission)
    for module in operation, runner:
        monkeypatch.delattr(module, "read_input_files")
    run_command(f"segment {arguments}", exit_status=1)
    assert f"Cannot write to {Path.cwd()}: Permission denied" in capsys.readouterr().err


def test_evaluate_prints_scores(capsys):
    run_command("segment cup.jpg -o truth.png")
    for primary_input in "cup.jpg", "--labels truth.png":
        run_command(f"evaluate {primary_input} --truth truth.png truth.png")
        body = json.loads(capsys.readouterr().out)
        assert [scores["covering"] for scores in body["per_truth"]] == [1, 1]


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("segment absent.jpg", "absent.jpg"),
        ("segment absent.jpg -o out", "absent.jpg"),
        ("segment cup.jpg --method slic --k 3", "superpixels"),
        ("segment cup.jpg -o labels.jpg", ".png"),
        ("segment cup.jpg -o cup.jpg/a.png", "Not a directory"),
        ("smooth cup.jpg -o ./cup.jpg --overwrite", "is an input"),
        ("segment . -o .", "holds the inputs"),
        ("segment . -o out --regions 0", "regions"),
        ("segment . -o out --mask absent", "absent"),
        ("segment . -o all.png", "Name a directory"),
        ("segment . -o all.xlsx", "no format has this suffix"),
        ("edges . -o all.png", "Name a directory"),
        ("edges cup.jpg -o edges.tif", "only image/png"),
        ("segment .", "-o"),
        ("evaluate", "labels"),
    ],
)
def test_user_error_prints_one_line_and_writes_nothing(capsys, command, expected_text):
    run_command(command, exit_status=1)
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_text in line
    assert os.listdir() == ["cup.jpg"]
    assert Path("cup.jpg").read_bytes() == make_jpeg()


@pytest.mark.parametrize(
    ("arguments", "unexpected_modules"),
    [
        ("--help", {"numpy", "pydantic"}),
        (
            "segment cup.jpg --method gbs",
            {"fastapi", "uvicorn", "torch", "skimage", "distributed", "filelock", "tqdm"},
        ),
    ],
)
def test_command_imports_only_required_modules(arguments, unexpected_modules):
    command = [sys.executable, "-X", "importtime", "-m", "tvseg", *arguments.split()]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "tvseg.errors" in imported
    assert not imported & unexpected_modules
