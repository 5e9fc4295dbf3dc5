"""The pipeline on NumPy arrays and files, which users import as `tvseg`."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from tvseg.core.arrays import Array, Labels
from tvseg.core.context import JobContext
from tvseg.core.hierarchy import Hierarchy
from tvseg.errors import BadFile, BadOption
from tvseg.imaging.raster import Source
from tvseg.imaging.readers.sidecars import read_sidecars
from tvseg.imaging.uploads import Uploads, decode_uploads
from tvseg.jobs.array_layout import restore_page, restore_stack
from tvseg.jobs.evaluate_job import evaluate_labels, parse_evaluate_job
from tvseg.jobs.inputs import read_content
from tvseg.jobs.measure_job import measure_labels, parse_measure_job
from tvseg.jobs.options import (
    Options,
    OptionsParser,
    parse_segment_job,
    parse_smooth_job,
)
from tvseg.jobs.pipeline import build_hierarchy, segment_image, smooth_image
from tvseg.jobs.stack_pipeline import segment_stack, smooth_stack
from tvseg.segmentation.cuts import describe_unmet_options
from tvseg.segmentation.merge import MergeParams
from tvseg.segmentation.registry import DEFAULT_METHOD

Input = Array | str | PathLike[str]
"""An array, or the path of a file in any format that the HTTP API reads."""

Option = str | float | Sequence[int | str] | None
"""The value of an option of the HTTP API. None stands for its default."""


def smooth(
    image: Input,
    smoother: str | None = None,
    *,
    strength: float | None = None,
    mask: Input | None = None,
    depth: Input | None = None,
    extra_bands: Sequence[Input] = (),
    **options: Option,
) -> Array:
    """Return the smoothed image, in the axis order, dtype and units of `image`.

    `image` is a path, or an array of (height, width) or (height, width, bands); three bands are
    RGB. Pixels where `mask` is 0 keep their values. `options` are those of /smooth, such as
    `coupling` for `tv`, or `stack` for all pages. The default `smoother` is `cae`.
    """
    job = parse_smooth_job(collect_options(**options, smoother=smoother, strength=strength))
    uploads = read_uploads(image, mask, depth, extra_bands=extra_bands)
    if not job.stack:
        smoothed = smooth_image(decode_uploads(uploads, job.read), job, JobContext())
        return restore_page(image, smoothed, job.read.axes)
    stack = smooth_stack(uploads, job, JobContext())
    _issue_warnings(stack.warnings)
    return restore_stack(image, stack, job.read.axes)


def segment(
    image: Input,
    method: str = DEFAULT_METHOD,
    *,
    regions: int | None = None,
    min_size: int | None = None,
    smoother: str | None = None,
    mask: Input | None = None,
    depth: Input | None = None,
    markers: Input | None = None,
    extra_bands: Sequence[Input] = (),
    **options: Option,
) -> Labels:
    """Return (height, width) int32 labels, consecutive from 1, and 0 where masked.

    `image` is a path, or an array of (height, width) or (height, width, bands); three bands are
    RGB. `regions` merges down to exactly that many. `options` are those of /segment, such as `k`
    for `gbs`. Warns if a mask keeps `regions` or `min_size` from being met. With `stack`, the
    axes of the pages come before the height.
    """
    options |= {"method": method, "regions": regions, "min_size": min_size, "smoother": smoother}
    job = parse_segment_job(collect_options(**options))
    uploads = read_uploads(image, mask, depth, markers, extra_bands)
    if job.stack:
        segmentation = segment_stack(uploads, job, JobContext())
        stack = segmentation.stack
        _issue_warnings(stack.warnings)
        return segmentation.labels.reshape(*stack.page_axes.values(), *stack.first.shape)
    result = segment_image(decode_uploads(uploads, job.read), job, JobContext())
    _issue_warnings(describe_unmet_options(result.labels, result.count, job.method.params))
    return result.labels


@dataclass(frozen=True, eq=False, repr=False)
class Tree:
    """The hierarchy of the regions of an image. Its cuts are nested."""

    _hierarchy: Hierarchy

    @property
    def leaf_count(self) -> int:
        """The number of regions in the finest cut."""
        return self._hierarchy.leaf_count

    def cut(self, *, regions: int | None = None, level: float | None = None) -> Labels:
        """Return exactly `regions` regions, up to `leaf_count`, or those at a `level` in 0..1."""
        if (regions is None) == (level is None):
            raise BadOption("Give either regions or level.")
        parser = OptionsParser(collect_options(regions=regions, level=level))
        params = parser.parse_params(MergeParams)
        labels = self._hierarchy.cut(level=params.level, regions=params.regions)
        return labels.copy() if labels is self._hierarchy.leaves else labels

    def __repr__(self) -> str:
        return f"<Tree of {self.leaf_count} leaves>"


def tree(
    image: Input,
    method: str = DEFAULT_METHOD,
    *,
    regions: int | None = None,
    min_size: int | None = None,
    smoother: str | None = None,
    mask: Input | None = None,
    depth: Input | None = None,
    markers: Input | None = None,
    extra_bands: Sequence[Input] = (),
    **options: Option,
) -> Tree:
    """Return the hierarchy that `segment` cuts under the same arguments, to cut many times.

    Give the largest `regions` that you will cut: `merge` uses a higher resolution for more.
    """
    options |= {"method": method, "regions": regions, "min_size": min_size, "smoother": smoother}
    if options.get("level") is not None:
        raise BadOption("A tree holds every level. Give level to its cut().")
    job = parse_segment_job({**collect_options(**options), "format": "tree"})
    decoded = decode_uploads(read_uploads(image, mask, depth, markers, extra_bands), job.read)
    return Tree(build_hierarchy(decoded, job, JobContext()))


def score(
    labels: Input,
    truth: Input | Sequence[Input],
    *,
    mask: Input | None = None,
    ignore_label: int | None = None,
    boundaries: bool = True,
    **options: Option,
) -> dict[str, float]:
    """Return the `scores` of /evaluate, such as `covering`, against one ground truth or a list.

    Label 0 is a region, except in the instance scores. Pixels are excluded where `mask` is 0,
    where a label map is masked, transparent or nodata, and where a truth has `ignore_label`.
    `options` are `components`, `page` and `axes`. Warns of a truth that looks blurred or binary.
    """
    job = parse_evaluate_job(
        collect_options(**options, ignore_label=ignore_label, boundaries=boundaries)
    )
    truths = [truth] if isinstance(truth, str) or not isinstance(truth, Sequence) else truth
    if not truths:
        raise BadOption("The list of truths is empty. Give at least one.")
    body = evaluate_labels(
        _read_input("labels", labels),
        [_read_input("truth", each) for each in truths],
        None if mask is None else _read_input("mask", mask),
        job,
        JobContext(),
    )
    _issue_warnings(body.get("warnings", ()))
    return body["scores"]


def measure(
    image: Input,
    labels: Input,
    *,
    mask: Input | None = None,
    extra_bands: Sequence[Input] = (),
    **options: Option,
) -> dict[str, Array]:
    """Return the table of /measure as columns, with one row for each non-zero label.

    `pandas.DataFrame` accepts the result. Give a path as `image` for its channel names and pixel
    spacing. `options` are those of /measure, such as `bands`.
    """
    job = parse_measure_job(collect_options(**options))
    uploads = read_uploads(image, mask, extra_bands=extra_bands)
    result = measure_labels(uploads, _read_input("labels", labels), job, JobContext())
    _issue_warnings(result.warnings)
    return result.table


def collect_options(**options: Option) -> Options:
    """Return the options that are not None, in the form that the HTTP API takes."""
    if "format" in options:
        raise BadOption("The result is an array, so there is no format to choose.")
    if (bands := options.get("bands")) is not None:
        options["bands"] = ",".join(map(str, np.ravel(bands)))
    return {name: value for name, value in options.items() if value is not None}


def read_uploads(
    image: Input,
    mask: Input | None,
    depth: Input | None = None,
    markers: Input | None = None,
    extra_bands: Sequence[Input] = (),
) -> Uploads:
    if isinstance(extra_bands, str | PathLike | np.ndarray):
        raise BadOption("Give extra_bands as a list of paths or arrays.")
    names = [
        f"file{number}" if isinstance(each, np.ndarray) else os.path.basename(str(each))
        for number, each in enumerate([image, *extra_bands], 1)
    ]
    bands = [_read_input("extra_bands", each) for each in extra_bands]
    return Uploads(
        _read_input("image", image),
        None if mask is None else _read_input("mask", mask),
        None if depth is None else _read_input("depth", depth),
        None if markers is None else _read_input("markers", markers),
        sidecars={} if isinstance(image, np.ndarray) else read_sidecars(Path(image)),
        name=names[0] if bands else "image",
        extra_bands=list(zip(names[1:], bands, strict=True)),
    )


def _issue_warnings(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)


def _read_input(name: str, value: Input) -> Source:
    """Other types are not converted: a Pillow image, for one, may become palette indices."""
    if isinstance(value, np.ndarray):
        return value
    if not isinstance(value, str | PathLike):
        raise BadFile(f"Give {name} as a NumPy array or a path, not as a {type(value).__name__}.")
    try:
        return read_content(name, Path(value))
    except OSError as error:
        raise BadFile(f"Cannot read {name}={str(value)!r}: {error.strerror}.") from error
