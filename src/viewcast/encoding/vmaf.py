"""VMAF, Netflix's model of perceived quality, on separate views. FFmpeg's libvmaf computes it."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import av
import numpy as np
from av.filter import Graph

from viewcast.media.conversion import add_source
from viewcast.sphere.directions import Floats


class ViewPair(NamedTuple):
    """One view's 8-bit luma. VMAF forgives more in motion, which the following picture shows."""

    original: np.ndarray
    following: np.ndarray
    decoded: np.ndarray


def vmaf_scores(views: Sequence[ViewPair]) -> Floats:
    """Each view's VMAF, from 0 to 100. All have one size."""
    if not views:
        return np.zeros(0)
    with TemporaryDirectory() as scratch:
        log = Path(scratch, "vmaf.json")
        # The first picture of a stream counts as still, so the first view goes in twice.
        _run_filter([views[0], *views], log)
        frames = json.loads(log.read_bytes())["frames"]
    return np.array([frame["metrics"]["vmaf"] for frame in frames[1:]])


def _run_filter(views: Sequence[ViewPair], log: Path) -> None:
    """The filter writes its log when it is freed, which is when this function returns."""
    graph, like = Graph(), _as_frame(views[0].original, 0)
    graph.threads = 1
    decoded_in, original_in = add_source(graph, like), add_source(graph, like)
    # Every second picture is scored. Its motion is the lesser of that to either neighbour, so the
    # jump from the view before does not count.
    vmaf = graph.add("libvmaf", log_path=str(log), log_fmt="json", n_subsample="2")
    decoded_in.link_to(vmaf, 0, 0)
    original_in.link_to(vmaf, 0, 1)
    vmaf.link_to(graph.add("buffersink"))
    graph.configure()
    for number, view in enumerate(views):
        for source, first in ((decoded_in, view.decoded), (original_in, view.original)):
            source.push(_as_frame(first, 2 * number))
            source.push(_as_frame(view.following, 2 * number + 1))
    decoded_in.push(None)
    original_in.push(None)
    try:
        while True:
            graph.pull()
    except av.EOFError:
        return


def _as_frame(luma: np.ndarray, number: int) -> av.VideoFrame:
    grey = np.full((len(luma) // 2, luma.shape[1]), 128, np.uint8)
    frame = av.VideoFrame.from_ndarray(np.concatenate([luma, grey]), "yuv420p")
    frame.pts = number
    return frame
