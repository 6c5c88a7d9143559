"""The network's graph, crops and optimiser, each against a second route."""

import numpy as np
import pytest
from scipy import ndimage
from support import scene

from mi_dask.networks.session import open_session
from mi_dask.runtime.identity import content_digest
from mi_dask.superres.methods.degradation import Degradation
from mi_dask.superres.methods.network import applying, crops
from mi_dask.superres.methods.network.graph import reach_of, write_graph
from mi_dask.superres.methods.network.layers import Layers, Size, bicubic_kernel
from mi_dask.superres.methods.resize import enlarge_bicubic

SMALL = (scene(0, (30, 34)) / 255).astype(np.float32)


def random_layers(scale):
    start = Layers.start(Size(2, 6), scale, rng := np.random.default_rng(0))
    noisy = (
        one + 0.05 * rng.standard_normal(one.shape, np.float32) for one in vars(start).values()
    )
    return Layers(*noisy)


def session_of(layers):
    return open_session(graph := write_graph(layers), content_digest(graph))


def detail_by_scipy(layers, small, scale):
    def convolve(maps, matrix, side, mode):
        kernels = matrix[:, :-1].reshape(len(matrix), -1, side, side)
        sums = [
            sum(ndimage.correlate(m, k, mode=mode) for m, k in zip(maps, own, strict=True))
            for own in kernels
        ]
        return np.array(sums) + matrix[:, -1, None, None]

    first = layers.first[0].copy()
    first[:, :-1] = 8 * (first[:, :-1] - first[:, :-1].mean(axis=1, keepdims=True))
    maps = convolve([small], first, 5, "nearest")
    for matrix in (*layers.hidden, *layers.last):
        maps = convolve(np.maximum(maps, 0.1 * maps), matrix, 3, "constant")
    large = np.empty((scale * small.shape[0], scale * small.shape[1]))
    for number, plane in enumerate(maps):
        large[number // scale :: scale, number % scale :: scale] = plane / 8
    return large


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_the_graph_adds_its_layers_to_the_bicubic_enlargement(scale):
    layers, inner = random_layers(scale), np.s_[2 * scale : -2 * scale, 2 * scale : -2 * scale]
    found = applying.GreyNetwork(session_of(layers), scale, 0).enlarge(SMALL)
    expected = enlarge_bicubic(SMALL, scale) + detail_by_scipy(layers, SMALL, scale)
    np.testing.assert_allclose(found[inner], expected[inner], atol=1e-5)
    assert applying.measure(session_of(layers)) == (scale, reach_of(layers) + 1)


@pytest.mark.parametrize("shape", [(40, 50), (13, 30)])
def test_crops_of_both_sizes_show_the_same_place(shape):
    small = np.random.default_rng(0).random(shape, np.float32)
    views = iter(lambda: (enlarge_bicubic(small, 3), small), None)
    smalls, larges = crops.draw_crops(views, 10, 3, np.random.default_rng(0))
    windows = np.lib.stride_tricks.sliding_window_view(smalls[:, 0], (5, 5), axis=(1, 2))
    expected = np.einsum("nyxab,cab->ncyx", windows, bicubic_kernel(3)[:, 0])
    np.testing.assert_allclose(larges[..., 2:-2, 2:-2], expected[..., 2:-2, 2:-2], atol=1e-5)


def test_binning_averages_and_shot_noise_grows_with_the_light():
    rng, large = np.random.default_rng(0), np.repeat([0.1, 0.9], 400 * 200).reshape(400, 400)
    binned = Degradation(2, binning=True).apply(SMALL, False, rng)
    expected = (SMALL[::2, ::2] + SMALL[1::2, ::2] + SMALL[::2, 1::2] + SMALL[1::2, 1::2]) / 4
    np.testing.assert_allclose(binned, expected, atol=1e-6)
    noisy = Degradation(2, binning=True, photons=(50, 150)).typical().apply(large, False, rng)
    halves = noisy.reshape(2, -1)
    np.testing.assert_allclose(halves.mean(axis=1), [0.1, 0.9], rtol=0.01)
    np.testing.assert_allclose(halves.var(axis=1), [0.001, 0.009], rtol=0.05)


@pytest.mark.slow
def test_torch_trains_the_network_that_the_graph_applies():
    torch = pytest.importorskip("torch")
    from mi_dask.superres.methods.network.training import detail

    layers = random_layers(2)
    padded = torch.tensor(np.pad(SMALL, 2, "edge"))[None, None]
    found = torch.pixel_shuffle(detail(list(map(torch.tensor, vars(layers).values())), padded), 2)
    np.testing.assert_allclose(found[0, 0], detail_by_scipy(layers, SMALL, 2), atol=1e-5)


@pytest.mark.slow
def test_soap_solves_a_rotated_ill_conditioned_problem_that_adam_does_not():
    torch = pytest.importorskip("torch")
    from mi_dask.superres.methods.network import soap

    torch.manual_seed(0)
    inputs = torch.linalg.qr(torch.randn(20, 20)).Q * torch.logspace(0, -3, 20)
    wanted, ours, theirs = torch.randn(1, 8, 20), torch.zeros(1, 8, 20), torch.zeros(1, 8, 20)
    state, adam = soap.start(ours), torch.optim.Adam([theirs], betas=(0.9, 0.95))
    for step in range(1, 601):
        adam.param_groups[0]["lr"] = rate = 0.05 * (1 - step / 600)
        ours -= rate * soap.direction(state, (ours - wanted) @ inputs @ inputs.T, step)
        theirs.grad = (theirs - wanted) @ inputs @ inputs.T
        adam.step()
    assert (ours - wanted).norm() < 0.3 * (theirs - wanted).norm()
