"""A frozen, pretrained vision Transformer that reads a sphere as a mosaic of tangent patches."""

import inspect
import json
import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from viewcast.errors import ViewcastError, option
from viewcast.media.content import Pictures
from viewcast.sphere.projections import bilinear_taps, tangent_mosaic

DEFAULT_BACKBONE = "facebook/dinov2-small"
PATCH_GRID = (14, 28)

_REVISIONS = {DEFAULT_BACKBONE: "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
"""Pinned, so that every machine makes the same maps."""
_PREPROCESSOR_FILE = "preprocessor_config.json"
_NEEDED_FILES = ("config.json", _PREPROCESSOR_FILE, "model.safetensors")
_IMAGENET_COLOURS = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_CENTRED_COLOURS = {"image_mean": 0.5, "image_std": 0.5}

logger = logging.getLogger(__name__)


def _model_folder(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    if name.startswith(".") or Path(name).is_absolute():
        raise ViewcastError(f"{name} is not a folder. Give a model's folder, or its hub name.")
    from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache

    try:
        if revision := _REVISIONS.get(name):
            found: list[Any] = [
                hf_hub_download(name, file, revision=revision) for file in _NEEDED_FILES
            ]
        else:
            # A model that is here is used as it is, so that its maps never change by surprise.
            found = [try_to_load_from_cache(name, file) for file in _NEEDED_FILES]
        if all(isinstance(file, str) for file in found):
            return Path(found[0]).parent
        return Path(snapshot_download(name, allow_patterns=["*.json", "*.safetensors"]))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise ViewcastError(
            f"The model {name!r} cannot be downloaded ({type(error).__name__}). Check the name and "
            f"the network, give {option('backbone')} with a folder that holds it, or use "
            f"{option('saliency', 'motion')}."
        ) from error


def _colour_normalisation(folder: Path, model_type: str) -> dict[str, Any]:
    """The `image_mean` and `image_std` with which the model was trained."""
    file = folder / _PREPROCESSOR_FILE
    try:
        stated = json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError as error:
        raise ViewcastError(f"{file} is damaged. Copy or download it again.") from error
    if not stated.get("do_normalize", True):
        return {"image_mean": 0.0, "image_std": 1.0}
    is_dino = model_type.startswith("dino")  # All of that family use ImageNet's.
    if not (stated or is_dino):
        logger.warning(
            "%s has no %s, so colours are scaled to -1..1, as Google's ViTs take them.",
            *(folder, _PREPROCESSOR_FILE),
        )
    usual: dict[str, Any] = _IMAGENET_COLOURS if is_dino else _CENTRED_COLOURS
    return {key: stated.get(key, value) for key, value in usual.items()}


def _load_model(name: str, folder: Path, dtype: torch.dtype) -> Any:
    from safetensors import SafetensorError
    from transformers import AutoModel
    from transformers.utils import logging as transformers_logging

    # It would list the classifier's weights, which are left out on purpose, on every run.
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity(logging.ERROR)
    transformers_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    cure = "Give a ViT or DINOv2 model with config.json and model.safetensors."
    try:
        model, report = AutoModel.from_pretrained(
            folder,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise ViewcastError(f"{name} holds no model that can be loaded. {cure}") from error
    finally:
        transformers_logging.set_verbosity(verbosity)
    if (
        not hasattr(getattr(model, "embeddings", None), "cls_token")
        or model.main_input_name != "pixel_values"
    ):
        raise ViewcastError(f"{name} is a {model.config.model_type} model. {cure}")
    if any(not key.startswith("pooler") for key in report["missing_keys"]):
        raise ViewcastError(f"{name} lacks some of its weights. {cure}")
    return model.eval().requires_grad_(False)


class Backbone:
    """Loads by hub name or from a folder, and runs on a GPU if there is one."""

    def __init__(self, name: str = DEFAULT_BACKBONE) -> None:
        folder = _model_folder(name)
        self.name = name
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        fast_halves = self.device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
        self._dtype = torch.bfloat16 if fast_halves else torch.float32
        self._model = _load_model(name, folder, self._dtype).to(self.device)
        self.width: int = self._model.config.hidden_size
        self.rows: int = PATCH_GRID[0] * self._model.config.patch_size
        takes = inspect.signature(self._model.forward).parameters
        self._options = {key: True for key in ("interpolate_pos_encoding",) if key in takes}

        colours = _colour_normalisation(folder, self._model.config.model_type)
        self._mean = 255 * torch.tensor(colours["image_mean"], device=self.device)
        self._spread = 255 * torch.tensor(colours["image_std"], device=self.device)
        mosaic = tangent_mosaic(*PATCH_GRID, self._model.config.patch_size)
        self._indices, self._weights = (
            torch.from_numpy(part).flatten(1).T.contiguous().to(self.device)
            for part in bilinear_taps(mosaic, self.rows, 2 * self.rows)
        )

    @torch.no_grad()
    def __call__(self, pictures: Pictures) -> Tensor:
        """(n, 1 + 14·28, width): each picture's context token, then its patches row by row."""
        pixels = (torch.tensor(pictures, device=self.device) - self._mean) / self._spread
        by_place = pixels.permute(1, 2, 0, 3).reshape(2 * self.rows**2, -1)
        mosaic = torch.nn.functional.embedding_bag(
            self._indices, by_place, per_sample_weights=self._weights, mode="sum"
        )
        mosaic = mosaic.view(self.rows, 2 * self.rows, -1, 3).permute(2, 3, 0, 1)
        tokens = self._model(mosaic.to(self._dtype), **self._options).last_hidden_state.float()
        # Some models put register tokens between the two.
        context, patches = tokens[:, :1], tokens[:, -PATCH_GRID[0] * PATCH_GRID[1] :]
        if self._model.config.model_type.startswith("dino"):
            # DINO's class token resembles a picture's subject, so distance from it marks the sky.
            context = patches.mean(dim=1, keepdim=True)
        return torch.cat([context, patches], dim=1)
