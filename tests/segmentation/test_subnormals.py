"""No method computes with subnormal floats, which are about 40 times slower on Intel CPUs.

The processor's underflow flag records them, even where they cost no time.
"""

import ctypes
import platform
import sys

import numpy as np
import pytest
import scipy.linalg.lapack
from skimage import data

from tests.segmentation.partitions import segment
from tvseg.core.jit import Kernel
from tvseg.core.threads import limit_threads
from tvseg.segmentation.registry import METHODS

UNDERFLOW_FLAG = {"x86_64": 0x10, "aarch64": 0x08}.get(platform.machine())
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not UNDERFLOW_FLAG, reason="needs glibc's floating-point flags"
)


def make_image_with_black_areas():
    pixels = np.zeros((150, 200, 3), np.uint8)
    pixels[:75, :100] = data.coffee()[100:175, 200:300]
    pixels[90:140, 20:60] = 255
    pixels[80:, 120:] = (
        np.random.default_rng(0).integers(0, 2, (14, 16, 3)).repeat(5, 0).repeat(5, 1) * 255
    )
    return pixels


def record_underflows(function, names):
    """Wrap `function` so that a call that underflows adds its name to the set `names`."""
    libm = ctypes.CDLL("libm.so.6")

    def call(*arguments, **keywords):
        libm.feclearexcept(UNDERFLOW_FLAG)
        result = function(*arguments, **keywords)
        if libm.fetestexcept(UNDERFLOW_FLAG):
            names.add(function.__name__)
        return result

    return call


def test_underflow_is_detected():
    names = set()
    record_underflows(float.__mul__, names)(1e-160, 1e-160)
    assert names == {"__mul__"}


@pytest.mark.parametrize("method", METHODS)
def test_method_does_not_underflow(monkeypatch, method):
    if install_hint := METHODS[method].get_install_hint():
        pytest.skip(install_hint)
    names = set()
    for module_name, module in list(sys.modules.items()):
        for name, value in vars(module).items() if "tvseg.segmentation" in module_name else ():
            if isinstance(value, Kernel):
                monkeypatch.setattr(module, name, record_underflows(value, names))
    for name in "dpbtrf", "dpbtrs":
        function = record_underflows(getattr(scipy.linalg.lapack, name), names)
        monkeypatch.setattr(scipy.linalg.lapack, name, function)
    regions = 3 if METHODS[method].output == "partition" else None
    with limit_threads(1), np.errstate(under="raise"):
        segment(make_image_with_black_areas(), method=method, smoother="none", regions=regions)
    assert names == set()
