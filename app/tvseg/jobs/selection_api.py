"""Selecting objects in NumPy arrays and files, as `tvseg.select` and `tvseg.Selection`."""

from collections.abc import Sequence

from tvseg.core.arrays import Array, Mask
from tvseg.imaging.uploads import decode_uploads
from tvseg.jobs.array_api import Input, Option, collect_options, read_uploads
from tvseg.jobs.options import OptionsParser
from tvseg.jobs.select_job import parse_select_job
from tvseg.segmentation.registry import DEFAULT_METHOD
from tvseg.selection.caches import MemoryCache
from tvseg.selection.engine import Selector
from tvseg.selection.prompts import Prompts

type Points = Sequence[Sequence[float | str]] | Array
"""Each is (x, y) on the object or (x, y, "background") off it, in click order."""

type Corners = Sequence[float] | Array
"""(x_min, y_min, x_max, y_max). The maxima are exclusive."""


class Selection:
    """Holds an image and takes point after point. Each method returns the new mask.

    A mask is a (height, width) bool array. The arguments are those of `select`. An array is not
    copied, so do not modify it meanwhile.
    """

    def __init__(
        self,
        image: Input,
        method: str = DEFAULT_METHOD,
        *,
        mask: Input | None = None,
        depth: Input | None = None,
        **options: Option,
    ) -> None:
        job = parse_select_job(collect_options(**options, method=method))
        decoded = decode_uploads(read_uploads(image, mask, depth), job.read)
        self._selector = Selector(decoded, job.method.name, MemoryCache())
        self._history = [job.prompts]

    @property
    def mask(self) -> Mask:
        """The current mask, which is empty before the first prompt."""
        return self._selector.select(self._history[-1])

    def add_point(self, x: float, y: float, *, background: bool = False) -> Mask:
        """Add a point on the object, or off it if `background`."""
        prompts, label = self._history[-1], "background" if background else "foreground"
        return self._apply_prompts([*prompts.point, (x, y, label)], prompts.box)

    def set_box(self, x_min: float, y_min: float, x_max: float, y_max: float) -> Mask:
        """Set the box around the object, and keep the points. The maxima are exclusive."""
        return self._apply_prompts(self._history[-1].point, (x_min, y_min, x_max, y_max))

    def undo(self) -> Mask:
        """Revert the last `add_point`, `set_box` or `clear`, if there is one."""
        if len(self._history) > 1:
            self._history.pop()
        return self.mask

    def clear(self) -> Mask:
        """Remove all prompts, to select another object in the same image."""
        return self._apply_prompts((), None)

    def _apply_prompts(self, points: Points, box: Corners | None) -> Mask:
        prompts = _parse_prompts(points, box)
        mask = self._selector.select(prompts)
        self._history.append(prompts)
        return mask


def select(
    image: Input,
    points: Points = (),
    box: Corners | None = None,
    method: str = DEFAULT_METHOD,
    *,
    mask: Input | None = None,
    depth: Input | None = None,
    **options: Option,
) -> Mask:
    """Return the (height, width) bool mask of the object that `points` and `box` indicate.

    `image` is a path, or an array of (height, width) or (height, width, bands). Each point is
    (x, y) or (x, y, "background"), and `box` is (x_min, y_min, x_max, y_max). `method` is `merge`
    or `deep`. Pixels where `mask` is 0 are never selected. `options` are those of /select.
    """
    job = parse_select_job(collect_options(**options, method=method))
    if "point" in options:  # The name of the option in the HTTP API.
        points = [*points, *job.prompts.point]
    prompts = _parse_prompts(points, box)
    prompts.check_has_object()
    decoded = decode_uploads(read_uploads(image, mask, depth), job.read)
    return Selector(decoded, job.method.name, MemoryCache()).select(prompts)


def _parse_prompts(points: Points, box: Corners | None) -> Prompts:
    return OptionsParser({"point": list(points), "box": box}).parse_params(Prompts)
