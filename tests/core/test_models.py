import json
import shutil
from pathlib import Path
from threading import Timer

import pytest

from tvseg.core import model_files, models
from tvseg.core.model_files import read_model, save_model
from tvseg.core.models import SHIPPED_DIRECTORY, ModelStore, find_model, load_model, track_models
from tvseg.errors import NotInstalled
from tvseg.settings import Settings

FILE_NAMES = "cae.onnx", "cae.manifest.json"


def save(directory, content):
    save_model(directory, "cae.onnx", content, recipe={"steps": 1}, data=["test images"])


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """TVSEG_MODEL_DIR, with a model `cae`. The user's directory is `tmp_path / "user"`."""
    directory = tmp_path / "models"
    save(directory, b"first")
    monkeypatch.setattr(models, "get_settings", lambda: Settings(model_dir=directory))
    monkeypatch.setattr(models, "get_user_directory", lambda: tmp_path / "user")
    monkeypatch.setattr(models, "COPY_TIMEOUT_SECONDS", 0)
    return directory


def test_lookup_order_is_setting_then_user_directory_then_shipped(directory, tmp_path):
    save(tmp_path / "user", b"installed")
    assert load_model("cae").content == b"first"
    shutil.rmtree(directory)
    directory.mkdir()
    assert load_model("cae").content == b"installed"
    shutil.rmtree(tmp_path / "user")
    assert load_model("cae").path == SHIPPED_DIRECTORY / "cae.onnx"


def test_missing_model_error_names_the_manifest():
    assert find_model("absent") is None
    with pytest.raises(NotInstalled, match=r"absent\.manifest\.json"):
        load_model("absent")


def test_model_is_cached_until_it_is_replaced(directory):
    first = load_model("cae")
    assert load_model("cae") is first
    save(directory, b"other")
    assert load_model("cae").content == b"other"
    assert sorted(path.name for path in directory.iterdir()) == sorted(FILE_NAMES)


@pytest.mark.parametrize("order", [FILE_NAMES, FILE_NAMES[::-1]])
def test_previous_version_is_used_between_two_copies(directory, tmp_path, order):
    save(tmp_path / "new", b"second")
    load_model("cae")
    shutil.copy(tmp_path / "new" / order[0], directory)
    assert load_model("cae").content == b"first"
    assert "hash" in models.get_model_store().errors["cae"]
    shutil.copy(tmp_path / "new" / order[1], directory)
    assert load_model("cae").content == b"second"
    assert not models.get_model_store().errors


def test_first_load_waits_for_a_copy_in_progress(directory, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "COPY_TIMEOUT_SECONDS", 600)
    save(tmp_path / "new", b"second")
    shutil.copy(tmp_path / "new" / FILE_NAMES[0], directory)
    Timer(0.1, shutil.copy, [tmp_path / "new" / FILE_NAMES[1], directory]).start()
    assert load_model("cae").content == b"second"


@pytest.mark.parametrize(("write_count", "expected"), [(1, b"first"), (2, b"second")])
def test_interrupted_save_leaves_a_valid_model(directory, monkeypatch, write_count, expected):
    written = []

    def write_then_interrupt(path, chunks):
        Path(path).write_bytes(b"".join(chunks))
        written.append(path)
        if len(written) == write_count:
            raise KeyboardInterrupt

    monkeypatch.setattr(model_files, "write_atomically", write_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(directory, b"second")
    assert ModelStore((directory,)).load("cae").content == expected


def test_tracked_model_keeps_its_version_within_the_block(directory):
    with track_models() as tracked:
        first = load_model("cae")
        save(directory, b"second")
        assert load_model("cae") is first
    assert tracked == {"cae": first}
    assert load_model("cae").content == b"second"


def test_hash_mismatch_is_rejected(directory):
    (directory / "cae.onnx").write_bytes(b"firs")
    with pytest.raises(NotInstalled, match="hash"):
        load_model("cae")


@pytest.mark.parametrize("missing", FILE_NAMES)
def test_incomplete_model_is_rejected_instead_of_falling_back(directory, missing):
    (directory / missing).unlink()
    with pytest.raises(NotInstalled, match=missing):
        load_model("cae")


def test_unknown_format_version_is_rejected(directory):
    path = directory / "cae.manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(NotInstalled, match="format_version"):
        load_model("cae")


@pytest.mark.parametrize("text", ["", "{", "[]", "{}"])
def test_corrupt_manifest_is_rejected(directory, text):
    (directory / "cae.manifest.json").write_text(text)
    with pytest.raises(NotInstalled, match="not valid"):
        load_model("cae")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_manifest_in_a_windows_encoding_is_read(directory, encoding):
    path = directory / "cae.manifest.json"
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert load_model("cae").content == b"first"


@pytest.mark.parametrize("name", ["cae", "cae_plus"])
def test_shipped_smoothers_credit_only_free_images(name):
    data = read_model(SHIPPED_DIRECTORY, name).manifest.data
    assert len(data) > 1
    assert all(line.endswith(("CC0", "public domain")) or "synthetic" in line for line in data)
