"""`tvseg benchmark load`: load tests of servers that it starts on loopback."""

import random
import re
import subprocess
from argparse import ArgumentParser, Namespace
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from itertools import repeat, takewhile
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import numpy as np
import psutil
from PIL import Image

from tvseg.benchmarks.load_clients import (
    PreparedRequest,
    TimedResponse,
    build_upload,
    compute_percentile,
    repeat_for,
    send_all,
)
from tvseg.benchmarks.servers import COMMAND, PLAIN, TVSEG, Server, run_server
from tvseg.core.context import JobContext
from tvseg.core.kernel_cache import CACHE_VARIABLE
from tvseg.core.threads import CPU_COUNT, limit_threads
from tvseg.export.registry import FORMATS
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.memory_limit import MB
from tvseg.jobs.registry import OPERATIONS
from tvseg.segmentation.registry import METHODS
from tvseg.smoothing.registry import SMOOTHERS

Verdict = tuple[bool, str]
"""Whether a scenario met its target, and its report."""

GBS = "/segment?method=gbs&k=300"
BSDS_SIZE = (481, 321)
MIN_SPEED_UP = 8
OVERLOAD_CLIENT_COUNT = 64
MAX_HEALTH_MS = 250
MAX_MEMORY_GROWTH = 0.1
MEMORY_CAP_MB = 2000
BURST_SIZE = (8660, 5774)
MIN_DIRECTORY_EFFICIENCY = 0.8
MAX_COLD_START_FRACTION = 1 / 3
"""Of the time to compile all kernels."""
COMPILED_PATTERN = "Compiled all kernels|Compiling stopped"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, help="default: all")
    parser.add_argument("--image", type=Path, help="default: scikit-image's astronaut")
    parser.add_argument("--seconds", type=float, default=10, help="of each timed load (10)")
    parser.add_argument("--requests", type=int, default=10_000, help="of the memory test (10000)")
    parser.add_argument(
        "--pictures", dest="image_count", type=int, default=1000, help="in the directory (1000)"
    )


def run(args: Namespace) -> int:
    passed = []
    for name in args.only or SCENARIOS:
        is_met, report = SCENARIOS[name](args)
        print(f"{name}: {'ok' if is_met else 'MISSED'}\n  {report}", flush=True)
        passed.append(is_met)
    return 0 if all(passed) else 1


def measure_throughput(args: Namespace) -> Verdict:
    """Compare `gbs` with the CAE against the plain service without it, on all cores."""
    request, rates, lines = build_upload(GBS, _make_jpeg(args, BSDS_SIZE)), [], []
    # The plain service gets a process for each core, so that the GIL does not limit it.
    for name, command in ("tvseg", TVSEG), ("plain", (*PLAIN, "--workers", str(CPU_COUNT))):
        with run_server(command) as server:
            send_all(server, repeat_for(args.seconds / 5, [request]), 4 * CPU_COUNT)
            start = perf_counter()
            responses = send_all(server, repeat_for(args.seconds, [request]), 4 * CPU_COUNT)
            rates.append(_count_statuses(responses)[200] / (perf_counter() - start))
        lines.append(f"{name}: {rates[-1]:.1f} a second, {_format_responses(responses)}")
    ratio = rates[0] / rates[1]
    lines.append(
        f"{ratio:.1f} times the throughput, with {4 * CPU_COUNT} clients on {CPU_COUNT} cores"
    )
    return ratio >= MIN_SPEED_UP, "\n  ".join(lines)


