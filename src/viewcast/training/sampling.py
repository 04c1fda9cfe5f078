"""Endless batches of training windows, in which no viewer is ever part of their own audience."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count

import numpy as np

from viewcast.audience.sums import Audience
from viewcast.errors import ViewcastError
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.windows import Moments
from viewcast.models.inputs import into_frame, viewer_inputs
from viewcast.models.maps import FROM_AUDIENCE, map_inputs
from viewcast.models.network import Preset
from viewcast.models.observations import VideoContext, futures, observe, unbroken_runs
from viewcast.models.runner import Arrays
from viewcast.models.signature import Signature
from viewcast.sphere.directions import Ints, turn_matrices
from viewcast.traces.clock import HISTORY_STEPS, HORIZON_STEPS
from viewcast.traces.viewing import Viewing

_POOL_WINDOWS = 65_536
_POOL_BYTES = 400e6
_DIRECTIONS = {"history", "gaze", "future"}
_MIRROR = np.array([1.0, -1.0, 1.0])
_FIRST_POOL_BATCHES = 4
_DRAWS_A_POOL, _FEWEST_MOMENTS_A_DRAW = 32, 8
_DATASET_SIZE_POWER = 0.4
"""A dataset weighs its size to this power, as even a small one brings new people and content."""
_FEWEST_TARGETS, _MOST_TARGETS, _STEPS_OF_TARGETS = 2, 5, 600
"""A draw takes one more target for each time that a viewing fits into so many steps."""

_THIN_AUDIENCES = (0, 0, 0, 0, 0, 1, 1, 2, 3, 5, 8, 13)
"""The sizes that a thinned audience is drawn from."""
# How often each other hardship comes, as a share of the preset's `thin_audience`.
_NO_CONTENT, _LIVE, _JOINED_LATE, _SHORT_HISTORY = 1 / 5, 1 / 5, 1 / 3, 1 / 10


@dataclass(frozen=True, eq=False)
class _TrainingVideo:
    dataset: Dataset
    viewings: list[Viewing]
    targets: list[Viewing]
    """The viewings that are long enough to hold a window."""


class WindowSampler:
    """Draws a video, holds a few viewers out as targets, and makes the rest their audience.

    A batch has the signature's inputs and `future`, one row a window, and its maps, one row a
    moment; the windows of a moment are consecutive.
    """

    def __init__(
        self,
        datasets: Sequence[Dataset],
        signature: Signature,
        preset: Preset,
        maps: str,
        seed: int,
        withheld: Mapping[Dataset, frozenset[str]] | None = None,
    ) -> None:
        """The content of `withheld` videos is never shown."""
        self._withheld = withheld or {}
        self._signature, self._preset, self._maps, self._seed = signature, preset, maps, seed
        self._reads_audience = "ring" in signature.inputs or maps == FROM_AUDIENCE
        self._videos: list[_TrainingVideo] = []
        chances = []
        for dataset in datasets:
            videos = [
                _TrainingVideo(dataset, viewings, [v for v in viewings if len(_usable(v))])
                for viewings in dataset.viewings("train").values()
            ]
            sizes = np.array([sum(len(v.steps) for v in video.targets) for video in videos])
            if not sizes.any():
                raise ViewcastError(f"{dataset.traces.name} has no training viewing of over 5 s.")
            self._videos += videos
            chances.append(sizes / sizes.sum() ** (1 - _DATASET_SIZE_POWER))
        self._chances = np.concatenate(chances) / np.concatenate(chances).sum()
        self._everyone = lru_cache(maxsize=512)(self._build_audience)

    def __call__(self, first_step: int, process: int) -> Iterator[Arrays]:
        """The batches of one process from `first_step` on, the same at every call."""
        moments_per_batch = max(1, self._preset.batch_size // self._preset.viewers_per_moment)
        most_batches = max(1, int(self._most_pool_moments() / moments_per_batch))
        # Early pools are small, so that a short run does not wait for windows it will never use.
        batches, step = min(_FIRST_POOL_BATCHES, most_batches), 0
        for number in count():
            if step + batches > first_step:
                rng = np.random.default_rng([self._seed, process, number])
                pool = self._pool(batches * moments_per_batch, rng)
                shuffled = rng.permutation(batches * moments_per_batch).reshape(batches, -1)
                for moments in shuffled[max(0, first_step - step) :]:
                    yield self._batch(pool, moments)
            step += batches
            batches = min(2 * batches, most_batches)

    def _most_pool_moments(self) -> float:
        values_a_moment = sum(
            window.steps * window.rows * window.cols * (3 if name == "frames" else 1)
            for name, window in self._signature.maps.items()
        )
        bytes_a_moment = max(values_a_moment * np.float32().itemsize, 1)
        return min(_POOL_WINDOWS / self._preset.viewers_per_moment, _POOL_BYTES / bytes_a_moment)

    def _batch(self, pool: Arrays, moments: Ints) -> Arrays:
        """Maps keep a row for each moment, and all else gets a row for each of its viewers."""
        batch = {name: values[moments] for name, values in pool.items()}
        for name in batch.keys() - self._signature.maps.keys():
            batch[name] = batch[name].reshape(-1, *batch[name].shape[2:])
        return batch

    def _pool(self, moments: int, rng: np.random.Generator) -> Arrays:
        """Windows from enough draws that each batch mixes many videos and viewers."""
        per_draw = int(
            np.clip(moments / _DRAWS_A_POOL, _FEWEST_MOMENTS_A_DRAW, self._preset.moments_per_draw)
        )
        pool: Arrays = {}
        for start in range(0, moments, per_draw):
            for name, values in self._draw(min(per_draw, moments - start), rng).items():
                if name not in pool:
                    pool[name] = np.empty((moments, *values.shape[1:]), np.float32)
                pool[name][start : start + per_draw] = values
        return pool

    def _draw(self, moments: int, rng: np.random.Generator) -> Arrays:
        video = self._videos[rng.choice(len(self._videos), p=self._chances)]
        group = self._preset.viewers_per_moment
        mirrored = self._preset.mirror and bool(rng.integers(2))
        thin = self._preset.thin_audience
        # Short videos need more targets to fill a draw with windows that differ.
        extra_targets = _STEPS_OF_TARGETS // len(video.targets[0].steps)
        wanted = max(group, min(_FEWEST_TARGETS + extra_targets, _MOST_TARGETS))
        targets = [video.targets[i] for i in rng.permutation(len(video.targets))[:wanted]]
        audience = self._audience(video, targets, mirrored, rng) if self._reads_audience else None
        content = video.dataset.content_of(video.viewings) if self._signature.maps else None
        hidden = video.viewings[0].video in self._withheld.get(video.dataset, ())
        if rng.random() < thin * _NO_CONTENT or hidden:
            content = None
        scene = VideoContext(audience, content, live=rng.random() < thin * _LIVE, mirrored=mirrored)
        targets = [
            _joined_late(v, rng) if rng.random() < thin * _JOINED_LATE else v for v in targets
        ]
        if thin and rng.random() < thin:
            targets = [replace(viewing, gaze=None) for viewing in targets]
        chosen, order, steps = _choose(_mirror(targets, mirrored), moments, group, rng)

        cut_short = rng.random(order.size) < thin * _SHORT_HISTORY
        known = np.where(cut_short, rng.integers(1, HISTORY_STEPS, order.size), HISTORY_STEPS)
        observations = observe(chosen, scene, known)
        windows = viewer_inputs(self._signature, observations)
        windows["future"] = into_frame(self._signature, observations, futures(chosen))
        by_moment = {name: values[order] for name, values in windows.items()}
        drawn = by_moment | map_inputs(self._signature, self._maps, scene, steps)
        return _turned(drawn, self._signature, rng) if self._preset.turn else drawn

    def _audience(
        self,
        video: _TrainingVideo,
        targets: list[Viewing],
        mirrored: bool,
        rng: np.random.Generator,
    ) -> Audience | None:
        held_out = {viewing.viewer for viewing in targets}
        if rng.random() >= self._preset.thin_audience:
            own = [viewing for viewing in video.viewings if viewing.viewer in held_out]
            return self._everyone(video, mirrored).without(_mirror(own, mirrored))
        others = [viewing for viewing in video.viewings if viewing.viewer not in held_out]
        size = rng.choice(_THIN_AUDIENCES)
        few = [others[i] for i in rng.permutation(len(others))[:size]]
        return Audience().add(_mirror(few, mirrored)) if few else None

    @staticmethod
    def _build_audience(video: _TrainingVideo, mirrored: bool) -> Audience:
        return Audience().add(_mirror(video.viewings, mirrored))


def count_windows(viewings: Sequence[Viewing]) -> int:
    """An epoch: the samples with an unbroken 3 s before them and 5 s after, and at least one."""
    runs = (unbroken_runs(viewing.steps) for viewing in viewings)
    whole = ((behind >= HISTORY_STEPS) & (ahead >= HORIZON_STEPS) for behind, ahead in runs)
    return max(sum(int(each.sum()) for each in whole), 1)


def _usable(viewing: Viewing) -> Ints:
    """The samples that were really logged, and have an unbroken 5 s after them."""
    whole = unbroken_runs(viewing.steps)[1] >= HORIZON_STEPS
    return np.flatnonzero(whole if viewing.between_rows is None else whole & ~viewing.between_rows)


def _choose(
    targets: list[Viewing], moments: int, group: int, rng: np.random.Generator
) -> tuple[Moments, Ints, Ints]:
    """Windows by target, where each (moment, member of its group) is among them, and the steps."""
    usable = [viewing.steps[_usable(viewing)] for viewing in targets]
    steps: Ints = rng.choice(np.concatenate(usable), moments)
    present = np.stack([np.isin(steps, own) for own in usable], axis=1)
    # At each moment, those present in a random order. If they are too few, they repeat.
    ranked = np.argsort(rng.random(present.shape) - present, axis=1)
    owners = np.take_along_axis(ranked, np.arange(group) % present.sum(1, keepdims=True), 1)
    chosen: Moments = [
        (viewing, np.searchsorted(viewing.steps, steps[np.nonzero(owners == number)[0]]))
        for number, viewing in enumerate(targets)
    ]
    # `chosen` lists the windows by owner. This is the permutation that undoes that sorting.
    order: Ints = np.argsort(np.argsort(owners, axis=None, kind="stable"))
    return chosen, order.reshape(-1, group), steps


def _joined_late(viewing: Viewing, rng: np.random.Generator) -> Viewing:
    """Without a random part of its start, of up to two thirds."""
    return viewing.cut(slice(rng.choice(_usable(viewing)) * 2 // 3, None))


def _turned(drawn: Arrays, signature: Signature, rng: np.random.Generator) -> Arrays:
    """All that is in the video's frame, turned right by a whole number of each map's columns."""
    turns = math.gcd(*(window.cols for window in signature.maps.values())) or 360
    share = rng.integers(turns) / turns
    matrix = turn_matrices(np.array([math.tau * share]))[0]
    turned = {
        str(name): np.roll(drawn[name], round(share * window.cols), axis=3)
        for name, window in signature.maps.items()
    }
    if signature.frame == "video":
        turned |= {name: drawn[name] @ matrix for name in drawn.keys() & _DIRECTIONS}
    if "heading" in drawn:
        turned["heading"] = drawn["heading"] @ matrix[:2, :2].T
    return drawn | turned


def _mirror(viewings: list[Viewing], mirrored: bool) -> list[Viewing]:
    if not mirrored:
        return viewings
    return [
        replace(
            viewing,
            directions=viewing.directions * _MIRROR,
            gaze=None if viewing.gaze is None else viewing.gaze * _MIRROR,
            roll_deg=None if viewing.roll_deg is None else -viewing.roll_deg,
        )
        for viewing in viewings
    ]
