import subprocess
import sys

from tests.serving import make_jpeg

SLOW_MODULES = {"numba", "scipy", "rasterio", "numpy.ma", "tvseg.jobs.evaluate_job"}
SLOW_MODULES |= {"PIL", "tvseg.segmentation.ncut", "tvseg.jobs.tiled_pipeline"}
SCRIPT = "import sys; from tvseg.cli.main import main; main(); print(*sys.modules)"


def test_default_command_with_compiled_kernels_imports_no_slow_module(tmp_path):
    (tmp_path / "photo.jpg").write_bytes(make_jpeg(481, 321))
    command = [sys.executable, "-c", SCRIPT, "segment", "photo.jpg", "--min-size", "9"]
    subprocess.run(command, cwd=tmp_path, check=True)
    modules = set(subprocess.check_output(command, cwd=tmp_path, text=True).split())
    assert "tvseg.segmentation.merge" in modules
    assert not modules & SLOW_MODULES
