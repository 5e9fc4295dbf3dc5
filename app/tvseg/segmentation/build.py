"""Building a hierarchy with any method: segment, postprocess, agglomerate, subdivide."""

from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from tvseg.core.arrays import Shape
from tvseg.core.hierarchy import Hierarchy
from tvseg.core.planar_image import PlanarImage
from tvseg.segmentation.method import Method, MethodParams
from tvseg.segmentation.postprocessing.instances import postprocess_instances
from tvseg.segmentation.postprocessing.postprocess import agglomerate_regions, postprocess_labels
from tvseg.segmentation.postprocessing.subdivision import can_subdivide, subdivide_leaves


@dataclass(frozen=True)
class BuildParams:
    """Everything that determines a hierarchy, apart from the image."""

    method: Method

    options: MethodParams
    """The method's options, with `min_size` in pixels of the working shape."""

    working_shape: Shape
    """The shape at which the smoother and the method run."""

    min_size: int
    """The minimum leaf area in full-resolution pixels."""

    min_leaf_count: int
    """The region count of the finest cut that will be requested; 0 if none is known."""

    needs_merges: bool
    """Whether to agglomerate the leaves even if no cut by region count will be requested."""

    @staticmethod
    def from_options(
        method: Method, options: MethodParams, shape: Shape, working_shape: Shape, as_tree: bool
    ) -> BuildParams:
        """Derive the build for an image of `shape`. `as_tree`: the caller needs every merge."""
        area_fraction = prod(working_shape) / prod(shape)
        scaled = options.model_copy(update={"min_size": ceil(options.min_size * area_fraction)})
        # A method's default `min_size` yields to an explicit region count.
        is_binding = "min_size" in options.model_fields_set or not options.regions
        min_size = options.min_size if is_binding else 1
        # Upsampling moves boundaries, so `min_size` is enforced again along the merges.
        # So is `regions`, since the full-resolution mask can split a leaf.
        needs_merges = as_tree or (area_fraction < 1 and (min_size > 1 or bool(options.regions)))
        return BuildParams(
            method, scaled, working_shape, min_size, options.regions or 0, needs_merges
        )


def build_working_hierarchy(image: PlanarImage, build: BuildParams) -> Hierarchy:
    """Return the hierarchy of `image`, which is smoothed and has `build.working_shape`."""
    if image.valid is not None and not image.valid.any():
        return Hierarchy(np.zeros(image.shape, np.int32))
    options, min_leaf_count = build.options, build.min_leaf_count
    result = build.method.run(image, options)
    if isinstance(result, Hierarchy):
        hierarchy = result
    elif build.method.output == "instances":
        return Hierarchy(
            postprocess_instances(
                result, image.shape, image.valid, options.connected, options.min_size
            )
        )
    else:
        hierarchy = Hierarchy(postprocess_labels(result, image, build.method, options))
    subdivide = options.connected and can_subdivide(image, hierarchy.leaf_count, min_leaf_count)
    needs_merges = build.needs_merges or subdivide or 0 < min_leaf_count < hierarchy.leaf_count
    if needs_merges and hierarchy is not result:
        hierarchy = agglomerate_regions(hierarchy.leaves, image, min_leaf_count)
    if subdivide:
        min_size = options.min_size if build.min_size > 1 else 1
        hierarchy = subdivide_leaves(hierarchy, image, min_leaf_count, min_size)
    return hierarchy
