"""Importing and calling the library leaves the host's global settings unchanged."""

import subprocess
import sys

import numpy as np
import tifffile

from tests.serving import make_jpeg

SCRIPT = """
import gc, logging, os, signal
import cv2, numpy as np, tifffile
from PIL import Image, ImageFile
from threadpoolctl import threadpool_info

def read_settings():
    logger = logging.getLogger("tifffile")
    return {
        "environment": dict(os.environ),
        "opencv_threads": cv2.getNumThreads(),
        "blas_threads": threadpool_info()[0]["num_threads"],
        "pillow": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES),
        "logging": (logger.level, logger.disabled, [*logger.filters], [*logging.root.handlers]),
        "gc": (gc.isenabled(), gc.get_freeze_count()),
        "sigint": signal.getsignal(signal.SIGINT),
        "numpy_errors": np.geterr(),
        "keeps_subnormals": bool(np.float32(1e-30) * np.float32(1e-10)),
    }

cv2.setNumThreads(3)
before = read_settings()
import tvseg
tvseg.segment("photo.jpg", "gbs", smoother="cae")
tvseg.smooth("scan.tif", "tv")
print([name for name, value in read_settings().items() if value != before[name]])
"""


def test_library_changes_no_global_setting(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    (tmp_path / "photo.jpg").write_bytes(make_jpeg())
    tifffile.imwrite(tmp_path / "scan.tif", np.arange(600, dtype=np.uint16).reshape(20, 30))
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path).strip() == b"[]"
