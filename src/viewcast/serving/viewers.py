"""One viewer of the service: a tracker, fed with samples in the client's convention."""

import asyncio
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import blake2b
from itertools import compress

import numpy as np

from viewcast.errors import ViewcastError
from viewcast.forecasting.predictor import Predictor
from viewcast.logs.conventions import Convention
from viewcast.serving.messages import Sample
from viewcast.serving.videos import ServedVideo
from viewcast.sphere.directions import Floats, to_yaw_pitch

_CHECK_BYTES = 8
_TURN_SAMPLES = 64
"""After this many samples, other viewers get a turn."""
_MOST_WAITING = 32


class Viewer:
    """Checks one viewer's samples as they come, and hands them to a tracker in bulk.

    Args:
        predictor: The service's model.
        video: What the viewer is watching.
        convention: How the samples are written.
        state: What `state` gave for this viewer earlier, in any process.
        direction: "head", or "gaze" to follow each sample's gaze.
    """

    __slots__ = ("_convention", "_follows_gaze", "_waiting", "tracker", "video")

    def __init__(
        self,
        predictor: Predictor,
        video: ServedVideo,
        convention: Convention,
        state: str | None = None,
        direction: str = "head",
    ) -> None:
        self.video, self._convention = video, convention
        self._follows_gaze = direction == "gaze"
        self._waiting: list[Sample] = []
        self.tracker = predictor.track(state=self._opened(state) if state else None)

    async def take(self, samples: list[Sample]) -> None:
        """Check the samples now. An impossible one refuses all that came with it."""
        convention = self._convention
        if self._follows_gaze:
            samples = gaze_as_poses(convention, samples)
        if samples and not _plainly_valid(convention, samples):
            check_poses(convention, _poses(convention, samples))
        for start in range(0, len(samples), _TURN_SAMPLES):
            if start:
                await asyncio.sleep(0)
            # Converting a second's samples takes no longer than converting one, so they wait.
            self._waiting += samples[start : start + _TURN_SAMPLES]
            if len(self._waiting) >= _MOST_WAITING:
                self.catch_up()

    def catch_up(self) -> None:
        """Bring the tracker up to the newest sample, and to the video's newest audience."""
        samples, self._waiting = self._waiting, []
        observe = self.tracker.observe
        signature, convention = self.tracker.predictor.config.signature, self._convention
        with_roll = "roll" in signature.inputs
        gaze_field = f"gaze_{convention.fields[0]}"
        with_gaze = signature.reads_gaze and any(gaze_field in s for s in samples)
        if not (with_roll or with_gaze) and _plainly_valid(convention, samples):
            for s in samples:
                observe(max(s["time"], 0), s["yaw"], s["pitch"], clock=s.get("clock"))
        elif samples:
            poses = _poses(convention, samples)
            times = np.maximum(convention.seconds([s["time"] for s in samples]), 0).tolist()
            angles = np.transpose(to_yaw_pitch(convention.directions(poses))).clip(
                (-180, -90), (180, 90)
            )
            rolls = _rolls(convention, samples, poses) if with_roll else [0.0] * len(times)
            gazes = _gazes(convention, samples) if with_gaze else [None] * len(times)
            for s, time, (yaw, pitch), roll, gaze in zip(
                samples, times, angles.tolist(), rolls, gazes, strict=True
            ):
                observe(time, yaw, pitch, roll=roll, gaze=gaze, clock=s.get("clock"))
        self.tracker.scene = self.video.scene_at(self.tracker.time or 0.0)

    def reset(self) -> None:
        """Forget the viewer's past."""
        self._waiting = []
        self.tracker.reset()

    def state(self) -> str:
        """All that is known of the viewer, as text for the client to send back."""
        packed = self.tracker.state()
        return urlsafe_b64encode(self._check(packed) + packed).decode()

    def _opened(self, state: str) -> bytes:
        try:
            whole = urlsafe_b64decode(state)
        except ValueError:
            whole = b""
        if whole[:_CHECK_BYTES] != self._check(whole[_CHECK_BYTES:]):
            raise ViewcastError("state is damaged, or from another video. Start again without it.")
        return whole[_CHECK_BYTES:]

    def _check(self, packed: bytes) -> bytes:
        """Catches mix-ups. Anyone can compute it, so the tracker checks the numbers as well."""
        return blake2b(packed + self.video.id.encode(), digest_size=_CHECK_BYTES).digest()


def gaze_as_poses(convention: Convention, samples: list[Sample]) -> list[Sample]:
    """The samples with the gaze in the head's place, and without the blinks."""
    names = {name: f"gaze_{name}" for name in convention.fields}
    if samples and not any(sample.keys() >= set(names.values()) for sample in samples):
        raise ViewcastError(
            f"samples: this service follows the gaze. Send {', '.join(names.values())}, as null "
            "during a blink."
        )
    valid = convention.valid(_poses(convention, samples, "gaze_").reshape(-1, len(names)))
    return [
        {"time": s["time"], "clock": s.get("clock")} | {n: s[gaze] for n, gaze in names.items()}
        for s in compress(samples, valid)
    ]


def check_poses(convention: Convention, poses: Floats) -> None:
    """Refuse the first impossible pose, by its place among the samples."""
    valid = convention.valid(poses)
    if not valid.all():
        index = int(valid.argmin())
        raise ViewcastError(f"samples.{index}: {convention.explain(poses[index])}")


_PLAIN = {Convention(form, angles) for form in (None, "yaw-pitch") for angles in (None, "degrees")}


def _plainly_valid(convention: Convention, samples: list[Sample]) -> bool:
    """Whether the samples are fit for the tracker as they stand, which spares NumPy's overhead."""
    return convention in _PLAIN and all(
        -90 <= s["pitch"] <= 90 and -1e6 <= s["yaw"] <= 1e6 for s in samples
    )


def _poses(convention: Convention, samples: list[Sample], prefix: str = "") -> Floats:
    names = [prefix + name for name in convention.fields]
    return np.array([[s.get(name) for name in names] for s in samples], np.float64)


def _rolls(convention: Convention, samples: list[Sample], poses: Floats) -> list[float]:
    if convention.form == "quaternion":
        rolls = convention.quaternion_roll_deg(poses)
    else:
        rolls = convention.roll_deg([s.get("roll") or 0 for s in samples], poses)
    return list(map(float, rolls))


def _gazes(convention: Convention, samples: list[Sample]) -> list[tuple[float, float] | None]:
    """None where the eye tracker had lost the eye."""
    poses = _poses(convention, samples, "gaze_")
    valid = convention.valid(poses)
    yaw, pitch = to_yaw_pitch(convention.directions(poses[valid]))
    found = zip(yaw.tolist(), pitch.clip(-90, 90).tolist(), strict=True)
    return [next(found) if known else None for known in valid]
