"""Measuring the regions of a large image at the resolution for which the weights were fitted."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from tvseg.core.arrays import Array, Labels, Shape
from tvseg.core.planar_image import PlanarImage
from tvseg.core.runs import Runs
from tvseg.segmentation.merging.graph import RegionGraph


@dataclass(frozen=True)
class BlockDownsampler:
    """Maps each square block of an image to one pixel. Incomplete blocks are ignored."""

    full_shape: Shape
    block_size: int

    @property
    def shape(self) -> Shape:
        return self.full_shape[0] // self.block_size, self.full_shape[1] // self.block_size

    def downsample_image(self, image: PlanarImage) -> PlanarImage:
        planes = np.stack([self._average_blocks(plane) for plane in image.planes])
        valid = (
            None if image.valid is None else self._average_blocks(image.valid * np.uint8(255)) > 0
        )
        return PlanarImage(
            planes, image.colour, valid if valid is not None and valid.any() else None
        )

    def downsample_graph(self, graph: RegionGraph) -> RegionGraph:
        """Return `graph` with each pixel pair moved to the blocks on either side of it."""
        coordinates = np.array(np.divmod(graph.pixel_pairs, self.full_shape[1]), np.int32)
        coordinates += (coordinates - coordinates[..., ::-1]) * (self.block_size // 2)
        return replace(graph, pixel_pairs=self._get_block_indices(*coordinates))

    def sample_labels(self, leaves: Labels, runs: Runs) -> tuple[Runs, Array]:
        """Return one row of labels that includes every region, and each sample's block index."""
        (height, width), centres = self.shape, np.s_[self.block_size // 2 :: self.block_size]
        labels = leaves[centres, centres][:height, :width].ravel()
        is_unsampled = np.bincount(labels, minlength=runs.labels.max() + 1).take(runs.labels) == 0
        blocks = self._get_block_indices(
            *np.divmod(runs.starts[:-1][is_unsampled], self.full_shape[1])
        )
        row = np.append(labels, runs.labels[is_unsampled])[None]
        return Runs.from_labels(row), np.append(np.arange(len(labels)), blocks)

    def _average_blocks(self, plane: Array) -> Array:
        height, width = self.shape
        cropped = plane[: height * self.block_size, : width * self.block_size]
        return np.asarray(cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA))

    def _get_block_indices(self, rows: Array, columns: Array) -> Array:
        height, width = self.shape
        rows, columns = rows // self.block_size, columns // self.block_size
        return rows.clip(0, height - 1) * width + columns.clip(0, width - 1)
