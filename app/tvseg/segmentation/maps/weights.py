"""The fitted weights of the cost, and the region area at which each cost is reached."""

import numpy as np
from pydantic import BaseModel

from tvseg.core.arrays import Array, Floats
from tvseg.core.model_files import Model
from tvseg.core.models import load_model
from tvseg.segmentation.maps.cost import TERMS

MODEL = "map_weights"

REFERENCE_AREA, MIN_AREA, MAX_AREA = 400, 100, 1600
"""At this `region_area`, a region under MIN_AREA merges at any cost, and two over MAX_AREA at none.
That bounds the mean area on content unlike any that the weights were fitted to."""

MIN_AREA_EXPONENT, MAX_AREA_EXPONENT = 0.7, 1.35
"""The bounds grow as these powers of `region_area`: land cover varies more in size than fields."""


class MapWeights(BaseModel):
    """The file that `tvseg-train maps` writes."""

    terms: dict[str, float]

    costs: list[float]
    areas: list[float]
    """The mean region area, in pixels, after all merges up to each of `costs`."""

    @property
    def term_weights(self) -> Floats:
        return np.array([self.terms[name] for name in TERMS], np.float32)

    def compute_merge_areas(self, costs: Array, smaller_areas: Array) -> Array:
        """Return the `region_area` from which each merge is applied."""
        areas = np.exp(np.interp(costs, self.costs, np.log(self.areas)))
        return limit_merge_areas(areas, smaller_areas)


def limit_merge_areas(areas: Array | float, smaller_areas: Array) -> Array:
    """Clip `areas` to the range that the area of each merge's smaller region allows."""
    low = (smaller_areas / MAX_AREA) ** (1 / MAX_AREA_EXPONENT)
    high = (smaller_areas / MIN_AREA) ** (1 / MIN_AREA_EXPONENT)
    return np.asarray(np.clip(areas, REFERENCE_AREA * low, REFERENCE_AREA * high))


def load_map_weights() -> MapWeights:
    return load_model(MODEL).parse(_parse_weights)


def _parse_weights(model: Model) -> MapWeights:
    return MapWeights.model_validate_json(model.content)
