import numpy as np
import pytest
import torch
from scipy.stats import vonmises_fisher
from torch.nn.functional import normalize

from viewcast.experiments.costs import count_flops
from viewcast.forecasting.onnx_runner import OnnxRunner
from viewcast.forecasting.torch_runner import TorchRunner
from viewcast.models.comparison.wu_aaai20 import von_mises_fisher
from viewcast.models.mda import euler_features
from viewcast.models.network import great_circle
from viewcast.models.registry import network_class
from viewcast.sphere.directions import from_yaw_pitch, grid_directions
from viewcast.training.export import export_onnx
from viewcast.training.objective import batch_loss

MODELS = ["mda", "pos-only", "track", "vpt360", "mftr", "star-vp", "wu-aaai20", "dvms"]


def build(name, preset="small", **settings):
    torch.manual_seed(0)
    kind = network_class(name)
    return kind(**kind.presets[preset].config | settings)


def size(name, preset, **settings):
    with torch.device("meta"):
        return sum(weight.numel() for weight in build(name, preset, **settings).parameters())


def pulled_to_a_spot(network, yaws=(-90, 90, -90, 90)):
    """Viewers who all face the front, and turn to a bright spot that every map shows."""
    spots = from_yaw_pitch(np.array(yaws), 10)
    history = from_yaw_pitch(np.zeros((len(spots), 15)), np.linspace(5, 0, 15))
    future = from_yaw_pitch(np.outer(yaws, np.minimum(np.arange(1, 26) / 10, 1)), 0)
    batch = {"history": history, "gaze": history, "roll": 0 * history[..., 0], "future": future}
    for name, window in network.signature.maps.items():
        cosines = np.einsum("ni,rci->nrc", spots, grid_directions(window.rows, window.cols))
        maps = np.exp(6 * (cosines - 1))[:, None].repeat(window.steps, axis=1)
        batch[name] = maps[..., None].repeat(3, axis=-1) if name == "frames" else maps
    return {name: torch.tensor(values, dtype=torch.float32) for name, values in batch.items()}


def forecast(runner, signature, batch):
    arrays = {name: values.numpy() for name, values in batch.items()}
    inputs = {name: arrays[name] for name in signature.inputs}
    if signature.maps:
        inputs["scene"] = runner.encode({name: arrays[name] for name in signature.maps})
    return {name: torch.tensor(values) for name, values in runner.forward(inputs).items()}


def fit(network, batch, steps):
    optimizer = torch.optim.Adam(network.parameters(), 6e-3, betas=(0.7, 0.9), fused=True)
    network.train()
    for _ in range(steps):
        optimizer.zero_grad()
        batch_loss(network, batch).backward()
        optimizer.step()
    return network.eval()


def long_od(network, batch):
    path = forecast(TorchRunner(network), network.signature, batch)["path"]
    return great_circle(path, batch["future"])[:, 10:].mean()


@pytest.mark.parametrize("name", MODELS)
def test_every_model_learns_from_its_inputs(name):
    network = build(name)
    # With maps, the histories are alike, so only the maps can tell which way a viewer turns.
    batch = pulled_to_a_spot(network, (-90, 90) * 2 if network.signature.maps else (90, 90))
    assert long_od(network, batch) == pytest.approx(np.pi / 2, abs=0.3)
    assert long_od(fit(network, batch, 40), batch) < 0.5
    assert all(weight.grad is not None for weight in network.parameters())


@pytest.mark.parametrize("name", ["mda", "track", "dvms"])
def test_the_shared_layers_export_for_any_batch_size(name, tmp_path):
    """benchmarks/leaderboard_presets.py checks every model, at both presets."""
    network = build(name, width=8, layers=2 if name == "dvms" else 1)
    batch = pulled_to_a_spot(network, (-90, 20, 50, 170, 0))
    batch["history"] = normalize(batch["history"] + torch.randn(5, 15, 3), dim=-1)
    export_onnx(fit(network, batch, 3), batch, tmp_path / "model.onnx", "")
    exported = OnnxRunner(tmp_path / "model.onnx", threads=1)
    for rows in (1, 5):
        some = {key: values[:rows] for key, values in batch.items()}
        outputs = [
            forecast(run, network.signature, some) for run in (exported, TorchRunner(network))
        ]
        torch.testing.assert_close(*outputs, atol=1e-4, rtol=0)


def test_paper_presets_have_the_published_sizes():
    assert size("dvms", "paper") == pytest.approx(110e3, rel=0.01)
    assert size("vpt360", "paper") == pytest.approx(3.2e6, rel=0.01)
    assert size("mda", "paper") <= size("mftr", "paper") / 2


def test_flops_include_the_fused_lstm():
    network = build("pos-only", "paper")
    per_step = 2 * 4 * 256 * ((3 + 256) + (256 + 256))
    assert count_flops(network, pulled_to_a_spot(network)) == (40 * per_step + 25 * 2 * 256 * 3, 0)


def test_dvms_covers_both_ways_that_a_viewer_may_turn():
    network = build("dvms")
    batch = pulled_to_a_spot(network)
    paths = forecast(TorchRunner(fit(network, batch, 40)), network.signature, batch)["paths"]
    assert great_circle(paths, batch["future"][:, None]).mean(-1).amin(-1).max() < 0.4


def test_mftr_looks_at_the_larger_patch_of_tiles_and_not_between_two():
    network = build("mftr")
    large, small = (torch.tensor(from_yaw_pitch(*at)).float() for at in ((175, 20), (40, -60)))
    chances = (network.tiles @ large > 0.65) | (network.tiles @ small > 0.85)
    assert great_circle(network.best_viewport(chances.float()), large).rad2deg() < 8


def test_von_mises_fisher_matches_scipy():
    directions = grid_directions(4, 8).reshape(-1, 3)
    ours = von_mises_fisher(torch.tensor(directions[:, 2]), torch.tensor(3.0))
    expected = 4 * np.pi * vonmises_fisher([0, 0, 1], 3).pdf(directions)
    np.testing.assert_allclose(ours, expected, rtol=1e-5)


def test_mda_reads_the_sines_and_cosines_of_euler_angles():
    angles = np.random.default_rng(0).uniform((-180, -89, -180), (180, 89, 180), (20, 3))
    radians = np.radians(angles)
    found = euler_features(torch.tensor(from_yaw_pitch(*angles.T[:2])), torch.tensor(radians[:, 2]))
    expected = np.stack([np.cos(radians), np.sin(radians)], axis=-1).reshape(20, 6)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"visual": "none"},
        {"visual": "frames", "audio": False},
        {"refinement": False},
        {"cross_attention": False, "one_transformer": False},
    ],
)
def test_mda_learns_with_any_part_left_out(settings):
    network = build("mda", modality_dropout=0, rows=16, **settings)
    # Blind to the maps, the least error is 60°, or 1.05 rad.
    batch = pulled_to_a_spot(network, (-60, 60, -60, 60))
    assert long_od(fit(network, batch, 50), batch) < 0.5


def test_mda_ignores_audio_if_it_trained_on_silence():
    network = build("mda")
    loud = pulled_to_a_spot(network)
    silent = loud | {"audio": 0 * loud["audio"]}
    fit(network, silent, 3)
    assert long_od(network, loud) == long_od(network, silent)
    fit(network, loud, 1)
    assert long_od(network, loud) != long_od(network, silent)


def test_mda_reads_no_future_map_unless_asked():
    for ahead in (0, 15):
        windows = build("mda", ahead=ahead).signature.maps.values()
        assert [window.first + window.steps - 1 for window in windows] == [ahead, ahead]
