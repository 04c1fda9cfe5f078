import json
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from media.media_files import ball_picture, miss_deg, write_media
from safetensors.torch import load_file, save_file

import viewcast as vc
from viewcast.media.saliency.backbone import Backbone
from viewcast.media.saliency.head import Head, HeadConfig, patch_scores
from viewcast.media.saliency.vit import VitSaliency


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A ViT with random weights."""
    from transformers import ViTConfig, ViTModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    folder = tmp_path_factory.mktemp("models") / "tiny"
    ViTModel(ViTConfig(**sizes, intermediate_size=16, image_size=16, patch_size=4)).save_pretrained(
        folder
    )
    return folder


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    pictures = [ball_picture(160 + 4 * step, 10) for step in range(16)]
    pictures = [np.where(each[..., :1] > 200, each, np.uint8(30)) for each in pictures]
    return write_media(tmp_path_factory.mktemp("videos") / "ball.mp4", pictures)


def test_a_backbone_from_a_folder(tiny, clip, tmp_path):
    (outcome,) = vc.analyze(clip, tmp_path, saliency="vit", backbone=tiny)
    content = outcome.content
    assert (content.kind, content.saliency.shape, content.frames.shape) == (
        "vit:tiny",
        (16, 96, 192),
        (16, 96, 192, 3),
    )
    assert max(miss_deg(content.saliency[step], 160 + 4 * step, 10) for step in range(16)) < 15


def test_the_default_model_finds_objects_and_turns_with_them(real_data):
    method = VitSaliency()
    assert method.kind == "vit"
    for yaw, pitch in ((175, 0), (-95, 0), (40, 65)):
        clip = np.stack([ball_picture(yaw + 6 * step, pitch, method.rows) for step in range(2)])
        assert miss_deg(method(clip)[1], yaw + 6, pitch) < 15


def test_scores_are_the_three_mean_squared_distances():
    tokens = torch.zeros(2, 393, 4)
    tokens[0, 6] = 2.0
    assert patch_scores(tokens)[0, 5].item() == pytest.approx(4 + 1 + (2 - 2 / 392) ** 2)
    assert torch.equal(Head(HeadConfig(backbone="any", width=4))(tokens), tokens)


def test_a_head_trains_without_labels_and_is_used(tiny, clip, tmp_path, cli):
    trained = cli("train-saliency", clip, "--backbone", tiny, "--steps", 8, "-o", tmp_path / "head")
    before, after = (
        float(trained.out.split(word)[0].split()[-1]) for word in (" before", " after")
    )
    assert after < before
    (plain,) = vc.analyze(clip, tmp_path / "a", saliency="vit", backbone=tiny)
    (headed,) = vc.analyze(clip, tmp_path / "b", saliency="vit", head=tmp_path / "head")
    assert headed.content.kind.startswith("vit:tiny+")
    assert 0 < np.abs(headed.content.saliency - plain.content.saliency).max() < 0.5

    with pytest.raises(vc.ViewcastError, match="was trained on"):
        VitSaliency(str(shutil.copytree(tiny, tmp_path / "other")), tmp_path / "head")
    config = tmp_path / "head/head.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 2}))
    with pytest.raises(vc.ViewcastError, match="newer format"):
        Head.load(tmp_path / "head")


def test_unusable_models_are_refused(tiny, tmp_path):
    with pytest.raises(vc.ViewcastError, match="not a folder"):
        VitSaliency(str(tmp_path / "absent"))
    folder = shutil.copytree(tiny, tmp_path / "model")
    weights = load_file(tiny / "model.safetensors")
    save_file(
        {k: v for k, v in weights.items() if "cls_token" not in k}, folder / "model.safetensors"
    )
    with pytest.raises(vc.ViewcastError, match="lacks some of its weights"):
        VitSaliency(str(folder))
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    with pytest.raises(vc.ViewcastError, match="safetensors"):
        VitSaliency(str(folder))


@pytest.fixture(scope="module")
def tiny_dino(tmp_path_factory):
    """A DINOv2 model with random weights, and no file that states its colours."""
    from transformers import Dinov2Config, Dinov2Model

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    folder = tmp_path_factory.mktemp("models") / "dino"
    Dinov2Model(Dinov2Config(**sizes, image_size=16, patch_size=4)).save_pretrained(folder)
    return folder


def test_dino_takes_imagenets_colours_without_being_told(tiny_dino, tmp_path):
    from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

    whole = shutil.copytree(tiny_dino, tmp_path / "whole")
    colours = {"image_mean": IMAGENET_DEFAULT_MEAN, "image_std": IMAGENET_DEFAULT_STD}
    (whole / "preprocessor_config.json").write_text(json.dumps(colours))
    pictures = ball_picture(0, 0, 56)[None]
    assert torch.equal(Backbone(str(tiny_dino))(pictures), Backbone(str(whole))(pictures))


@pytest.fixture
def hub(tiny_dino, tmp_path, monkeypatch):
    """Stands in for the hub's downloads. The cache has two models, without their colours."""
    for name in ("facebook--dinov2-small", "someone--other"):
        shutil.copytree(tiny_dino, tmp_path / f"models--{name}/snapshots/{'0' * 40}")
        (tmp_path / f"models--{name}/refs").mkdir()
        (tmp_path / f"models--{name}/refs/main").write_text("0" * 40)
    hub = Mock()
    hub.snapshot.return_value, hub.file.return_value = tiny_dino, str(tiny_dino / "config.json")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.snapshot_download", hub.snapshot)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", hub.file)
    return hub


def test_a_partial_cache_is_completed_once(hub, tmp_path):
    Backbone("someone/other")
    assert hub.snapshot.call_count == 1
    (snapshot,) = tmp_path.glob("models--someone--other/snapshots/*")
    (snapshot / "preprocessor_config.json").write_text("{}")
    Backbone("someone/other")
    assert hub.snapshot.call_count == 1


def test_the_default_model_is_pinned_with_its_colours(hub):
    Backbone()
    asked = {call.args[1]: call.kwargs["revision"] for call in hub.file.call_args_list}
    assert "preprocessor_config.json" in asked
    assert set(asked.values()) == {"ed25f3a31f01632728cabb09d1542f84ab7b0056"}


def test_a_model_that_cannot_be_downloaded(clip, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    run = cli("analyze", clip, "--saliency", "vit", "-o", tmp_path / "out")
    assert run.code == 1
    (line,) = run.err.splitlines()
    assert "'facebook/dinov2-small' cannot be downloaded" in line
    assert not (tmp_path / "out").exists()
