"""`tvseg benchmark clicks`: the clicks that a simulated user needs to select labelled objects."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from math import ceil, nan, sqrt
from pathlib import Path
from time import process_time
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from tvseg.benchmarks.sam import SamSelection, load_sam
from tvseg.core.arrays import Array, Mask
from tvseg.core.threads import limit_threads
from tvseg.errors import BadOption
from tvseg.evaluation.dataset import Example, find_examples
from tvseg.imaging.label_maps import read_label_map
from tvseg.imaging.normalisation import convert_to_uint8
from tvseg.imaging.options import ReadParams
from tvseg.imaging.sizes import check_same_size
from tvseg.imaging.uploads import Uploads, decode_uploads
from tvseg.jobs.select_job import SELECT_METHODS
from tvseg.jobs.selection_api import Selection
from tvseg.segmentation.postprocessing.boundary_refinement import convert_to_guide
from tvseg.selection.geometry import Box, Point
from tvseg.selection.simulation import compute_iou, iter_objects, simulate_clicks

MAX_CLICK_COUNT = 20
TARGET_IOUS = 0.85, 0.9
MAX_MEGAPIXELS = 50

type SelectionFactory = Callable[[Path | Array], Selection | SamSelection]


@dataclass(frozen=True)
class ObjectResult:
    image: str

    ious: list[float]
    """After each click, until the highest of TARGET_IOUS."""

    milliseconds: list[float]
    """The CPU time of each click. The first includes decoding and indexing the image."""

    box_iou: float

    def count_clicks(self, target: float) -> int:
        counts = (count for count, iou in enumerate(self.ious, 1) if iou >= target)
        return next(counts, MAX_CLICK_COUNT)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=Path, required=True, help="images/ and truths/, with a label per object"
    )
    parser.add_argument("--method", choices=list(SELECT_METHODS), default="merge")
    parser.add_argument("--limit", type=int, metavar="N", help="only the first N images")
    parser.add_argument(
        "--megapixels", type=float, metavar="M", help="resize each image and its truth to this"
    )
    parser.add_argument(
        "--sam", action="store_true", help="also run SAM 2.1-tiny, which needs the extra sam"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write each object's IoUs")


def run(args: Namespace) -> int:
    if args.megapixels is not None and not 0 < args.megapixels <= MAX_MEGAPIXELS:
        raise BadOption(f"--megapixels must be in (0, {MAX_MEGAPIXELS}], not {args.megapixels}.")
    examples = find_examples(args.data)[: args.limit]
    if args.json:
        args.json.touch()  # A wrong path should fail before the work.
    tools: dict[str, SelectionFactory] = {args.method: partial(Selection, method=args.method)}
    if args.sam:
        load_sam()
        tools["sam"] = SamSelection
    results: dict[str, list[ObjectResult]] = {name: [] for name in tools}
    with limit_threads(1):
        _warm_up(args.method)
        for example in tqdm(examples, unit="image"):
            image, labels = _load_example(example, args.megapixels)
            for (truth, is_scored), name in product(iter_objects(labels), tools):
                create_selection = partial(tools[name], image)
                results[name].append(run_user(example.name, create_selection, truth, is_scored))
    if not results[args.method]:
        raise BadOption(f"The truths in {args.data} have no object: every label is 0.")
    summaries = {name: summarise_results(each) for name, each in results.items()}
    print(" " * 24 + "".join(f"{name:>12}" for name in summaries))
    for key in summaries[args.method] | summaries.get("sam", {}):
        print(f"{key:24}" + "".join(f"{each.get(key, nan):12g}" for each in summaries.values()))
    if args.json:
        own, *others = (
            {"method": name, "summary": summaries[name], "objects": list(map(vars, objects))}
            for name, objects in results.items()
        )
        args.json.write_text(json.dumps(own | {"baselines": others}, indent=1) + "\n")
    return 0


def score_example(example: Example, method: str) -> list[ObjectResult]:
    """Return the result of `method` for each object of `example`, on one thread."""
    image, labels = _load_example(example, None)
    create_selection = partial(Selection, image, method=method)
    with limit_threads(1):
        return [run_user(example.name, create_selection, *masks) for masks in iter_objects(labels)]


def _load_example(example: Example, megapixels: float | None) -> tuple[Path | Array, Array]:
    """Return the image's file, or its resized RGB pixels, and the label map of its objects."""
    labels = read_label_map(example.truths[0].read_bytes()).labels
    image = decode_uploads(Uploads(example.image.read_bytes()), ReadParams())
    check_same_size("truth", labels.shape, image.shape)
    if not megapixels:
        return example.image, labels
    size = [ceil(side * sqrt(megapixels * 1e6 / labels.size)) for side in labels.shape[::-1]]
    pixels = convert_to_guide(convert_to_uint8(image))
    return (
        cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC),
        cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT),
    )


def run_user(
    name: str, create_selection: Callable[[], Any], truth: Mask, is_scored: Mask
) -> ObjectResult:
    """Select `truth` by clicks, from an empty cache, and then by its bounding box alone."""
    start = process_time()
    selection, ious = create_selection(), []
    setup_seconds, seconds = process_time() - start, []

    def select(points: tuple[Point, ...]) -> Mask:
        (x, y, is_foreground), start = points[-1], process_time()
        mask = selection.add_point(x, y, background=not is_foreground)
        seconds.append(process_time() - start)
        return mask

    for iou in islice(simulate_clicks(select, truth, is_scored), MAX_CLICK_COUNT):
        ious.append(round(iou, 6))
        if iou >= max(TARGET_IOUS):
            break
    seconds[0] += setup_seconds
    selection.clear()
    box_iou = compute_iou(selection.set_box(*Box.from_mask(truth)), truth, is_scored)
    return ObjectResult(name, ious, [round(1000 * each, 2) for each in seconds], box_iou)


def summarise_results(results: list[ObjectResult]) -> dict[str, float]:
    values: dict[str, Any] = {
        f"clicks_to_{100 * target:.0f}": np.mean([each.count_clicks(target) for each in results])
        for target in TARGET_IOUS
    }
    values |= {
        "failures": sum(each.ious[-1] < max(TARGET_IOUS) for each in results),
        "first_click_iou": np.mean([each.ious[0] for each in results]),
        "box_iou": np.mean([each.box_iou for each in results]),
        "first_click_median_ms": np.median([each.milliseconds[0] for each in results]),
    }
    if later := [value for each in results for value in each.milliseconds[1:]]:
        values |= {"later_click_median_ms": np.median(later), "later_click_mean_ms": np.mean(later)}
    return {"objects": len(results)} | {
        name: round(float(each), 3) for name, each in values.items()
    }


def _warm_up(method: str) -> None:
    """Load the kernels and the models, as a server does before its first request."""
    selection = Selection(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), method)
    selection.add_point(9, 9)
    selection.add_point(10, 9, background=True)
    selection.set_box(5, 5, 40, 40)
