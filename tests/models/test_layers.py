import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates
from torch import nn

from viewcast.models.comparison.star_vp import StarVp
from viewcast.models.layers.attention import Block
from viewcast.models.layers.frames import frame_encoder
from viewcast.models.layers.recurrent import Recurrent
from viewcast.models.layers.spherical import SphereConv, SphereEncoder


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_recurrent_layers_equal_pytorchs_whole_or_step_by_step(kind):
    ours, theirs = Recurrent(kind, 3, 8, 2), getattr(nn, kind)(3, 8, 2, batch_first=True)
    nn.utils.vector_to_parameters(
        nn.utils.parameters_to_vector(ours.parameters()), theirs.parameters()
    )
    sequence = torch.randn(4, 6, 3)
    expected, _ = theirs(sequence)

    start, state = ours(sequence[:, :2])
    third, state = ours.step(sequence[:, 2], state)
    rest, _ = ours(sequence[:, 3:], state)
    torch.testing.assert_close(torch.cat([start, third[:, None], rest], dim=1), expected)


def test_a_block_equals_pytorchs_encoder_layer():
    ours = Block(16, heads=4)
    theirs = nn.TransformerEncoderLayer(16, 4, 32, dropout=0, batch_first=True, norm_first=True)
    projections = (ours.attention.query, ours.attention.key_value)
    theirs.self_attn.in_proj_weight.data = torch.cat([layer.weight for layer in projections])
    theirs.self_attn.in_proj_bias.data = torch.cat([layer.bias for layer in projections])
    theirs.self_attn.out_proj = ours.attention.out
    theirs.linear1, _, theirs.linear2 = ours.feed_forward
    tokens = torch.randn(3, 7, 16)
    torch.testing.assert_close(ours(tokens), theirs(tokens))
    torch.testing.assert_close(ours(tokens, keep=2), theirs(tokens)[:, -2:])


def test_point_attention_equals_projecting_every_point():
    attention = StarVp(width=12, heads=3, layers=1, rows=4, embed_points=False).spatial
    tokens, points = torch.randn(5, 12), torch.randn(5, 9, 4)
    query = attention.query(tokens).view(5, 3, 1, 4)
    key, value = points[:, None] @ attention.key.mT, points[:, None] @ attention.value
    found = nn.functional.scaled_dot_product_attention(query, key, value)
    torch.testing.assert_close(attention(tokens, points), attention.out(found.flatten(1)))


def test_kernels_follow_the_inverse_gnomonic_projection():
    rows, cols = 24, 48
    picture = np.random.default_rng(0).random((rows, cols))
    layer = SphereConv(1, 9, rows, cols)
    layer.kernel.weight.data, layer.kernel.bias.data = torch.eye(9), torch.zeros(9)
    read = layer(torch.tensor(picture)[..., None, None])[..., 0].detach().numpy()

    step = 2 * np.tan(np.pi / cols)
    up, right = np.meshgrid([step, 0, -step], [-step, 0, step], indexing="ij")
    for row, col in [(12, 20), (2, 0), (20, 47)]:
        latitude = np.pi / 2 - (row + 0.5) * np.pi / rows
        sin, cos = np.sin(latitude), np.cos(latitude)
        tap_latitude = np.arcsin((sin + up * cos) / np.sqrt(1 + up**2 + right**2))
        tap_row = (np.pi / 2 - tap_latitude) * rows / np.pi - 0.5
        tap_col = col + np.arctan2(right, cos - up * sin) * cols / (2 * np.pi)
        expected = map_coordinates(picture, [tap_row, tap_col], order=1, mode="grid-wrap")
        np.testing.assert_allclose(read[row, col], expected.ravel(), atol=1e-5)


def test_the_encoder_has_no_seam_and_keeps_pictures_apart():
    encoder, pictures = SphereEncoder([2, 4, 5], 8, 16), torch.rand(3, 8, 16, 2)
    features = encoder(pictures).unflatten(1, encoder.grid)
    turned = encoder(pictures.roll(4, dims=2)).unflatten(1, encoder.grid)
    torch.testing.assert_close(turned, features.roll(1, dims=2))
    torch.testing.assert_close(encoder(pictures[1:2])[0], features[1].flatten(0, 1))


def test_mobilenet_has_its_published_size():
    network = frame_encoder("mobilenet-v2", 32, 64, 10)[0]
    assert sum(weight.numel() for weight in network.parameters()) == 3_504_872


def test_a_pretrained_frame_encoder_stays_frozen(tmp_path):
    from transformers import ResNetConfig, ResNetModel

    ResNetModel(ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])).save_pretrained(
        tmp_path
    )
    encoder, pictures = frame_encoder(str(tmp_path), 16, 32, 6).train(), torch.rand(2, 3, 16, 32)
    # Batch statistics would make a picture's features depend on its neighbours.
    torch.testing.assert_close(encoder(pictures)[:1], encoder(pictures[:1]))
    assert sum(w.numel() for w in encoder.parameters() if w.requires_grad) == 8 * 6 + 6
    with pytest.raises(ValueError, match="cannot be loaded"):
        frame_encoder(str(tmp_path / "missing"), 16, 32, 6)
