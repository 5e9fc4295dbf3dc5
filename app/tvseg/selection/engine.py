"""Applying prompts to an image, one at a time. Each corrects the mask of those before it."""

from dataclasses import dataclass, replace
from hashlib import sha256
from math import dist, sqrt

import cv2
import numpy as np

from tvseg.core.arrays import Array, Floats, Mask, Shape
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.models import load_model
from tvseg.imaging.normalisation import convert_to_uint8
from tvseg.segmentation.merging.graph_features import REFERENCE_PIXEL_COUNT
from tvseg.segmentation.postprocessing.boundary_refinement import convert_to_guide
from tvseg.segmentation.registry import METHODS
from tvseg.selection.boundary import write_mask
from tvseg.selection.caches import Cache
from tvseg.selection.components import choose_changes
from tvseg.selection.confidence import ConfidenceMap
from tvseg.selection.detail import draw_detail
from tvseg.selection.geometry import Box, Point
from tvseg.selection.index import SegmentationIndex, build_index
from tvseg.selection.model import (
    SelectWeights,
    get_weights_name,
    load_select_weights,
    predict_log_odds,
)
from tvseg.selection.prompts import Prompts
from tvseg.selection.query import Query
from tvseg.selection.windows import choose_window
from tvseg.smoothing.registry import SMOOTHERS

UPDATE_RADIUS = 3
"""Pixels up to this far from a changed leaf are classified again, in pixels of the index."""

POINT_RADIUS = 2
"""Of the disc that is drawn at a point on the wrong side, in pixels of the index."""

MIN_RESOLVED_RADIUS, MIN_COARSE_SCALE, TILE_SIDE = 5, 2, 160
"""A point with a radius under MIN_RESOLVED_RADIUS pixels of a coarse index is applied at full
resolution, around the tile of the image that holds it."""


@dataclass
class SelectionState:
    """The result of some prompts."""

    mask: Mask
    window: Box | None = None
    confidence: ConfidenceMap | None = None


def get_model_names(method: str) -> tuple[str, ...]:
    """Return the names of all models that can affect a selection with `method`."""
    smoother = SMOOTHERS[METHODS[method].smoother]
    smoother_models = smoother.get_model_names(smoother.params())
    return *smoother_models, *METHODS[method].models, get_weights_name(method)


