"""The synthetic images and the training of `instances` and `membranes`."""

import numpy as np
import pytest
from scipy import ndimage

from tvseg.core.model_files import read_model
from tvseg.core.models import SHIPPED_DIRECTORY
from tvseg.segmentation.cells.network import Output
from tvseg_train.cells import layout, samples
from tvseg_train.cells.instance_network import OFFSET_RANGE, InstanceNetwork
from tvseg_train.cells.membrane_network import MembraneNetwork
from tvseg_train.cells.size_network import IS_DARK, SizeNetwork
from tvseg_train.cli import main


@pytest.mark.parametrize(("network", "sign"), [(InstanceNetwork, 1), (MembraneNetwork, -1)])
def test_samples_have_bright_polarity_and_consistent_targets(network, sign):
    rng, contrasts = np.random.default_rng(0), []
    for _ in range(30):
        sample = network.generate_sample(rng)
        targets, grey = sample[..., samples.TARGETS], sample[..., samples.RGB].mean(2)
        is_foreground = targets[..., Output.FOREGROUND] > 0
        np.testing.assert_array_equal(targets[..., Output.CENTRE] > 0, is_foreground)
        if 0.05 < is_foreground.mean() < 0.95:
            contrasts.append(grey[is_foreground].mean() - grey[~is_foreground].mean())
    assert np.mean(np.sign(contrasts) == sign) > 0.9


def test_offsets_point_at_the_centroid_in_every_orientation():
    rng, labels = np.random.default_rng(0), np.zeros((96, 96), np.int32)
    labels[10:19, 50:71] = 1
    offsets = samples.compute_offsets(labels) / OFFSET_RANGE + 0.5
    sample = samples.encode_sample(rng, labels[..., None], labels, 0, *offsets)
    centroids = set()
    for _ in range(40):
        targets = InstanceNetwork.sample_crop([sample], 96, rng)[..., samples.TARGETS]
        pixels = np.argwhere(targets[..., Output.FOREGROUND])
        stored = targets[*pixels.T][:, [Output.OFFSET_Y, Output.OFFSET_X]]
        assert np.abs(pixels + OFFSET_RANGE * (stored - 0.5) - pixels.mean(0)).max() < 0.1
        centroids.add(tuple(pixels.mean(0)))
    assert len(centroids) == 8


def test_size_crops_record_their_inversion():
    rng = np.random.default_rng(0)
    sample = np.zeros_like(SizeNetwork.generate_sample(rng))
    crops = np.array([SizeNetwork.sample_crop([sample], 96, rng) for _ in range(8)])
    np.testing.assert_array_equal(crops[..., 0], crops[..., IS_DARK])
    assert 0 < crops[..., IS_DARK].mean() < 1


def test_layout_of_discs_has_their_diameter_and_distances():
    discs = layout.generate_layout(
        np.random.default_rng(0), 20, 0.5, spread=0, elongation=0, spacing=1.2, roughness=0
    )
    assert np.bincount(discs.labels.ravel())[1:].max() == pytest.approx(np.pi * 100, rel=0.03)
    errors = np.abs(discs.depth - ndimage.distance_transform_edt(discs.labels))
    assert np.median(errors[discs.labels > 0]) < 0.6


@pytest.mark.parametrize("name", ["instances", "cell_size"])
def test_undertrained_network_is_exported_but_does_not_shadow_the_shipped_one(tmp_path, name):
    assert main(["--network", name, "--steps", "2", "-o", str(tmp_path)]) == 1
    assert not any(tmp_path.glob(f"{name}.*"))
    new, shipped = (
        read_model(directory, name).manifest
        for directory in (tmp_path / ".rejected", SHIPPED_DIRECTORY)
    )
    assert (new.inputs, new.outputs) == (shipped.inputs, shipped.outputs)
    assert "synthetic" in new.data[0]
