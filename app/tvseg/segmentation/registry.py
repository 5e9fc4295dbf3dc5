"""The registry of segmentation methods."""

from collections.abc import Callable, Mapping
from typing import Any

from tvseg.core.arrays import Ints
from tvseg.core.image_stack import PlanarVolume
from tvseg.core.lazy_mapping import import_lazily
from tvseg.segmentation.method import Method

DEFAULT_METHOD = "merge"

METHODS: Mapping[str, Method] = import_lazily(
    "tvseg.segmentation",
    {
        "merge": "merge.MERGE",
        "deep": "deep.DEEP",
        "instances": "instances.INSTANCES",
        "membranes": "membranes.MEMBRANES",
        "gbs": "gbs.GBS",
        "meanshift": "meanshift.MEANSHIFT",
        "quickshift": "quickshift.QUICKSHIFT",
        "slic": "slic.SLIC",
        "watershed": "watershed.WATERSHED",
        "kmeans": "kmeans.KMEANS",
        "ncut": "ncut.NCUT",
        "flat": "flat.FLAT",
    },
)

VOLUME_METHODS: Mapping[str, Callable[[PlanarVolume, Any], Ints]] = import_lazily(
    "tvseg.segmentation",
    {
        "instances": "volume_instances.segment_volume_instances",
        "watershed": "volume_watershed.watershed_volume",
    },
)
"""The methods that work under stack=volume. Each applies `min_size`, and numbers from 1."""
