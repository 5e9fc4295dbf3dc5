"""A whole HTTP request, JPEG in and PNG out: `gbs` with the CAE, against a plain service."""

from collections.abc import Callable, Sequence
from functools import cache
from io import BytesIO
from typing import Any

import httpx
from PIL import Image

from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Metrics, Prepare, Sample, Setup
from tvseg.benchmarks.cases.gbs import MIN_SIZE, SIGMA, K
from tvseg.benchmarks.servers import PLAIN, TVSEG, run_server

JPEG_QUALITY = 90


@cache
def _get_client(command: Sequence[str], setup: Setup) -> httpx.Client:
    """Return the client of a server that is started once per run."""
    server = setup.cleanup.enter_context(run_server(command))
    return setup.cleanup.enter_context(server.client())


def _prepare_request(command: Sequence[str], **options: Any) -> Prepare:
    def prepare(sample: Sample) -> Callable[[], httpx.Response]:
        client, jpeg = _get_client(command, sample.setup), BytesIO()
        Image.fromarray(sample.rgb).save(jpeg, "JPEG", quality=JPEG_QUALITY)
        query = {"k": K, "sigma": SIGMA, "min_size": MIN_SIZE} | options
        files = {"image": ("photo.jpg", jpeg.getvalue())}
        return lambda: client.post("/segment", params=query, files=files).raise_for_status()

    return prepare


def _count_regions(_: Sample, response: httpx.Response) -> Metrics:
    return {"regions": float(response.headers["X-Region-Count"])}


REQUEST = BenchmarkCase(
    _prepare_request(TVSEG, method="gbs", smoother="cae"),
    (Baseline("FastAPI + scikit-image", _prepare_request(PLAIN), slow=True),),
    _count_regions,
    in_process=False,
)
