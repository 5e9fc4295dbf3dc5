"""The cues that are fitted, with rough weights for the first round of simulated clicks."""

from tvseg.selection.model import QueryWeights, SelectWeights

EDGES = {"bias": 4.0, "probability": -3.0, "log_distance": -1.0, "colour": -0.8}
OUTPUT = {"bias": -7.0, "marginal": 1.8, "descriptor_contrast": 4.0, "colour_contrast": 1.0}

INITIAL_WEIGHTS: SelectWeights = {
    "point": QueryWeights(
        leaves={
            "bias": -7,
            "level": -2,
            "geodesic": -1.3,
            "distance": -0.3,
            "border_level": 3,
            "similarity": 2,
            "radius": 0.8,
            "descriptor_contrast": 1,
        },
        regions={
            "level": 10,
            "distance": 8,
            "expected_iou": 1.5,
            "border": -9,
            "offset": -5,
            "thickness": 2,
            "separation": 5,
        },
        output=OUTPUT,
        edges=EDGES,
    ),
    "correction": QueryWeights(
        leaves={
            "bias": 2.5,
            "level": -2,
            "geodesic": -0.5,
            "distance": -0.3,
            "previous": 0.3,
            "descriptor_contrast": 1.5,
            "side": -0.6,
            "proximity": 3,
            "boundary_distance": -2.2,
            "opposite_distance": 0.6,
            "opposite_geodesic": 0.3,
        },
        regions={
            "level": 4,
            "log_distance": 1.5,
            "colour": 0.5,
            "expected_iou": 3.5,
            "border": 5,
            "offset": -5,
            "thickness": 2,
            "size": -1,
            "squared_relative_size": -0.2,
            "removed_boundary": 5,
        },
        output=OUTPUT
        | {"bias": 1, "marginal": 1, "side": 3, "depth": 2, "previous": 0.6}
        | {"leaf": 0.4, "proximity": 1},
        edges=EDGES,
    ),
    "box": QueryWeights(
        leaves={"bias": 0, "geodesic": 0.5, "descriptor_contrast": 3, "colour_contrast": 0.5},
        regions={"level": 8, "distance": 8, "expected_iou": 4, "extent": 10, "size": -2},
        output=OUTPUT,
        edges=EDGES,
    ),
}
