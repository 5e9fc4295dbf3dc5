"""Random arrangements of deformed ellipses: apart, touching or filling the image."""

from dataclasses import dataclass
from math import cos, hypot, sin, sqrt

import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array, Labels, Mask
from tvseg.core.jit import kernel
from tvseg_train.cells.textures import GRID, SIZE, generate_noise

MAX_CANDIDATES = 2500
FAR = 1e3


@dataclass(frozen=True)
class Layout:
    """Each map is (SIZE, SIZE), and describes the ellipse nearest to the pixel."""

    nearest: Labels
    """Its number, from 1. 0 where no ellipse is near."""

    depth: Array
    """The distance to its outline, in pixels: positive inside."""

    seam: Array
    """The distance to the line on which another ellipse is as near."""

    radius: Array
    """The distance from its centre, which is 1 on the outline."""

    @property
    def labels(self) -> Labels:
        return self.nearest * (self.depth > 0)

    def compute_log_sizes(self) -> Array:
        """Return a map of the log diameter of each ellipse, relative to the mean of the map."""
        areas = np.bincount(self.labels.ravel(), minlength=self.nearest.max() + 1)
        log_sizes = self.paint(np.log(areas.clip(1)) / 2)
        is_inside = self.depth > 0
        return log_sizes - (log_sizes[is_inside].mean() if is_inside.any() else 0)

    def paint(self, values: Array) -> Array:
        """Return a map of `values`, which has one entry for each number in `nearest`."""
        return values.astype(np.float32)[self.nearest]

    def sample_normal(self, rng: Generator, deviation: float = 1) -> Array:
        """Return a map with one normally distributed value for each ellipse."""
        return self.paint(rng.normal(0, deviation, self.nearest.max() + 1))

    def sample_uniform(self, rng: Generator) -> Array:
        """Return a map with one value from 0 to 1 for each ellipse."""
        return self.paint(rng.random(self.nearest.max() + 1))


def generate_layout(
    rng: Generator,
    diameter: float,
    coverage: float,
    spread: float = 0.2,
    elongation: float = 0.4,
    spacing: float = 0.9,
    roughness: float = 0.04,
    clustering: float = 0,
    reach: float = 2,
    allowed: Mask | None = None,
    outliers: tuple[float, float] = (0, 1),
    fusion: float = 0,
) -> Layout:
    """Scatter ellipses of about `diameter` pixels, largest first, and reject those that collide.

    `coverage` is the total area of the candidates, relative to the image. `spread` and
    `elongation` are the deviations of the log diameter and the log aspect ratio. `spacing` is the
    minimum distance between centres, where 1 is contact. `roughness` deforms the outlines, in
    diameters. A fraction `clustering` of the candidates touches an earlier ellipse. The maps
    extend `reach` pixels beyond an outline. Centres lie where `allowed` is true. `outliers` is a
    fraction of the candidates and a factor on their size. A fraction `fusion` of the ellipses
    takes the number of a neighbour, with which it forms one concave shape.
    """
    extent = SIZE + diameter
    count = min(rng.poisson(coverage * extent**2 / (np.pi / 4 * diameter**2)), MAX_CANDIDATES)
    radii = diameter / 2 * np.exp(spread * rng.normal(size=count).clip(-2, 2.5))
    radii[rng.random(count) < outliers[0]] *= outliers[1]
    radii = np.sort(radii.clip(max=max(diameter, SIZE / 2)))[::-1]
    stretch = np.exp(np.abs(rng.normal(elongation / 2, elongation * 0.7, count)).clip(0, 1.7) / 2)
    centres = rng.uniform(0, extent, (count, 2)) - diameter / 2
    angles = rng.uniform(0, np.pi) + rng.normal(0, rng.choice([0.25, 3, 3]), count)
    ellipses = np.column_stack([centres, radii * stretch, radii / stretch, angles])
    if allowed is not None:
        ellipses = ellipses[allowed[*centres.astype(int).clip(0, SIZE - 1).T[::-1]]]
    anchors = rng.random((len(ellipses), 3))
    anchors[rng.random(len(ellipses)) >= clustering, 0] = -1
    ellipses = ellipses[: _reject_collisions(ellipses, anchors, spacing)]
    return _draw_ellipses(rng, ellipses, diameter, roughness, reach, fusion)


def generate_palisade(rng: Generator, diameter: float) -> Layout:
    """Return curved rows of long ellipses that lie side by side, as nuclei do in an epithelium."""
    stretch, direction = sqrt(rng.uniform(1.3, 4)), rng.uniform(0, 2 * np.pi)
    major, minor = diameter / 2 * stretch, diameter / 2 / stretch
    pitch, radius = 2 * minor * rng.uniform(0.8, 1.15), SIZE * rng.uniform(1, 5)
    centre = SIZE / 2 - radius * np.array([cos(direction), sin(direction)])
    rows = []
    for offset in np.arange(-rng.uniform(0.2, 0.5) * SIZE, SIZE / 2, major * rng.uniform(2, 7)):
        positions = np.arange(-0.8 * SIZE, 0.8 * SIZE, pitch) + rng.uniform(0, pitch)
        along, across, length, width, tilt = rng.normal(0, 0.1, (5, len(positions)))
        angles = direction + (positions + along * pitch) / (radius + offset)
        points = (
            centre + ((radius + offset + 2 * major * across) * [np.cos(angles), np.sin(angles)]).T
        )
        rows.append(
            np.column_stack([points, major * (1 + length), minor * (1 + width), angles + tilt])
        )
    return _draw_ellipses(rng, np.vstack(rows), diameter, rng.uniform(0, 0.04), 0.4 * diameter)


