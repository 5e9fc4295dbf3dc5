"""The options that `instances` and `membranes` share."""

from math import pi, sqrt
from typing import Self

from pydantic import Field

from tvseg.segmentation.cells.calibration import Calibration, Polarity
from tvseg.segmentation.method import MethodParams
from tvseg.segmentation.region_area import RegionArea


class CellParams(MethodParams):
    region_area: RegionArea | None = Field(
        None,
        description="The area of a typical object or cell: in pixels, or with a unit such as 80um2 "
        "if the file has a scale. By default it is estimated.",
    )
    polarity: Polarity = Field(
        "auto", description="Whether the objects, or the membranes, are bright or dark."
    )
    _calibration: Calibration | None = None

    @property
    def calibration(self) -> Calibration | None:
        """The result of `Method.calibrate`. It is no option: a request cannot set it."""
        return self._calibration

    def with_calibration(self, calibration: Calibration) -> Self:
        params = self.model_copy()
        params._calibration = calibration
        return params

    @property
    def diameter(self) -> float | None:
        """That of a disc of `region_area`, which the build has converted to pixels."""
        return 2 * sqrt(float(self.region_area) / pi) if self.region_area else None
