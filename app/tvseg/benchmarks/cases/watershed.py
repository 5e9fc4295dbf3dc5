"""`watershed` from every minimum of the gradient.

The baseline is given our gradient, so that the basins are comparable. Only its flooding is timed.
"""

from collections.abc import Callable

from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Sample, prepare_segmentation
from tvseg.benchmarks.cases.fidelity import compute_agreement, score_against_ground_truth
from tvseg.core.arrays import Array
from tvseg.core.decoded_image import DecodedImage
from tvseg.imaging.normalisation import normalise_image
from tvseg.segmentation.watershed import compute_gradient_magnitude


def _prepare_scikit_image(sample: Sample) -> Callable[[], Array]:
    from skimage.segmentation import watershed

    image = DecodedImage(sample.rgb, colour=True)
    magnitude = compute_gradient_magnitude(normalise_image(image, image.shape).planes)
    return lambda: watershed(magnitude)


WATERSHED = BenchmarkCase(
    prepare_segmentation(method="watershed", flat_share=0, min_size=1),
    (Baseline("scikit-image", _prepare_scikit_image, slow=True),),
    score_against_ground_truth(),
    compute_agreement,
)
