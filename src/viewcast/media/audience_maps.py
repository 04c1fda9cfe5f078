"""Saliency from where earlier viewers looked."""

from pathlib import Path

from viewcast.audience.sums import Audience
from viewcast.files import StrPath
from viewcast.media.content import SALIENCY_SHAPE, Description
from viewcast.media.saliency_writing import CHUNK_STEPS, write_saliency
from viewcast.traces.fingerprints import opening_fingerprint, whole_fingerprint
from viewcast.traces.table import Traces


def audience_maps(traces: Traces, output: StrPath) -> list[Path]:
    """Write where all these viewers looked, as each video's saliency.

    The maps give away these viewers' own futures, so they serve only for other viewers.

    Args:
        traces: The viewers.
        output: The folder in which each video has its content folder.

    Returns:
        The videos' folders.
    """
    folders = []
    for video in traces.videos:
        viewings = traces.viewings(video)
        audience = Audience(video).add(viewings)
        steps = max(int(viewing.steps[-1]) for viewing in viewings) + 1
        chunks = (
            audience.maps(first, min(CHUNK_STEPS, steps - first), *SALIENCY_SHAPE)
            for first in range(0, steps, CHUNK_STEPS)
        )
        prints = (of(v) for v in viewings for of in (whole_fingerprint, opening_fingerprint))
        members = sorted(each for each in prints if each is not None)
        description = Description(kind="audience", members=members)
        folders.append(write_saliency(output, video, chunks, description))
    return folders
