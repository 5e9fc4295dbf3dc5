"""Orfeo Toolbox's LargeScaleMeanShift and GRASS's i.segment, from a raster file to a label file."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class GisBaseline:
    name: str

    executable: str
    debian_package: str

    build_command: Callable[[Path, Path, float, int], list[str]]
    """Takes the image, the label file, the threshold and the minimum region size."""

    threshold_range: tuple[float, float]
    """A higher threshold gives fewer regions."""


def _build_otb_command(image: Path, output: Path, threshold: float, min_size: int) -> list[str]:
    options = ["-ranger", str(threshold), "-minsize", str(min_size), "-mode", "raster"]
    return [
        "otbcli_LargeScaleMeanShift",
        "-in",
        str(image),
        *options,
        "-mode.raster.out",
        str(output),
    ]


def _build_grass_command(image: Path, output: Path, threshold: float, min_size: int) -> list[str]:
    """The import and the export are part of the job. All rows fit in `memory`."""
    steps = [
        f"r.in.gdal input={shlex.quote(str(image))} output=image",
        "i.group group=bands input=$(g.list raster pattern='image*' separator=comma)",
        f"i.segment group=bands output=labels threshold={threshold} minsize={min_size} memory=2000",
        f"r.out.gdal -c --overwrite input=labels type=UInt32 output={shlex.quote(str(output))}",
    ]
    return ["grass", "--tmp-location", str(image), "--exec", "sh", "-c", " && ".join(steps)]


GIS_BASELINES = (
    GisBaseline(
        "OTB LargeScaleMeanShift",
        "otbcli_LargeScaleMeanShift",
        "otb-bin",
        _build_otb_command,
        (5, 2000),
    ),
    GisBaseline("GRASS i.segment", "grass", "grass-core", _build_grass_command, (0.005, 0.9)),
)
