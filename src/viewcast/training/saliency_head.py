"""Training the PAVER-style saliency head on a user's videos, without labels."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import IO

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor

from viewcast.errors import ViewcastError
from viewcast.files import StrPath, check_folder
from viewcast.media.analysis import absolute_if_local
from viewcast.media.listing import media_files
from viewcast.media.saliency.backbone import DEFAULT_BACKBONE, PATCH_GRID, Backbone
from viewcast.media.saliency.head import CONFIG_FILE, Head, HeadConfig, consistency_loss
from viewcast.media.saliency.method import CLIP_STEPS, clips
from viewcast.media.video import Video
from viewcast.models.network import Recipe
from viewcast.training.budget import Budget, TrainingState
from viewcast.training.loop import accelerator, fit

RECIPE = Recipe(steps=300, batch_size=2, learning_rate=2e-3, weight_decay=0.01, averaging=0.95)
MAX_CLIPS = 600
_HELD_OUT_SHARE = 0.15
_MAX_HELD_OUT = 16


def _store_tokens(videos: list[Video], backbone: Backbone, file: IO[bytes]) -> int:
    """Run the frozen backbone once over clips spread through the videos, and count them."""
    all_clips = sum(video.expected_steps for video in videos) / CLIP_STEPS
    every = max(math.ceil(all_clips / MAX_CLIPS), 1)
    stored, console = 0, Console(stderr=True)
    for video in track(videos, "Reading", console=console, transient=True):
        for clip in islice(clips(video.pictures(backbone.rows)), 0, None, every):
            if len(clip) == CLIP_STEPS:
                file.write(backbone(clip).half().cpu().numpy().tobytes())
                stored += 1
    file.flush()
    return stored


def train_saliency_head(
    media: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    backbone: StrPath | None = None,
    projection: str | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
) -> TrainingState:
    """Write a head for `analyze(saliency="vit", head=output)`.

    Clips are one second long. The last 15% are held out, and choose the weights that are kept.

    Args:
        media: Videos, or folders of them.
        output: The head's folder.
        backbone: The ViT's hub name or folder, as in `analyze`.
        projection: Overrides the videos' tags, as in `analyze`.
        steps: Stop after this many updates. With no budget, 300.
        minutes: Stop after this time.
        seed: Decides the first weights and the batches.

    Returns:
        The curves, and the best held-out loss.

    Raises:
        ViewcastError: A video or the backbone cannot be read, or there are under two seconds.
    """
    budget = Budget(steps, minutes)
    check_folder(output, CONFIG_FILE)
    videos = [Video(path, projection) for path in media_files(media)]
    frozen = Backbone(absolute_if_local(backbone) or DEFAULT_BACKBONE)
    with tempfile.TemporaryFile() as file:
        total = _store_tokens(videos, frozen, file)
        if total < 2:
            raise ViewcastError("The videos hold under two whole seconds. Train on more.")
        shape = (total, CLIP_STEPS, 1 + PATCH_GRID[0] * PATCH_GRID[1], frozen.width)
        tokens = np.memmap(file, np.float16, "r", shape=shape)
        trained = total - max(round(_HELD_OUT_SHARE * total), 1)
        held_out = tokens[trained :: math.ceil((total - trained) / _MAX_HELD_OUT)]

        def batches(first_step: int, process: int) -> Iterator[dict[str, np.ndarray]]:
            for step in count(first_step):
                chosen = np.random.default_rng([seed, step, process]).integers(
                    trained, size=RECIPE.batch_size
                )
                yield {"tokens": tokens[chosen].astype(np.float32)}

        def loss(head: Head, batch: dict[str, Tensor]) -> Tensor:
            return consistency_loss(head, batch["tokens"])

        def validate(head: Head) -> float:
            device = next(head.parameters()).device
            each = (torch.tensor(clip, dtype=torch.float32, device=device) for clip in held_out)
            return float(np.mean([consistency_loss(head, clip).item() for clip in each]))

        torch.manual_seed(seed)
        head = Head(HeadConfig(backbone=frozen.name, width=frozen.width))
        state = fit(head, batches, loss, validate, RECIPE, budget=budget, seed=seed)
    if accelerator().is_main_process:
        head.cpu().save(output)
    return state
