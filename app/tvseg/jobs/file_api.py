"""From a file to a file, in Python. A large raster is streamed, and resumes if it was killed."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

from tvseg.core.files import write_content
from tvseg.core.threads import CPU_COUNT
from tvseg.core.tile_runner import TileRunner
from tvseg.errors import BadFile, BadOption
from tvseg.jobs.array_api import Option, collect_options
from tvseg.jobs.checkpoint import open_work_directory
from tvseg.jobs.inputs import read_input_files
from tvseg.jobs.output_format import infer_format
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.spec import JobSpec, run_job

FilePath = str | PathLike[str]


def segment_file(
    image: FilePath,
    output: FilePath,
    *,
    mask: FilePath | None = None,
    extra_bands: Sequence[FilePath] = (),
    **options: Option,
) -> int:
    """Write the regions of `image` to `output`, which is replaced. Return their number.

    `options` are those of /segment. Without `format`, the suffix of `output` selects it.
    """
    return _convert_file("segment", image, Path(output), mask, extra_bands, options) or 0


def smooth_file(
    image: FilePath,
    output: FilePath,
    *,
    mask: FilePath | None = None,
    extra_bands: Sequence[FilePath] = (),
    **options: Option,
) -> None:
    """Write the smoothed `image` to `output`, which is replaced. `options` are those of /smooth."""
    _convert_file("smooth", image, Path(output), mask, extra_bands, options)


def _convert_file(
    operation: str,
    image: FilePath,
    output: Path,
    mask: FilePath | None,
    extra_bands: Sequence[FilePath],
    options: dict[str, Option],
) -> int | None:
    format_name = options.pop("format", None) or infer_format(str(output), OPERATIONS[operation])
    all_options = {**collect_options(**options), **({"format": format_name} if format_name else {})}
    uploads = {"image": [image], "mask": [mask] if mask else [], "extra_bands": extra_bands}
    paths = {name: list(map(Path, files)) for name, files in uploads.items() if files}
    try:
        spec = JobSpec(operation, all_options, read_input_files(paths, Path(image).name))
    except OSError as error:
        raise BadFile(f"Cannot read {error.filename!r}: {error.strerror}.") from error
    if output.exists() and any(output.samefile(path) for each in paths.values() for path in each):
        raise BadOption(f"output={str(output)!r} is an input. Choose another file.")
    with (
        open_work_directory(output) if spec.count_streamed_pixels() else nullcontext() as directory
    ):
        runner = TileRunner(CPU_COUNT, directory=directory)
        result = run_job(spec, CPU_COUNT, tile_runner=runner).output
        write_content(output, result.path or result.content)
    for message in result.warnings:
        warnings.warn(message, stacklevel=3)
    return result.regions
