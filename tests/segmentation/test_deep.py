import numpy as np
import pytest

from tests.segmentation.partitions import segment
from tvseg.api.methods import list_methods
from tvseg.errors import NotInstalled
from tvseg.segmentation import deep


def test_missing_model_gives_install_hint_and_merge_still_works(monkeypatch):
    monkeypatch.setattr(deep, "find_model", lambda name: None)
    pixels = np.zeros((9, 9), np.uint8)
    assert list_methods()["methods"]["deep"]["installed"] is False
    with pytest.raises(NotInstalled, match="tvseg install deep"):
        segment(pixels, method="deep")
    assert segment(pixels).max() == 1