def measure_overload(args: Namespace) -> Verdict:
    """Run more clients than the queue is_met. A rejected client retries immediately."""
    request = build_upload(GBS, _make_jpeg(args, BSDS_SIZE))
    with (
        run_server(env={"TVSEG_QUEUE_SIZE": str(OVERLOAD_CLIENT_COUNT // 2)}) as server,
        ThreadPoolExecutor() as pool,
    ):
        loading = pool.submit(
            send_all, server, repeat_for(args.seconds, [request]), OVERLOAD_CLIENT_COUNT, 0.05
        )
        health = send_all(server, repeat_for(args.seconds, [PreparedRequest("/health")]), 1, 0.02)
        responses = loading.result()
    health_p95 = compute_percentile(health, 95)
    is_met = set(_count_statuses(responses)) <= {200, 503} and set(_count_statuses(health)) == {200}
    report = f"{OVERLOAD_CLIENT_COUNT} clients: {_format_responses(responses)}; "
    report += f"/health p95 {health_p95:.1f} ms"
    return is_met and health_p95 < MAX_HEALTH_MS, report


def measure_memory_growth(args: Namespace) -> Verdict:
    """Compare resident memory in the second and the last tenth of a mixed load."""
    requests, rng, responses, resident = _build_mixed_requests(args), random.Random(0), [], []
    with run_server() as server:
        for _ in range(100):
            chosen = rng.choices(requests, k=max(1, args.requests // 100))
            responses += send_all(server, chosen, 2 * CPU_COUNT)
            resident.append(_measure_resident_mb(server))
    early, late = median(resident[10:20]), median(resident[90:])
    is_met = late <= (1 + MAX_MEMORY_GROWTH) * early and set(_count_statuses(responses)) <= {
        200,
        415,
        422,
    }
    return (
        is_met,
        f"{early:.0f} MB, then {late:.0f} MB ({late / early - 1:+.1%}); "
        f"{_format_statuses(responses)}",
    )


def measure_burst(args: Namespace) -> Verdict:
    """Send concurrent 50-megapixel uploads and small requests under a memory budget."""
    large, small = (
        _make_jpeg(args, BURST_SIZE),
        build_upload("/segment", _make_jpeg(args, BSDS_SIZE)),
    )
    paths = ["/segment", "/segment?format=overlay", GBS, f"{GBS}&max_side=2000", "/smooth"]
    requests, peak = 2 * [build_upload(path, large) for path in paths], 0.0
    with (
        run_server(env={"TVSEG_MEMORY_MB": str(MEMORY_CAP_MB)}) as server,
        ThreadPoolExecutor() as pool,
    ):
        loading = pool.submit(send_all, server, requests, len(requests))
        small_requests = takewhile(lambda _: not loading.done(), repeat(small))
        small_load = pool.submit(send_all, server, small_requests, 1, 0.1)
        while not loading.done() and server.process.poll() is None:
            peak = max(peak, _measure_resident_mb(server))
            sleep(0.05)
        responses, small_responses = loading.result(), small_load.result()
        is_alive = server.process.poll() is None
    statuses = set(_count_statuses(responses))
    is_met = is_alive and peak < MEMORY_CAP_MB and {200} <= statuses <= {200, 413, 503}
    return is_met and set(_count_statuses(small_responses)) == {200}, (
        f"large: {_format_statuses(responses)}; peak {peak:.0f} of {MEMORY_CAP_MB} MB; "
        f"concurrent small requests: {_format_responses(small_responses)}"
    )


def measure_directory_run(args: Namespace) -> Verdict:
    """Compare `tvseg segment DIR`, including start-up, against the warm in-memory pipeline."""
    rates = {method: _measure_directory_rates(args, method) for method in ("merge", "gbs")}
    lines = (
        f"{method}: {command_rate:.1f} images a second, "
        f"{command_rate / pipeline_rate:.0%} of {pipeline_rate:.1f} in one process"
        for method, (command_rate, pipeline_rate) in rates.items()
    )
    is_met = all(
        command_rate >= MIN_DIRECTORY_EFFICIENCY * pipeline_rate
        for command_rate, pipeline_rate in rates.values()
    )
    return is_met, "\n  ".join(lines)


def measure_start(args: Namespace) -> Verdict:
    """Time a start without compiled kernels and one with them, up to the first responses."""
    jpeg, lines, fractions = _make_jpeg(args, BSDS_SIZE), [], []
    with TemporaryDirectory() as cache_directory:
        for name in "cold", "warm":
            start, seconds = perf_counter(), {}
            with run_server(env={CACHE_VARIABLE: cache_directory}) as server:
                seconds["/health"] = perf_counter() - start
                for route in "/segment", GBS:
                    with server.client() as client:
                        client.post(route, content=jpeg).raise_for_status()
                    seconds[route] = perf_counter() - start
                while name == "cold" and not re.search(COMPILED_PATTERN, server.log.read_text()):
                    sleep(0.1)
                seconds["all kernels"] = perf_counter() - start
            fractions.append(seconds["/segment"] / seconds["all kernels"])
            lines.append(f"{name}: " + ", ".join(f"{k} {s:.1f} s" for k, s in seconds.items()))
    return fractions[0] <= MAX_COLD_START_FRACTION, "\n  ".join(lines)


SCENARIOS = {
    "throughput": measure_throughput,
    "crowd": measure_overload,
    "memory": measure_memory_growth,
    "burst": measure_burst,
    "folder": measure_directory_run,
    "start": measure_start,
}


def _measure_directory_rates(args: Namespace, method: str) -> tuple[float, float]:
    """Return the images per second of the command and of the pipeline alone."""
    image, segment = _make_jpeg(args, BSDS_SIZE), OPERATIONS["segment"]
    job = segment.parse_job({"method": method})

    def segment_in_process(_: int) -> None:
        with limit_threads(1):
            segment.run(InputFiles({"image": [image]}), job, JobContext())

    segment_in_process(0)
    start = perf_counter()
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        list(pool.map(segment_in_process, range(args.image_count)))
    pipeline_rate = args.image_count / (perf_counter() - start)
    with TemporaryDirectory() as source:
        for index in range(args.image_count):
            Path(source, f"{index}.jpg").write_bytes(image)
        start = perf_counter()
        command = [*COMMAND, "segment", source, "-o", f"{source}/out", "--method", method]
        subprocess.run(command, capture_output=True, check=True)
        return args.image_count / (perf_counter() - start), pipeline_rate


def _build_mixed_requests(args: Namespace) -> list[PreparedRequest]:
    paths = [
        f"/segment?method={name}" for name, entry in METHODS.items() if not entry.get_install_hint()
    ]
    paths += [f"/segment?format={name}" for name in FORMATS]
    paths += [f"/smooth?smoother={name}" for name in SMOOTHERS]
    paths += ["/edges", "/evaluate", "/segment?misspelt=1"]
    images = [_make_jpeg(args, (width, 2 * width // 3)) for width in range(40, 340, 23)]
    images += [images[-1][:2000], b"not a image"]
    return [build_upload(path, image) for path in paths for image in images]


def _make_jpeg(args: Namespace, size: tuple[int, int]) -> bytes:
    """Mirror-pad or crop the image to `size` (width, height), which preserves its detail."""
    from skimage.data import astronaut

    pixels = np.asarray(Image.open(args.image).convert("RGB")) if args.image else astronaut()
    pixels = pixels[: size[1], : size[0]]
    padding = (0, size[1] - pixels.shape[0]), (0, size[0] - pixels.shape[1]), (0, 0)
    file = BytesIO()
    Image.fromarray(np.pad(pixels, padding, "symmetric")).save(file, "JPEG", quality=90)
    return file.getvalue()


def _measure_resident_mb(server: Server) -> float:
    """Sum the server and its workers. On Linux, pages that they share count once."""
    parent, total = psutil.Process(server.process.pid), 0
    for process in parent, *parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            usage = process.memory_full_info()
            total += getattr(usage, "pss", usage.rss)
    return total / MB


def _count_statuses(responses: list[TimedResponse]) -> Counter[int]:
    return Counter(response.status for response in responses)


def _format_statuses(responses: list[TimedResponse]) -> str:
    return ", ".join(f"{n} x {status}" for status, n in sorted(_count_statuses(responses).items()))


def _format_responses(responses: list[TimedResponse]) -> str:
    served = [response for response in responses if response.status == 200] or responses
    times = (f"p{percent} {compute_percentile(served, percent):.0f} ms" for percent in (50, 99))
    return ", ".join([_format_statuses(responses), *times])
