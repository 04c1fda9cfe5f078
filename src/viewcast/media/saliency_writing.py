"""Replacing the saliency in a video's content folder."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from viewcast.files import StrPath
from viewcast.media.content import (
    DESCRIPTION_FILE,
    SALIENCY_SHAPE,
    Content,
    Description,
    check_same_length,
    folder_name,
    write_content,
)
from viewcast.sphere.directions import Floats

CHUNK_STEPS = 100


def write_saliency(
    output: StrPath, video: str, chunks: Iterable[Floats], description: Description
) -> Path:
    """Write (n, 96, 192) chunks as the video's saliency. Its frames and audio, if any, stay."""
    folder = Path(output, folder_name(video))
    with write_content(folder, description) as writer:
        kept = {}
        if (folder / DESCRIPTION_FILE).exists():
            earlier = Content.load(folder)
            others = [name for name in earlier.description.arrays if name != "saliency"]
            kept = {name: getattr(earlier, name) for name in others}
        kept_steps = len(earlier) if kept else None
        given_steps = 0
        for chunk in chunks:
            room = None if kept_steps is None else max(kept_steps - given_steps, 0)
            writer.append("saliency", chunk[:room])
            given_steps += len(chunk)
        if kept_steps is not None:
            check_same_length(f"The new saliency of {video!r}", given_steps, folder, kept_steps)
            missing = max(kept_steps - given_steps, 0)
            writer.append("saliency", np.zeros((missing, *SALIENCY_SHAPE)))
        for name, array in kept.items():
            writer.append(name, array)
    return folder