def _draw_ellipses(
    rng: Generator,
    ellipses: Array,
    diameter: float,
    roughness: float,
    reach: float,
    fusion: float = 0,
) -> Layout:
    numbers = np.arange(1, len(ellipses) + 1, dtype=np.int32)
    for index in np.flatnonzero(rng.random(len(ellipses))[1:] < fusion) + 1:
        gaps = np.hypot(*(ellipses[:index, :2] - ellipses[index, :2]).T) - ellipses[:index, 3]
        numbers[index] = numbers[gaps.argmin()]
    bends_and_tapers = rng.normal(0, (5 * roughness, 2.5 * roughness), (len(ellipses), 2))
    ellipses = np.column_stack([ellipses, bends_and_tapers.clip(-0.6, 0.6)])
    coordinates = GRID.copy()
    for axis in coordinates:
        warp = generate_noise(rng, 0.7 * diameter) + 0.3 * generate_noise(rng, 0.25 * diameter)
        axis += roughness * diameter * warp
    nearest = np.zeros((SIZE, SIZE), np.int32)
    depth, second, radius = np.full((3, SIZE, SIZE), -FAR, np.float32)
    reach += 2 * roughness * diameter
    _rasterise(ellipses, numbers, coordinates, reach, nearest, depth, second, radius)
    return Layout(nearest, depth, np.where(nearest > 0, (depth - second) / 2, 0), np.abs(radius))


@kernel
def _compute_support(ellipse: Array, x: float, y: float) -> float:
    """Return the extent of `ellipse` from its centre along the unit vector (`x`, `y`)."""
    cosine, sine = cos(ellipse[4]), sin(ellipse[4])
    return hypot(ellipse[2] * (x * cosine + y * sine), ellipse[3] * (y * cosine - x * sine))


@kernel
def _compute_contact_distance(first: Array, second: Array, x: float, y: float) -> float:
    """Approximate the distance along the unit vector (`x`, `y`) at which two ellipses touch."""
    distance = 0.0
    for ellipse in (first, second):
        radial = ellipse[2] * ellipse[3] / _compute_support(ellipse, -y, x)
        distance += 0.7 * radial + 0.3 * _compute_support(ellipse, x, y)
    return distance


@kernel
def _reject_collisions(ellipses: Array, anchors: Array, spacing: float) -> int:
    """Move the accepted rows of `ellipses` to the front, and return their count.

    A row is x, y, both semi-axes and the angle. A row of `anchors` chooses the neighbour (negative
    for none), the direction and the gap, each from 0 to 1.
    """
    count = 0
    for index in range(len(ellipses)):
        candidate = ellipses[index]
        if count and anchors[index, 0] >= 0:
            neighbour = ellipses[int(anchors[index, 0] * count)]
            x, y = cos(2 * np.pi * anchors[index, 1]), sin(2 * np.pi * anchors[index, 1])
            distance = _compute_contact_distance(candidate, neighbour, x, y)
            distance *= spacing + 0.25 * anchors[index, 2]
            candidate[0], candidate[1] = neighbour[0] + distance * x, neighbour[1] + distance * y
        for other in range(count):
            x, y = ellipses[other, 0] - candidate[0], ellipses[other, 1] - candidate[1]
            distance = sqrt(x * x + y * y) + 1e-9
            if distance < spacing * (candidate[2] + ellipses[other, 2]):
                x, y = x / distance, y / distance
                if distance < spacing * _compute_contact_distance(candidate, ellipses[other], x, y):
                    break
        else:
            for column in range(5):
                ellipses[count, column] = candidate[column]
            count += 1
    return count


@kernel
def _rasterise(
    ellipses: Array,
    numbers: Labels,
    coordinates: Array,
    reach: float,
    nearest: Labels,
    depth: Array,
    second_depth: Array,
    radius: Array,
) -> None:
    for index in range(len(ellipses)):
        centre_x, centre_y, major, minor, angle, bend, taper = ellipses[index]
        cosine, sine, extent = cos(angle), sin(angle), major + reach
        for row in range(max(0, int(centre_y - extent)), min(SIZE, int(centre_y + extent) + 2)):
            for column in range(
                max(0, int(centre_x - extent)), min(SIZE, int(centre_x + extent) + 2)
            ):
                x, y = (
                    coordinates[0, row, column] - centre_x,
                    coordinates[1, row, column] - centre_y,
                )
                u, v = (x * cosine + y * sine) / major, (y * cosine - x * sine) / minor
                along = min(max(u, -1.2), 1.2)
                v = (v - bend * (along * along - 0.3)) / (1 + taper * along)
                rho = sqrt(u * u + v * v) + 1e-6
                slope = (sqrt((u / major) ** 2 + (v / minor) ** 2) + 1e-6) / rho
                inside = (1 - rho) / slope
                if numbers[index] != nearest[row, column]:
                    runner_up = min(inside, depth[row, column])
                    second_depth[row, column] = max(second_depth[row, column], runner_up)
                if inside > depth[row, column]:
                    nearest[row, column], depth[row, column] = numbers[index], inside
                    radius[row, column] = rho