class Selector:
    """Selects objects in `image`. Its results do not depend on what `cache` holds."""

    def __init__(
        self, image: DecodedImage, method: str, cache: Cache, weights: SelectWeights | None = None
    ) -> None:
        self.image, self.method, self.cache = image, method, cache
        self.weights = weights or load_select_weights(method)
        *index_models, _ = get_model_names(method)
        self._index_version = [load_model(name).manifest.sha256 for name in index_models]
        self._mask_version = repr((self._index_version, self.weights))
        self._guide = self._get_guide()

    def select(self, prompts: Prompts) -> Mask:
        """Return the (height, width) mask of the object."""
        prompts.check_inside(self.image)
        points, shape = prompts.point, self.image.shape
        box = prompts.box and prompts.box.intersect(Box.from_shape(shape))
        done_count, state = self._restore_state(points, box)
        if box and not state.window:
            self._apply_box(box, state)
            self._save_state((), box, state)
        for count in range(done_count + 1, len(points) + 1):
            self._apply_point(points[:count], box, state)
        if done_count < len(points):
            self._save_state(points, box, state)
        return state.mask

    def get_index(self, window: Box) -> SegmentationIndex:
        key = _create_key("index", self._index_version, window)
        if (index := self.cache.get(key)) is None:
            index = build_index(self.image, window, self.method)
            self.cache.put(key, index)
        return index

    def predict_log_odds(self, query: Query) -> Floats:
        return predict_log_odds(query, self.weights[query.kind])

    def _apply_box(self, box: Box, state: SelectionState) -> None:
        state.window = choose_window(box, self.image.shape)
        if self.image.valid is None or self.image.valid[box.slices].any():
            self._apply_query(Query.from_box(self.get_index(state.window), box), state, box)

    def _apply_point(
        self, points: tuple[Point, ...], box: Box | None, state: SelectionState
    ) -> None:
        """Update `state` for the last of `points`."""
        point, mask = points[-1], state.mask
        if mask[point.y, point.x] == point.is_foreground:
            return
        whole, limit = Box.from_shape(mask.shape), _find_limit(points, box)
        scale = max(1, sqrt((state.window or whole).area / REFERENCE_PIXEL_COUNT))
        if draw_detail(self._guide, point, scale, limit or whole, mask):
            self._enforce_points(points, mask, scale, limit)
            state.window = choose_window(_find_extent(mask, point), mask.shape, state.window)
            return
        if state.window:
            self._correct_object(points, box, state)
        else:
            self._draw_object(whole, points, state)
        # An object that turns out to be small is found again at a higher resolution.
        foreground = [each for each in points if each.is_foreground]
        if len(foreground) == 1 and not box and state.window:
            window = choose_window(Box.from_mask(mask), mask.shape, state.window)
            if window.area < state.window.area:
                ordered = sorted(points, key=lambda each: each.is_foreground)
                self._draw_object(window, tuple(ordered), state)

    def _draw_object(self, window: Box, points: tuple[Point, ...], state: SelectionState) -> None:
        """Replace the mask with the object at the last of `points`, which `window` holds."""
        index, state.window, state.mask[:] = self.get_index(window), window, False
        self._apply_query(Query.from_points(index, points, state.confidence), state)
        self._enforce_points(points, state.mask, index.scale.max())

    def _correct_object(
        self, points: tuple[Point, ...], box: Box | None, state: SelectionState
    ) -> None:
        point, mask, limit = points[-1], state.mask, _find_limit(points, box)

        def create_query(window: Box) -> Query:
            return Query.from_points(self.get_index(window), points, state.confidence, mask, limit)

        state.window = choose_window(_find_extent(mask, point), mask.shape, state.window)
        query = create_query(state.window)
        if query.radius < MIN_RESOLVED_RADIUS and query.index.scale.max() >= MIN_COARSE_SCALE:
            query = create_query(_find_tile_window(point, mask.shape))
            self._apply_query(query, replace(state), limit)  # Keeps the whole object's confidence.
        else:
            prunes_fragments = not (box or point.is_foreground)
            self._apply_query(query, state, limit, prunes_fragments=prunes_fragments)
        self._enforce_points(points, mask, query.index.scale.max(), limit)

    def _apply_query(
        self,
        query: Query,
        state: SelectionState,
        limit: Box | None = None,
        *,
        prunes_fragments: bool = False,
    ) -> None:
        """Update the confidence and the mask of `state`, but no pixel outside `limit`."""
        index, log_odds = query.index, self.predict_log_odds(query)
        state.confidence = ConfidenceMap.from_leaves(index, log_odds)
        is_changed = choose_changes(query, log_odds, prunes_fragments=prunes_fragments)
        footprint = np.ones((2 * UPDATE_RADIUS + 1,) * 2, np.uint8)
        is_updated = cv2.dilate(index.map_leaves(is_changed).view(np.uint8), footprint).view(bool)
        is_selected = np.where(is_changed, query.is_foreground, query.is_selected)
        source, limit = index.map_leaves(is_selected), limit or index.window
        write_mask(source, is_updated, index.window, limit, self._guide, state.mask)
        self._clear_masked_pixels(state.mask)

    def _enforce_points(
        self, points: tuple[Point, ...], mask: Mask, scale: float, limit: Box | None = None
    ) -> None:
        """Draw a small disc at each point on the wrong side, which reaches no opposite point."""
        for point in points:
            if mask[point.y, point.x] == point.is_foreground:
                continue
            gaps = [dist(point[:2], each[:2]) for each in points if each[2] != point[2]]
            radius = int(min([POINT_RADIUS * scale, *(gap / 2 for gap in gaps)]))
            is_limited = limit is not None and limit.contains(Box.from_point(point))
            bounds = limit if limit and is_limited else Box.from_shape(mask.shape)
            centre = point.x - bounds.x_min, point.y - bounds.y_min
            side = (int(point.is_foreground),)
            cv2.circle(mask[bounds.slices].view(np.uint8), centre, radius, side, cv2.FILLED)
        self._clear_masked_pixels(mask)

    def _clear_masked_pixels(self, mask: Mask) -> None:
        if self.image.valid is not None:
            mask &= self.image.valid

    def _restore_state(
        self, points: tuple[Point, ...], box: Box | None
    ) -> tuple[int, SelectionState]:
        """Return the length of the longest cached prefix of `points`, and its state."""
        height, width = self.image.shape
        for count in range(len(points), -1, -1):
            if state := self.cache.get(self._create_state_key(points[:count], box)):
                mask = np.unpackbits(state.mask, count=height * width)
                return count, replace(state, mask=mask.view(bool).reshape(height, width))
        return 0, SelectionState(np.zeros((height, width), bool))

    def _save_state(
        self, points: tuple[Point, ...], box: Box | None, state: SelectionState
    ) -> None:
        packed_mask: Array = np.packbits(state.mask)
        self.cache.put(self._create_state_key(points, box), replace(state, mask=packed_mask))

    def _create_state_key(self, points: tuple[Point, ...], box: Box | None) -> str:
        return _create_key("mask", self._mask_version, box, points)

    def _get_guide(self) -> Array:
        """Return the image as (height, width, 3) uint8."""
        image = self.image
        if image.scaling is None and image.pixels.shape[2] == 3 and image.valid is None:
            return np.require(image.pixels, requirements=["C", "W"])
        if (guide := self.cache.get("guide")) is None:
            guide = convert_to_guide(convert_to_uint8(image))
            self.cache.put("guide", guide)
        return np.require(guide, requirements=["C", "W"])


def _find_limit(points: tuple[Point, ...], box: Box | None) -> Box | None:
    """Return `box` if the last of `points` may change nothing outside it."""
    checked = points[-1:] if points[-1].is_foreground else [p for p in points if p.is_foreground]
    return box if box and all(box.contains(Box.from_point(each)) for each in checked) else None


def _find_extent(mask: Mask, point: Point) -> Box:
    """Return the bounding box of `mask` and `point`."""
    extent, selected = Box.from_point(point), Box.from_mask(mask)
    return extent.unite(selected) if selected.area else extent


def _find_tile_window(point: Point, shape: Shape) -> Box:
    """Return the tile that holds `point`, with half a tile of context on each side."""
    x, y = point.x - point.x % TILE_SIDE, point.y - point.y % TILE_SIDE
    tile = Box(x, y, x + TILE_SIDE, y + TILE_SIDE)
    return tile.pad(TILE_SIDE // 2).intersect(Box.from_shape(shape))


def _create_key(kind: str, *values: object) -> str:
    return f"{kind}-{sha256(repr(values).encode()).hexdigest()[:32]}"
