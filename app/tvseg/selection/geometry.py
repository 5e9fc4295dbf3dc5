"""Points and boxes, in pixels of the oriented image."""

from typing import NamedTuple

import cv2
import numpy as np

from tvseg.core.arrays import Mask, Shape


class Point(NamedTuple):
    x: int
    y: int
    is_foreground: bool = True

    def __str__(self) -> str:
        return f"{self.x},{self.y}" + ("" if self.is_foreground else ",background")


class Box(NamedTuple):
    """The maxima are exclusive."""

    x_min: int
    y_min: int
    x_max: int
    y_max: int

    @staticmethod
    def from_shape(shape: Shape) -> Box:
        return Box(0, 0, shape[1], shape[0])

    @staticmethod
    def from_point(point: Point) -> Box:
        return Box(point.x, point.y, point.x + 1, point.y + 1)

    @staticmethod
    def from_mask(mask: Mask) -> Box:
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        return Box(x, y, x + width, y + height)

    @property
    def shape(self) -> Shape:
        return max(0, self.y_max - self.y_min), max(0, self.x_max - self.x_min)

    @property
    def area(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y_min, self.y_max), slice(self.x_min, self.x_max)

    def intersect(self, other: Box) -> Box:
        return Box(
            *map(max, self[:2], other[:2], strict=True), *map(min, self[2:], other[2:], strict=True)
        )

    def unite(self, other: Box) -> Box:
        return Box(
            *map(min, self[:2], other[:2], strict=True), *map(max, self[2:], other[2:], strict=True)
        )

    def pad(self, margin: int) -> Box:
        return Box(
            self.x_min - margin, self.y_min - margin, self.x_max + margin, self.y_max + margin
        )

    def contains(self, other: Box) -> bool:
        return self.unite(other) == self

    def __str__(self) -> str:
        return ",".join(map(str, self))
