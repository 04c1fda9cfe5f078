import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from viewcast import ViewcastError
from viewcast.models.diffvp.config import DiffVPConfig
from viewcast.models.diffvp.median import median_path
from viewcast.models.diffvp.model import DiffVP
from viewcast.models.diffvp.saliency import ConvGru, SaliencyEncoder, pooling_weights
from viewcast.models.diffvp.trunk import Ecte, MaskedAttention
from viewcast.sphere.directions import (
    from_yaw_pitch,
    geometric_median,
    great_circle_rad,
    grid_directions,
)
from viewcast.sphere.directions import normalize as unit
from viewcast.training.objective import batch_loss

TINY = {
    "channels": 8,
    "heads": 2,
    "feedforward": 8,
    "head_width": 8,
    "head_layers": 2,
    "map_rows": 4,
    "map_cols": 12,
    "samples": 2,
    "sample_steps": 2,
}
ROWS = [
    {"encoder": "transformer", "fusion": "none", "diffusion": False},
    {"encoder": "transformer", "fusion": "none"},
    {"fusion": "none"},
    {"encoder": "transformer", "fusion": "concat"},
    {"encoder": "transformer"},
    {},
    {"sampler": "ddpm"},
    {"dtw": "noise"},
]


def build(preset, **settings):
    torch.manual_seed(0)
    network = DiffVP(**DiffVP.presets[preset].config | TINY | settings)
    # The output layer starts at zero, which would hide all before it.
    torch.nn.init.normal_(network.denoiser.head.out.weight, std=0.3)
    return network


def batch(windows=4):
    torch.manual_seed(1)
    return {
        "history": normalize(torch.randn(windows, 15, 3), dim=-1),
        "heading": normalize(torch.randn(windows, 2), dim=-1),
        "future": normalize(torch.randn(windows, 25, 3), dim=-1),
        "saliency": torch.rand(windows, 40, 4, 12),
    }


def forecast(network, arrays):
    inputs = {name: arrays[name] for name in network.signature.inputs}
    if network.signature.maps:
        inputs["scene"] = network.encode(saliency=arrays["saliency"])
    return network(**inputs)["paths" if network.config.diffusion else "path"].detach()


@pytest.mark.parametrize("preset", ["paper", "small"])
@pytest.mark.parametrize("row", ROWS, ids=str)
def test_every_row_of_table_3_trains_all_its_weights_and_keeps_viewers_apart(preset, row):
    network, arrays = build(preset, **row), batch()
    with torch.autocast("cpu", torch.bfloat16, enabled=preset == "small"):
        batch_loss(network, arrays).backward()
    for name, weight in network.named_parameters():
        assert weight.grad.isfinite().all(), name
        reads_a_blank = name == "denoiser.enter.weight" and not network.config.diffusion
        assert weight.grad.any() or reads_a_blank, name
    together = forecast(network, arrays)
    assert together.shape == ((4, 2, 25, 3) if network.config.diffusion else (4, 25, 3))
    alone = forecast(network, {name: values[2:3] for name, values in arrays.items()})
    torch.testing.assert_close(alone[0], together[2], atol=1e-3, rtol=1e-3)


def test_the_paper_preset_has_the_published_settings():
    preset = DiffVP.presets["paper"]
    network = DiffVP(**preset.config)
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(1.96e6, rel=0.05)
    window = network.signature.maps["saliency"]
    assert (window.steps, window.rows, window.cols) == (40, 96, 192)
    assert (preset.learning_rate, preset.batch_size) == (1e-5, 8)
    assert (network.saliency.width, len(network.sampler.levels)) == (64, 50)


def test_the_trunk_runs_once_in_the_small_preset_and_at_every_step_in_the_papers():
    for preset, expected in (("small", 1), ("paper", 5)):
        network, calls = build(preset, sample_steps=5), []
        trunk = (network.conditioner or network.denoiser).trunk
        trunk.register_forward_hook(lambda *_, calls=calls: calls.append(1))
        forecast(network, batch())
        assert len(calls) == expected


def test_attention_agrees_with_pytorchs():
    ours, theirs = MaskedAttention(12, 3), torch.nn.MultiheadAttention(12, 3, batch_first=True)
    theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key_value.weight])
    theirs.in_proj_bias.data = torch.cat([ours.query.bias, ours.key_value.bias])
    theirs.out_proj.load_state_dict(ours.out.state_dict())
    a, b = torch.randn(2, 5, 12), torch.randn(2, 7, 12)
    torch.testing.assert_close(ours(a, b), theirs(a, b, b)[0])


