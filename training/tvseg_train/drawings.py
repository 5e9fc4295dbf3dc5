"""Generated text, line drawings, shapes, dots, stripes and noise, with their ground truth."""

from string import ascii_letters

import cv2
import numpy as np
from numpy.random import Generator

from tvseg.core.arrays import Array, Labels
from tvseg.core.labels import label_components
from tvseg.core.runs import Runs

SUPERSAMPLING = 3
SIDE_RANGE = 260, 480
DARK_BACKGROUND_PROBABILITY = 0.4
NOISE_SIGMAS = 0, 0.5, 0.8, 1.5, 3
BLANK_NOISE_RANGE = 0.4, 30
FONT_SIZE_RANGE, FONT_WEIGHTS, LINE_SPACING = (10, 40), (300, 400, 700), 1.5
LINE_WIDTH_RANGE, LINE_COUNT_RANGE = (1.2, 4), (4, 14)
SHAPE_COUNT_RANGE = 3, 70
DOT_RADIUS_RANGE, STRIPE_WIDTH_RANGE = (0.8, 4), (3.5, 10)
MIN_INK_FRACTION = 0.45


def generate_drawing(index: int) -> tuple[Array, Labels]:
    """Return uint8 RGB pixels and their labels. The kind of drawing cycles with `index`."""
    rng = np.random.default_rng(index)
    canvas = np.zeros(SUPERSAMPLING * rng.integers(*SIDE_RANGE, 2), np.uint8)
    size = canvas.shape[1] // SUPERSAMPLING, canvas.shape[0] // SUPERSAMPLING
    background, ink = rng.uniform(190, 255, 3), rng.uniform(0, 90, 3)
    if rng.random() < DARK_BACKGROUND_PROBABILITY:
        background, ink = 255 - background, 255 - ink
    draw = DRAW_FUNCTIONS[index % len(DRAW_FUNCTIONS)]
    if draw:
        draw(canvas, rng)
    if draw in (_draw_shapes, _draw_stripes):
        palette = np.vstack([background, rng.uniform(0, 255, (255, 3))])
        labels = canvas[1::SUPERSAMPLING, 1::SUPERSAMPLING].astype(np.int32)
    else:
        palette = np.linspace(background, ink, 256)
        coverage = cv2.resize(canvas, size, interpolation=cv2.INTER_AREA) / 255
        labels = (coverage > MIN_INK_FRACTION).astype(np.int32)
    pixels = cv2.resize(palette.astype(np.float32)[canvas], size, interpolation=cv2.INTER_AREA)
    sigma = rng.choice(NOISE_SIGMAS) if draw else np.exp(rng.uniform(*np.log(BLANK_NOISE_RANGE)))
    noisy = pixels + rng.normal(0, sigma, pixels.shape)
    return noisy.round().clip(0, 255).astype(np.uint8), _label_regions(labels)


def _label_regions(labels: Labels) -> Labels:
    """Label the components. A diagonal line separates the background on its two sides."""
    background = Runs.from_labels((labels == 0).astype(np.int32)).label_components(False)
    return np.where(
        labels, label_components(labels) + background.labels.max(), background.to_labels()
    )


def _draw_text(canvas: Array, rng: Generator) -> None:
    size = int(np.exp(rng.uniform(*np.log(FONT_SIZE_RANGE))) * SUPERSAMPLING)
    weight = int(rng.choice(FONT_WEIGHTS))
    for y in range(size, len(canvas), int(size * LINE_SPACING)):
        line = "".join(rng.choice(list(ascii_letters + " " * 8), 80))
        cv2.putText(canvas, line, (size // 2, y), 255, cv2.FontFace("sans"), size, weight)


def _draw_lines(canvas: Array, rng: Generator) -> None:
    width = int(rng.uniform(*LINE_WIDTH_RANGE) * SUPERSAMPLING)
    for _ in range(rng.integers(*LINE_COUNT_RANGE)):
        _draw_shape(canvas, rng, len(canvas) / 4, 255, width)


def _draw_shapes(canvas: Array, rng: Generator) -> None:
    count = int(rng.integers(*SHAPE_COUNT_RANGE))
    radius = rng.uniform(0.2, 0.6) * np.sqrt(canvas.size / count)
    for label in range(1, count + 1):
        _draw_shape(canvas, rng, radius, label, cv2.FILLED)


def _draw_dots(canvas: Array, rng: Generator) -> None:
    radius = round(np.exp(rng.uniform(*np.log(DOT_RADIUS_RANGE))) * SUPERSAMPLING)
    for centre in rng.integers(canvas.shape[::-1], size=(rng.integers(*SHAPE_COUNT_RANGE), 2)):
        cv2.circle(canvas, centre.tolist(), radius, 255, cv2.FILLED)


def _draw_stripes(canvas: Array, rng: Generator) -> None:
    _draw_shape(canvas, rng, len(canvas) / 4, 1, cv2.FILLED)
    width, angle = rng.uniform(*STRIPE_WIDTH_RANGE) * SUPERSAMPLING, rng.uniform(0, np.pi)
    y, x = np.ogrid[: canvas.shape[0], : canvas.shape[1]]
    canvas *= ((y * np.sin(angle) + x * np.cos(angle)) // width % 2 + 1).astype(np.uint8)


def _draw_shape(canvas: Array, rng: Generator, radius: float, value: int, width: int) -> None:
    """Draw a random ellipse or convex polygon."""
    centre = rng.random(2) * canvas.shape[::-1]
    if rng.random() < 0.5:
        axes = radius * rng.uniform(0.7, 2, 2)
        cv2.ellipse(canvas, (centre.tolist(), axes.tolist(), rng.uniform(0, 180)), value, width)
    else:
        corners = (centre + radius * rng.uniform(-1.3, 1.3, (5, 2))).astype(np.int32)
        cv2.drawContours(canvas, [cv2.convexHull(corners)], 0, value, width)


DRAW_FUNCTIONS = _draw_text, _draw_lines, _draw_shapes, _draw_stripes, *[_draw_dots] * 2, None
"""None leaves only noise."""
