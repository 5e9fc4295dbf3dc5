"""SAM 2.1-tiny (Ravi and others, 2024) with the interface of `tvseg.Selection`, as a baseline."""

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tvseg.core.arrays import Array, Mask
from tvseg.errors import NotInstalled
from tvseg.imaging.normalisation import convert_to_uint8
from tvseg.imaging.options import ReadParams
from tvseg.imaging.uploads import decode_uploads
from tvseg.jobs.array_api import read_uploads
from tvseg.segmentation.postprocessing.boundary_refinement import convert_to_guide

REPOSITORY = "facebook/sam2.1-hiera-tiny"
INPUT_SIDE = 1024
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


@cache
def load_sam() -> Any:
    """Download the model if necessary, and limit PyTorch to one thread."""
    try:
        import torch
        from transformers import Sam2Model
    except ImportError:
        raise NotInstalled("--sam needs PyTorch and Transformers: pip install '.[sam]'") from None
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    return Sam2Model.from_pretrained(REPOSITORY).eval().requires_grad_(False)


class SamSelection:
    """Encodes the image once. Each prompt then runs the decoder, given its previous mask."""

    def __init__(self, image: Path | Array) -> None:
        import torch

        decoded = decode_uploads(read_uploads(image, None, None), ReadParams())
        rgb = cv2.resize(convert_to_guide(convert_to_uint8(decoded)), (INPUT_SIDE, INPUT_SIDE))
        pixels = (torch.from_numpy(rgb) - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
        self._embeddings = load_sam().get_image_embeddings(pixels.permute(2, 0, 1)[None])
        self._size = decoded.shape[::-1]
        self._points: list[tuple[float, float, bool]] = []
        self._logits: Any = None

    def add_point(self, x: float, y: float, *, background: bool = False) -> Mask:
        import torch

        self._points.append((x, y, not background))
        points = np.array(self._points)
        return self._decode_mask(
            input_points=self._convert_coordinates(points[:, :2] + 0.5)[None, None],
            input_labels=torch.from_numpy(points[:, 2]).long()[None, None],
            input_masks=self._logits,
            multimask_output=len(points) == 1,  # As its authors advise for an ambiguous prompt.
        )

    def set_box(self, x_min: float, y_min: float, x_max: float, y_max: float) -> Mask:
        corners = self._convert_coordinates(np.array([[x_min, y_min], [x_max, y_max]]))
        return self._decode_mask(input_boxes=corners.reshape(1, 1, 4), multimask_output=False)

    def clear(self) -> None:
        self._points, self._logits = [], None

    def _convert_coordinates(self, coordinates: Array) -> Any:
        import torch

        return torch.from_numpy(coordinates * INPUT_SIDE / self._size).float()

    def _decode_mask(self, **prompts: Any) -> Mask:
        output = load_sam()(image_embeddings=self._embeddings, **prompts)
        logits = output.pred_masks[0, 0, output.iou_scores.argmax()]
        self._logits = logits[None, None]
        return np.asarray(cv2.resize(logits.numpy(), self._size) > 0)
