"""Cutting a hierarchy as the options request, and checking the result against them."""

import numpy as np

from tvseg.core.arrays import Labels
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.labels import compute_areas
from tvseg.segmentation.method import MethodParams


def cut_hierarchy(hierarchy: Hierarchy, params: MethodParams) -> Labels:
    """Return the cut at `regions`, `level` or `region_area`; the leaves if there is none."""
    level = getattr(params, "level", None)
    if hierarchy.requested_level is not None and "level" not in params.model_fields_set:
        level = hierarchy.requested_level
    return hierarchy.cut(level=level, regions=params.regions)


def describe_unmet_options(labels: Labels, count: int, params: MethodParams) -> tuple[str, ...]:
    """Return a warning for each explicit option that `labels`, with `count` regions, violates."""
    warnings = list(describe_unmet_count(count, params))
    if "min_size" in params.model_fields_set and params.min_size > 1:
        small_count = np.count_nonzero(compute_areas(labels)[1:] < params.min_size)
        if small_count:
            warnings.append(
                f"min_size={params.min_size} is not met by {small_count} of {count} regions. "
                "They have no adjacent region to merge with."
            )
    return tuple(warnings)


def describe_unmet_count(count: int, params: MethodParams) -> tuple[str, ...]:
    """Return a warning if `regions` was given and is not `count`."""
    if not params.regions or count == params.regions:
        return ()
    reason = (
        "The valid pixels have that many connected components, and no region spans two."
        if count > params.regions
        else "The image cannot be divided further with these options."
    )
    return (f"regions={params.regions} is not met: the count is {count}. {reason}",)
