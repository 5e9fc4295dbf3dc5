"""A whole process, JPEG in and PNG out: `tvseg segment` at its defaults, against a plain script."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Prepare, Sample
from tvseg.benchmarks.cases.request import JPEG_QUALITY
from tvseg.benchmarks.servers import COMMAND

SCRIPT = Path(__file__).parents[1] / "plain_script.py"


def _prepare_command(*command: str) -> Prepare:
    """`command` reads photo.jpg in its working directory."""

    def prepare(sample: Sample) -> Callable[[], object]:
        directory = sample.setup.cleanup.enter_context(TemporaryDirectory())
        Image.fromarray(sample.rgb).save(Path(directory, "photo.jpg"), quality=JPEG_QUALITY)
        return partial(subprocess.run, command, cwd=directory, check=True, capture_output=True)

    return prepare


COMMAND_LINE = BenchmarkCase(
    _prepare_command(*COMMAND, "segment", "photo.jpg", "-o", "labels.png", "--overwrite"),
    (
        Baseline(
            "scikit-image script",
            _prepare_command(sys.executable, "-P", str(SCRIPT), "photo.jpg", "labels.png"),
            slow=True,
            comparable=False,
        ),
    ),
    in_process=False,
)
