"""PAVER-style saliency: the patches that a pretrained ViT finds unlike their context."""

from pathlib import Path

import torch

from viewcast.errors import ViewcastError
from viewcast.files import StrPath
from viewcast.media.content import SALIENCY_SHAPE, Pictures
from viewcast.media.saliency.backbone import DEFAULT_BACKBONE, PATCH_GRID, Backbone
from viewcast.media.saliency.head import Head, patch_scores
from viewcast.sphere.directions import Floats
from viewcast.sphere.smoothing import blur, to_unit_range

_SPREAD_KAPPA = 20.0


class VitSaliency:
    """Scores the frozen tokens, or a trained head's. A head remembers its own backbone."""

    def __init__(self, backbone: str | None = None, head: StrPath | None = None) -> None:
        self._head = None if head is None else Head.load(head)
        trained_on = self._head.config.backbone if self._head else None
        name = backbone or trained_on or DEFAULT_BACKBONE
        self._backbone = Backbone(name)
        self.rows = self._backbone.rows
        short_name = Path(name).name
        self.kind = "vit" if short_name == Path(DEFAULT_BACKBONE).name else f"vit:{short_name}"
        if self._head:
            config = self._head.config
            if Path(config.backbone).name != short_name or config.width != self._backbone.width:
                raise ViewcastError(
                    f"{head} was trained on {trained_on}, not {name}. Use that backbone."
                )
            self.kind += f"+{self._head.fingerprint()}"
            self._head.to(self._backbone.device)

    @torch.no_grad()
    def __call__(self, clip: Pictures, before: Pictures | None = None) -> Floats:
        tokens = self._backbone(clip)
        scores = patch_scores(self._head(tokens) if self._head else tokens).square()
        grid = scores.view(-1, *PATCH_GRID).cpu().numpy()
        return to_unit_range(blur(grid, _SPREAD_KAPPA, SALIENCY_SHAPE))
