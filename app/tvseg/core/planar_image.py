"""The normalised image that smoothers and segmentation methods take."""

from dataclasses import dataclass

from tvseg.core.arrays import Labels, Mask, Planes, Shape


@dataclass(frozen=True)
class PlanarImage:
    planes: Planes
    """Finite, and approximately in 0..1. A depth upload is the last plane, already weighted."""

    colour: bool = False
    """Whether the first three planes are sRGB."""

    valid: Mask | None = None
    """Masked pixels repeat the nearest valid pixel, so filters can ignore the mask."""

    markers: Labels | None = None
    """Seeds for `watershed`; 0 elsewhere."""

    @property
    def shape(self) -> Shape:
        return self.planes.shape[1], self.planes.shape[2]
