import json
from dataclasses import replace

import numpy as np
import pytest
from cvat_sdk.masks import encode_mask
from label_studio_sdk.converter.brush import decode_rle
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from tvseg.errors import BadOption

# pycocotools predates NumPy's `copy` keyword.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def load_coco(directory, content):
    (directory / "coco.json").write_bytes(content)
    return COCO(directory / "coco.json")


def decode_coco_labels(coco, image):
    size = coco.imgs[image]["height"], coco.imgs[image]["width"]
    masks = map(coco.annToMask, coco.imgToAnns[image])
    return sum(
        (label * mask.astype(int) for label, mask in enumerate(masks, 1)), np.zeros(size, int)
    )


def test_coco_masks_match_pycocotools(results, export, tmp_path):
    for result in results:
        coco = load_coco(tmp_path, export("coco", result, label="cell"))
        assert np.array_equal(decode_coco_labels(coco, 1), result.labels)
        assert coco.getCatIds("cell") == [1]
        for label, annotation in coco.anns.items():
            expected = coco_mask.encode(np.asfortranarray(result.labels == label))
            assert annotation["segmentation"]["counts"] == expected["counts"].decode()
            assert annotation["bbox"] == coco_mask.toBbox(expected).tolist()
            assert annotation["area"] == coco_mask.area(expected)


def test_cvat_masks_match_its_sdk(results, export):
    for result in results:
        masks = (result.labels == label for label in range(1, result.count + 1))
        expected = [{"type": "mask", "points": encode_mask(mask)} for mask in masks]
        assert json.loads(export("cvat", result)) == {"shapes": expected}


def test_labelstudio_masks_decode_with_its_sdk(results, export):
    for result in results:
        (task,) = json.loads(export("labelstudio", result))
        brushes = task["predictions"][0]["result"]
        assert len(brushes) == result.count
        for label, brush in enumerate(brushes, 1):
            shape = brush["original_height"], brush["original_width"], 4
            rgba = decode_rle(brush["value"]["rle"]).reshape(shape)
            assert (rgba == 255 * (result.labels == label)[..., None]).all()


def test_labelstudio_url_escapes_file_name(results, export):
    result = replace(results[0], image=replace(results[0].image, name="a/b #1.png"))
    (task,) = json.loads(export("labelstudio", result, image_prefix="/data/local-files/?d="))
    assert task["data"]["image"] == "/data/local-files/?d=a/b%20%231.png"


def test_labelstudio_rejects_masks_over_size_limit(make_result, export):
    with pytest.raises(BadOption, match=r"1,000,000 regions.*format=coco"):
        export("labelstudio", make_result(np.arange(1, 1_000_001).reshape(1000, 1000)))
