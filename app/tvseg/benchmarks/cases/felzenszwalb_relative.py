"""Jobs with no direct baseline, timed against scikit-image's `felzenszwalb`."""

from tvseg.benchmarks.cases.case import (
    Baseline,
    BenchmarkCase,
    prepare_segmentation,
    prepare_smoothing,
)
from tvseg.benchmarks.cases.fidelity import score_against_ground_truth
from tvseg.benchmarks.cases.gbs import prepare_felzenszwalb
from tvseg.segmentation.registry import METHODS

NAME = "scikit-image felzenszwalb"


def _make_method_case(name: str) -> BenchmarkCase:
    """Time the method as a request without options runs it, with its default smoother."""
    return BenchmarkCase(
        lambda sample: prepare_segmentation(method=name, smoother=METHODS[name].smoother)(sample),
        (Baseline(NAME, prepare_felzenszwalb, slow=True),),
        score_against_ground_truth("covering"),
        get_install_hint=lambda: METHODS[name].get_install_hint(),
    )


def _make_smoother_case(name: str) -> BenchmarkCase:
    baseline = Baseline(NAME, prepare_felzenszwalb, slow=True, comparable=False)
    return BenchmarkCase(prepare_smoothing(smoother=name), (baseline,))


MERGE, DEEP = _make_method_case("merge"), _make_method_case("deep")
CAE, CAE_PLUS = _make_smoother_case("cae"), _make_smoother_case("cae_plus")
