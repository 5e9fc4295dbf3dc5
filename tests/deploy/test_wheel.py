import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from tests.serving import make_jpeg

ROOT = Path(__file__).parents[2]
SCRIPT = """
import tvseg
from tvseg.cli.main import main
main(["smooth", "cup.jpg", "-o", "smoothed.png"])
print(tvseg.__file__)
"""


def test_wheel_installs_two_packages_and_runs_beside_a_users_app_module(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for directory in "app", "model", "training":
        ignored = shutil.ignore_patterns("__pycache__", "deep.onnx")
        shutil.copytree(ROOT / directory, source / directory, ignore=ignored)
    for file in "pyproject.toml", "README.md":
        shutil.copy(ROOT / file, source)
    (source / "model" / "deep.onnx").touch()
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True
    )
    with ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    packages = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert packages == {"tvseg", "tvseg_train"}
    assert not list(site.glob("tvseg/model/deep.*"))
    assert (site / "tvseg/api/static/index.html").is_file()
    assert (site / "tvseg/py.typed").is_file()

    (tmp_path / "cup.jpg").write_bytes(make_jpeg())
    for name in "app.py", "training.py":
        (tmp_path / name).write_text("raise SystemExit('imported a module of the user')")
    environment = os.environ | {"PYTHONPATH": str(site)}
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, text=True
    )
    assert output.strip() == str(site / "tvseg/__init__.py")
    assert (tmp_path / "smoothed.png").is_file()
