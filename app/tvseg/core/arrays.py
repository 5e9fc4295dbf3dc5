"""Array types shared between packages. All are C-contiguous and writable."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Ints = NDArray[np.int32]

Planes = Floats
"""(bands, height, width). Planar, so that loops along a row vectorise."""

Labels = Ints
"""(height, width). Region labels start at 1; masked pixels are 0."""

Mask = NDArray[np.bool_]
"""(height, width). True for valid pixels."""

Shape = tuple[int, int]
"""(height, width)."""
