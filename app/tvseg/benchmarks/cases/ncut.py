"""`ncut` on 400 superpixels, each implementation at its defaults."""

from collections.abc import Callable

from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Sample, prepare_segmentation
from tvseg.benchmarks.cases.fidelity import score_against_ground_truth
from tvseg.core.arrays import Array

SUPERPIXELS = 400


def _prepare_scikit_image(sample: Sample) -> Callable[[], Array]:
    from skimage.graph import cut_normalized, rag_mean_color
    from skimage.segmentation import slic

    def segment() -> Array:
        labels = slic(sample.rgb, SUPERPIXELS, compactness=30)  # As in its gallery.
        return cut_normalized(labels, rag_mean_color(sample.rgb, labels, mode="similarity"), rng=0)

    return segment


NCUT = BenchmarkCase(
    prepare_segmentation(method="ncut", superpixels=SUPERPIXELS),
    (Baseline("scikit-image", _prepare_scikit_image, slow=True),),
    score_against_ground_truth("covering"),
)