def test_ectes_masks_are_the_same_as_attending_along_each_axis_alone():
    ecte, tokens = Ecte(DiffVPConfig(**TINY)), torch.randn(1, 3, 40, 8)
    masked = ecte.along_time(tokens.flatten(1, 2), ecte.same_coordinate).view(3, 40, 8)
    torch.testing.assert_close(masked, ecte.along_time(tokens[0]))
    masked = ecte.across_coordinates(tokens.flatten(1, 2), ecte.same_time).view(3, 40, 8)
    torch.testing.assert_close(
        masked, ecte.across_coordinates(tokens[0].swapaxes(0, 1)).swapaxes(0, 1)
    )


def test_the_conv_gru_has_no_seam():
    cell, maps, state = ConvGru(1, 4), torch.rand(2, 4, 8, 1), torch.randn(2, 4, 8, 4)
    torch.testing.assert_close(
        cell(maps.roll(3, 2), state.roll(3, 2)), cell(maps, state).roll(3, 2)
    )


def test_pooling_finds_a_peak_and_area_weights_do_not_over_count_the_poles():
    peak = from_yaw_pitch(130, 45)
    blob = np.exp(5 * (grid_directions(48, 96) @ peak - 1)).ravel()
    by_area, uniform = (pooling_weights(48, 96, 1, flag)[:, 0].numpy() @ blob for flag in (1, 0))
    np.testing.assert_allclose(unit(by_area), peak, atol=1e-3)
    assert unit(uniform)[2] > peak[2] + 0.05


def test_only_higher_harmonics_see_two_opposite_peaks():
    maps = torch.zeros(4, 16)
    maps[1:3, [2, 10]] = 1
    level = (pooling_weights(4, 16, 2, True) @ maps.flatten())[:2].norm(dim=0)
    assert level[0] < 1e-6
    assert level[1] > 0.05


def test_turning_the_features_is_turning_the_maps():
    encoder = SaliencyEncoder(DiffVPConfig(**TINY, harmonics=4, patch=5))
    maps = batch(1)["saliency"]
    # A viewer at a yaw of 60° sees everything two columns further left.
    heading = torch.tensor([[0.5, 0.75**0.5]])
    torch.testing.assert_close(encoder.turned(encoder(maps), heading), encoder(maps.roll(-2, 3)))


def test_only_future_saliency_is_kept_but_the_conv_gru_has_read_the_past():
    encoder, maps = SaliencyEncoder(DiffVPConfig(**TINY)), batch(1)["saliency"]
    features = encoder(maps)
    assert not features[:, :, :15].any()
    maps[:, 14] = 0
    assert not torch.allclose(encoder(maps)[:, :, 15], features[:, :, 15])


@pytest.mark.parametrize("dtw", ["path", "noise"])
def test_the_loss_is_eq_17(dtw):
    def loss(**settings):
        return batch_loss(build("paper", **settings), batch()).item()

    plain = loss(dtw="none")
    added = loss(dtw=dtw) - plain
    assert added > 0.01
    assert loss(dtw=dtw, dtw_weight=0.3) - plain == pytest.approx(3 * added, rel=1e-3)


def test_noise_mse_of_a_network_that_answers_zero_is_one():
    network = DiffVP(**TINY, dtw="none", fusion="none", noise_draws=16)
    assert batch_loss(network, batch()).item() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fusion": "sum"}, "fusion"),
        ({"patch": 3}, "patch"),
        ({"heads": 7}, "heads must divide"),
        ({"sample_steps": 501}, "sample_steps"),
        ({"samples": 0}, "samples"),
        ({"sampler": "distilled"}, "viewcast distill"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, words):
    with pytest.raises(ViewcastError, match=words):
        DiffVP(**settings)


@pytest.mark.parametrize("spread", [0.0, 0.02, 0.3, 1.0, 3.0])
def test_the_median_in_the_graph_is_the_benchmarks(spread):
    torch.manual_seed(2)
    scatter = spread * torch.randn(8, 32, 25, 3) * torch.rand(8, 32, 1, 1)
    paths = normalize(torch.tensor([1.0, 0, 0]) + scatter, dim=-1)
    ours, settled = (
        great_circle_rad(median[:, None], paths.numpy()).mean()
        for median in (median_path(paths).numpy(), geometric_median(paths.numpy(), 1, rounds=60))
    )
    assert ours == pytest.approx(settled, rel=2e-3, abs=1e-3)


def test_a_single_step_gives_each_viewer_what_it_gives_them_alone():
    network, arrays = build("small", sample_steps=1), batch()
    alone = forecast(network, {name: values[2:3] for name, values in arrays.items()})
    torch.testing.assert_close(alone[0], forecast(network, arrays)[2], atol=1e-4, rtol=0)
