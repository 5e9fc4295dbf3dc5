"""Nikon ND2, through the nd2 library. Each stage position is a scene."""

from io import BytesIO

import numpy as np

from tvseg.core.arrays import Array
from tvseg.imaging.raster import PageHeader, PageSelection
from tvseg.imaging.readers.axes import Layout
from tvseg.imaging.readers.scenes import Scene, import_library, locate_page, open_scene

FRAME_AXES = "CYXS"


def open_nd2(content: bytes, selection: PageSelection) -> PageHeader:
    file = import_library("nd2", "Nikon ND2", "nd2").ND2File(BytesIO(content))
    sizes = dict(file.sizes)  # Without the axes of size 1.
    loops = {axis: size for axis, size in sizes.items() if axis not in FRAME_AXES}
    scene_sizes = {axis: size for axis, size in loops.items() if axis != "P"}
    scene_sizes |= {axis: sizes.get(axis, 1) for axis in FRAME_AXES}
    layout = Layout(tuple(scene_sizes.values()), "".join(scene_sizes))
    page_counts = [layout.page_count] * sizes.get("P", 1)
    position, page_index = locate_page(page_counts, selection.page)

    def read_page(indices: dict[str, int]) -> Array:
        frame_index = 0
        for axis, size in loops.items():
            frame_index = frame_index * size + indices.get(axis, position)
        return np.array(file.read_frame(frame_index))

    channels = file.metadata.channels
    volume = channels[0].volume  # An axis without calibration has a step of 1.
    x, y, z = np.multiply(volume.axesCalibration, volume.axesCalibrated)
    periods = [loop.parameters.periodMs for loop in file.experiment if loop.type == "TimeLoop"]
    frame_interval = periods[0] / 1000 if any(periods) else None
    names = [each.channel.name for each in channels if each.channel.name]
    scene = Scene(layout, file.dtype, read_page, names, (x, y, z), frame_interval)
    return open_scene("ND2", scene, page_index, sum(page_counts))
