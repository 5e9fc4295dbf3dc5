import numpy as np
import pytest
import shapely
from scipy import ndimage

from tvseg.core.labels import label_components
from tvseg.core.runs import Runs
from tvseg.export.polygons import trace_polygons


def make_labels(seed, sigma):
    """Contour bands of smooth noise: nested rings, thin strips, corner contacts and a mask."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random((40, 50)), sigma)
    thresholds = np.quantile(noise, [0.05, 0.3, 0.4, 0.7])
    return label_components(np.digitize(noise, thresholds).astype(np.int32))


def trace_geometries(labels, tolerance):
    polygons = trace_polygons(Runs.from_labels(labels), labels.max(), tolerance)
    offsets = polygons.ring_offsets, polygons.polygon_offsets
    return shapely.from_ragged_array(
        shapely.GeometryType.POLYGON, polygons.points.astype(float), offsets
    )


@pytest.mark.parametrize("tolerance", [0.1, 1, 3, 1000])
@pytest.mark.parametrize("sigma", [0.7, 2, 5])
def test_result_is_a_valid_coverage_of_the_same_area(sigma, tolerance):
    for seed in range(4):
        labels = make_labels(seed, sigma)
        geometries = trace_geometries(labels, tolerance)
        assert shapely.is_valid(geometries).all()
        assert shapely.coverage_is_valid(geometries)
        assert shapely.area(geometries).sum() == np.count_nonzero(labels)


def test_vertex_count_and_error_are_close_to_those_of_geos():
    labels = make_labels(0, 5).repeat(2, 0)
    exact = trace_geometries(labels, 0)
    results = (
        trace_geometries(labels, 2),
        shapely.coverage_simplify(exact, 2, simplify_boundary=False),
    )
    counts = [shapely.get_num_coordinates(result).sum() for result in results]
    errors = [shapely.area(shapely.symmetric_difference(result, exact)).sum() for result in results]
    assert counts[0] == pytest.approx(counts[1], rel=0.15)
    assert errors[0] < 1.25 * errors[1]
