"""Measuring the pages or volumes of a stack, in one table."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tvseg.core.arrays import Ints
from tvseg.core.decoded_image import DecodedImage
from tvseg.core.image_stack import ImageStack
from tvseg.measurement.image_metadata import Measurements, get_calibration
from tvseg.measurement.intensity import Channels
from tvseg.measurement.properties import Table, measure_regions


def measure_group(
    stack: ImageStack,
    pages: Sequence[DecodedImage],
    labels: Ints,
    get_channels: Callable[[DecodedImage], Channels],
) -> Table:
    """Measure one of `stack.groups`, with (pages, height, width) `labels` consecutive from 1."""
    channels, calibration = get_channels(pages[0]), get_calibration(stack.first, stack.is_volume)
    if stack.is_volume:
        channels = replace(channels, pixels=np.stack([get_channels(page).pixels for page in pages]))
    labels = labels if stack.is_volume else labels[0]
    return measure_regions(labels, int(labels.max()), channels, calibration)


def concatenate_tables(stack: ImageStack, tables: Sequence[Table]) -> Measurements:
    """Concatenate one table for each of `stack.groups`, after columns that identify the group."""
    positions = [stack.get_group_position(index) for index in range(len(tables))]
    row_counts = [len(table["label"]) for table in tables]
    columns = {
        name: np.repeat([each[name] for each in positions], row_counts) for name in positions[0]
    }
    columns |= {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return Measurements(stack.first, columns, stack.is_volume, stack.warnings)
