"""Saliency, audio and frames, cut and shrunk to what a network's `encode` takes."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from viewcast.errors import ViewcastError, option
from viewcast.media.content import Content, ContentLibrary
from viewcast.models.observations import VideoContext
from viewcast.models.signature import MapSource, MapWindow, Signature
from viewcast.sphere.directions import Floats, Ints
from viewcast.sphere.projections import resize
from viewcast.traces.clock import RATE_HZ, STEP_S
from viewcast.traces.viewing import Viewing

FROM_AUDIENCE = "audience"
NO_MAPS = "none"

_MOST_KEPT_CELLS = 300
_KEPT: WeakKeyDictionary[Content, dict[object, dict[int, Floats]]] = WeakKeyDictionary()


def kind_of(content: Content) -> str:
    """What a run records of the content that it was trained on."""
    return "without saliency" if content.saliency is None else content.kind


def content_for(library: ContentLibrary | None, viewings: Sequence[Viewing]) -> Content | None:
    """The content of these viewings' video, which must last as long and not be made of them."""
    if library is None:
        return None
    content = library.get(viewings[0].video)
    last = max(int(viewing.steps[-1]) for viewing in viewings)
    if last > len(content) + RATE_HZ:
        raise ViewcastError(
            f"{content.name} lasts {content.duration_s:.1f} s, but its traces run to "
            f"{last * STEP_S:.1f} s. Is it the same cut of the video?"
        )
    if own := next(filter(content.holds, viewings), None):
        raise ViewcastError(
            f"{content.name} was made from viewer {own.viewer!r}, and so shows their future. "
            f"Leave out {option('content')}: each viewer then gets maps of the others."
        )
    return content


def map_inputs(
    signature: Signature, kind: str, scene: VideoContext, presents: Ints
) -> dict[str, Floats]:
    """Each of the signature's map windows, around each of the `presents` (media steps).

    `kind` is what the run was trained on: "none", "audience", or the kind of its content.
    """
    arrays: dict[str, Floats] = {}
    for source, window in signature.maps.items():
        ahead = window.first + np.arange(window.steps)
        steps, places = np.unique(presents[:, None] + ahead, return_inverse=True)
        maps = np.zeros(
            (len(steps), window.rows, window.cols, 3)[: 4 if source == "frames" else 3], np.float32
        )
        if kind != NO_MAPS:
            _fill(maps, source, window, kind, scene, steps)
        arrays[source] = maps[places]
        if scene.live:
            arrays[source][:, ahead > 0] = 0
    return arrays


def _fill(
    maps: Floats, source: MapSource, window: MapWindow, kind: str, scene: VideoContext, steps: Ints
) -> None:
    stored = None if scene.content is None else getattr(scene.content, source)
    if scene.content is not None and stored is not None:
        held = (steps >= 0) & (steps < len(stored))
        small = _shrunk(scene.content, source, window, steps[held])
        maps[held] = small[:, :, ::-1] if scene.mirrored else small
    elif kind == FROM_AUDIENCE and source != "audio" and scene.audience is not None:
        for run in np.split(np.arange(len(steps)), np.flatnonzero(np.diff(steps) > 1) + 1):
            heat = scene.audience.maps(int(steps[run[0]]), len(run), window.rows, window.cols)
            maps[run] = heat[..., None] if source == "frames" else heat


def _shrunk(content: Content, source: MapSource, window: MapWindow, steps: Ints) -> Floats:
    """Stored maps at the window's size. Small ones are kept, as the next moment shares most."""
    stored = getattr(content, source)

    def shrink(wanted: Ints) -> Floats:
        full = np.moveaxis(stored[wanted].astype(np.float32), (1, 2), (-2, -1))
        small = np.moveaxis(resize(full, window.rows, window.cols), (-2, -1), (1, 2))
        return small / (255 if source == "frames" else 1)

    if window.rows * window.cols > _MOST_KEPT_CELLS or not len(steps):
        return shrink(steps)
    kept = _KEPT.setdefault(content, {}).setdefault((source, window.rows, window.cols), {})
    if missing := [step for step in steps.tolist() if step not in kept]:
        kept.update(zip(missing, shrink(np.array(missing)), strict=True))
    return np.array([kept[step] for step in steps.tolist()])
