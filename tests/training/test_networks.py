import numpy as np
import pytest
import torch
from scipy import ndimage

from tvseg.smoothing.cae import HALO_PER_PASS
from tvseg.smoothing.cae_plus import NETWORK_RADIUS
from tvseg_train.cae import Cae
from tvseg_train.cae_plus import COLUMN_AXIS, CaePlus, _diffuse
from tvseg_train.export import convert_to_onnx, verify_graph
from tvseg_train.losses import (
    compute_colour_error,
    compute_concave_variation,
    compute_sobel_variation,
)


def build_perturbed_network(network_class):
    torch.manual_seed(0)
    network = network_class().eval()
    for values in network.state_dict().values():
        if values.is_floating_point():
            values += 0.02 * torch.randn_like(values)
    return network


def test_cae_has_the_parameter_count_of_the_paper():
    assert sum(weights.numel() for weights in Cae().parameters()) == (432 + 16) + 32 + (432 + 3)


@pytest.mark.parametrize("size", [(1, 1), (2, 7), (9, 4), (16, 16)])
def test_folded_cae_equals_the_original(size):
    network, image = build_perturbed_network(Cae), torch.rand(2, 3, *size)
    assert network(image).shape == image.shape
    torch.testing.assert_close(network.optimise_for_export()(image), network(image))


@pytest.mark.parametrize(
    ("network_class", "halo"), [(Cae, HALO_PER_PASS), (CaePlus, NETWORK_RADIUS)]
)
def test_halo_covers_the_receptive_field(network_class, halo):
    network, image = (
        build_perturbed_network(network_class).double(),
        torch.rand(1, 3, 132, 132).double(),
    )
    output = network(*network.get_inputs(image.requires_grad_()).values())
    output[..., 64:68, 64:68].square().sum().backward()
    receptive_field = image.grad.nonzero()[:, 2:]
    assert 64 - halo <= receptive_field.min() < 64
    assert 68 <= receptive_field.max() < 68 + halo


def test_cae_plus_preserves_flat_colours_with_any_weights():
    network, flat = build_perturbed_network(CaePlus), torch.rand(1, 3, 1, 1).expand(1, 3, 21, 30)
    torch.testing.assert_close(network(*network.get_inputs(flat).values()), flat)


def test_diffusion_conserves_the_sum_and_stops_at_zero_conductance():
    colours, conductance = torch.rand(1, 3, 1, 40), torch.ones(1, 1, 1, 40)
    conductance[..., 14] = 0
    diffused = _diffuse(colours, conductance, COLUMN_AXIS)
    for side in slice(0, 15), slice(15, 40):
        torch.testing.assert_close(diffused[..., side].sum(3), colours[..., side].sum(3))
        assert diffused[..., side].std(3).max() < 0.5 * colours[..., side].std(3).min()


def test_sobel_variation_matches_scipy():
    plane = np.random.default_rng(0).random((9, 12))
    expected = sum(np.abs(ndimage.sobel(plane, axis))[1:-1, 1:-1].mean() for axis in (0, 1))
    assert compute_sobel_variation(torch.from_numpy(plane)[None, None]).item() == pytest.approx(
        expected
    )


def test_concave_variation_of_a_step_is_below_a_ramp():
    ramp = torch.linspace(0, 1, 12).expand(1, 3, 4, 12)
    assert (
        compute_concave_variation(ramp.round()).mean()
        < 0.5 * compute_concave_variation(ramp).mean()
    )


def test_hue_error_is_weighted_above_brightness_error():
    errors = torch.tensor([[1.0, 1, 1], [1.5**0.5, -(1.5**0.5), 0]])[..., None, None]
    assert compute_colour_error(errors, 0 * errors).flatten().tolist() == pytest.approx([1, 3])


def test_verification_rejects_a_graph_with_other_weights():
    example = {"picture": torch.rand(1, 3, 9, 12)}
    graph = convert_to_onnx(
        Cae().eval().optimise_for_export(), example, {"smoothed": [1, 3, "height", "width"]}
    )
    assert b".py" not in graph
    with pytest.raises(AssertionError, match="disagree"):
        verify_graph(graph, build_perturbed_network(Cae))
