"""Training a network with `sr`, and applying ours or a stranger's ONNX file."""

import numpy as np
import onnxruntime
import pytest
from distributed import Client
from PIL import Image
from support import computed, scene

import mi_dask
from mi_dask import InputError, SrSettings, Upscaler, UpscaleSettings
from mi_dask.networks.graph import INPUT, Graph
from mi_dask.superres.methods import tiles
from mi_dask.superres.network import training

COLOURS = np.dstack([scene(seed, (70, 90)) for seed in range(3)])


def write_network(path, channels=3, shape=None, gain=1.0):
    """Write a x2 network that blurs over 5 x 5 pixels, and gives each channel its own offset."""
    graph = Graph()
    kernel = np.full((4 * channels, 1, 5, 5), gain / 25)
    offsets = np.repeat(np.arange(channels) / 51, 4)
    padded = graph.add("Pad", INPUT, np.array([0, 0, 2, 2] * 2), mode="edge")
    cells = graph.add("Conv", padded, kernel, offsets, group=channels)
    graph.add("DepthToSpace", cells, blocksize=2, mode="CRD")
    shape = shape or ["images", channels, "height", "width"]
    path.write_bytes(graph.serialize("allocation", shape, ["n", channels, "h", "w"]))
    return path


@pytest.mark.parametrize("channels", [1, 3])
def test_a_strangers_network_is_tiled_without_seams(tmp_path, monkeypatch, channels):
    model = write_network(tmp_path / "theirs.onnx", channels)
    small = COLOURS[..., :channels]
    Image.fromarray(small.squeeze()).save(tmp_path / "in.png")
    monkeypatch.setattr(tiles, "SIDE", 32)
    settings = UpscaleSettings(images=tmp_path / "in.png", model=model, out=tmp_path / "out")
    assert not mi_dask.upscale(settings).notes
    planes = (small / 255).astype(np.float32).transpose(2, 0, 1)[None]
    (whole,) = onnxruntime.InferenceSession(model).run(None, {INPUT: planes})[0]
    found = np.atleast_3d(Image.open(tmp_path / "out/in.png"))
    np.testing.assert_allclose(found, (255 * whole.transpose(1, 2, 0)).clip(0, 255), atol=0.51)

    write_network(model, channels, gain=0.98)
    assert mi_dask.upscale(settings).rows[0][2] == "written"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": [1, 3, 64, 64]}, "dynamic height and width"),
        ({"channels": 4}, "1 or 3 channels, not 4"),
        ({"gain": 255}, "values from 0 to 1"),
        (None, "theirs.onnx cannot enlarge images"),
    ],
)
def test_a_network_that_cannot_work_is_refused(tmp_path, options, message):
    (model := tmp_path / "theirs.onnx").write_text("no network")
    with pytest.raises(InputError, match=message):
        Upscaler(write_network(model, **options) if options else model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 1, "noise": 5}, "needs --method network"),
        ({"scale": 1, "method": "network"}, "something to remove"),
        ({"network": "large"}, "needs --method network"),
        ({"patches": 3e9}, "only a network"),
    ],
)
def test_settings_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        SrSettings(**options)


@pytest.fixture
def small(scenes, tmp_path):
    pytest.importorskip("torch")
    options = {"train": scenes[0], "test": scenes[1], "out": tmp_path / "run", "patches": 1.5e6}
    return options | {"method": "bicubic,network", "network": "small"}


def gain_of(report):
    return report.value("shapes", "network", "psnr") - report.value("shapes", "bicubic", "psnr")


@pytest.mark.slow
def test_a_network_beats_bicubic_is_kept_and_is_exported(client, small, tmp_path):
    assert gain_of(mi_dask.sr(SrSettings(**small), client)) > 1
    assert computed(mi_dask.sr(SrSettings(**small), client)) == []
    with pytest.raises(InputError, match="its small network"):
        mi_dask.sr(SrSettings(**small | {"network": "medium"}), client)
    mi_dask.export(mi_dask.ExportSettings(run=small["out"], file=tmp_path / "ours.onnx"))
    stored, exported = (Upscaler(one) for one in (small["out"], tmp_path / "ours.onnx"))
    assert (stored.method, exported.scale) == ("network", 3)
    np.testing.assert_array_equal(stored.enlarge(COLOURS), exported.enlarge(COLOURS))


@pytest.mark.slow
def test_at_scale_1_it_removes_noise(client, small):
    assert gain_of(mi_dask.sr(SrSettings(**small, scale=1, photons=100), client)) > 4
    assert Upscaler(small["out"]).enlarge(COLOURS).shape == COLOURS.shape


@pytest.mark.slow
def test_interrupted_training_goes_on_to_the_same_network(small, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_STEPS_A_SEGMENT", 10)
    options, drawn, draw = small | {"patches": 3e5}, [], training.draw_crops

    def counted(*arguments):
        if len(drawn) == most:
            raise InputError("stopped")
        drawn.append(arguments)
        return draw(*arguments)

    with Client(processes=False, n_workers=1, dashboard_address=None) as here:
        whole = mi_dask.sr(SrSettings(**options | {"out": tmp_path / "whole"}), here)
        monkeypatch.setattr(training, "draw_crops", counted)
        most = 2
        with pytest.raises(InputError, match="stopped"):
            mi_dask.sr(SrSettings(**options), here)
        most = None
        resumed = mi_dask.sr(SrSettings(**options), here)
    assert len(drawn) == 4
    assert resumed.details["network"] == whole.details["network"]
    assert gain_of(resumed) == gain_of(whole)
