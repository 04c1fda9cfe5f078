"""Seeded scenes: one moving target after another, some of them heard before they are seen."""

from dataclasses import dataclass

import numpy as np

from viewcast.errors import ViewcastError
from viewcast.sphere.directions import Directions, Floats, from_yaw_pitch
from viewcast.traces.clock import MAX_MEDIA_TIME_S

HEARD_FIRST_SHARE = 0.5


@dataclass(frozen=True)
class Target:
    """An object that drifts in yaw and bobs in pitch, and draws viewers while it lasts.

    Attributes:
        start_s, end_s: When it appears and goes, in seconds of media time.
        yaw_deg, pitch_deg: Where it starts. Yaw grows to the right, and pitch upward.
        yaw_speed_deg_s: Its drift.
        bob_deg: How far it moves above and below `pitch_deg`.
        hidden_s: For how long after its start it can only be heard.
        tone_hz: The pitch of its sound, or None if it is silent.
        radius_deg: Its size.
        hue: Its colour, from 0 to 1 round the colour wheel.
    """

    start_s: float
    end_s: float
    yaw_deg: float
    pitch_deg: float
    yaw_speed_deg_s: float = 0.0
    bob_deg: float = 0.0
    hidden_s: float = 0.0
    tone_hz: float | None = 440.0
    radius_deg: float = 11.0
    hue: float = 0.0

    def yaw_pitch(self, times_s: Floats) -> tuple[Floats, Floats]:
        """Its yaw and pitch in degrees at these media times."""
        age = times_s - self.start_s
        yaw = self.yaw_deg + self.yaw_speed_deg_s * age
        return yaw, self.pitch_deg + self.bob_deg * np.sin(age)

    def directions(self, times_s: Floats) -> Directions:
        """Its unit vectors at these media times."""
        return from_yaw_pitch(*self.yaw_pitch(times_s))


@dataclass(frozen=True)
class Scene:
    """Moving targets over a still landscape.

    Attributes:
        seconds: The scene's length.
        targets: In the order of their start.
        seed: Decides the landscape and the background hiss.
    """

    seconds: float
    targets: tuple[Target, ...]
    seed: int = 0

    def active(self, from_s: float, to_s: float) -> list[Target]:
        """The targets that can be seen or heard at some time in this span."""
        return [t for t in self.targets if t.start_s <= to_s and from_s < t.end_s]


def _generate_scene(seconds: float, random: np.random.Generator) -> Scene:
    landscape = int(random.integers(2**31))
    targets: list[Target] = []
    start, yaw = 0.0, random.uniform(-180, 180)
    while start < seconds:
        heard_first = random.random() < HEARD_FIRST_SHARE
        sounding = heard_first or random.random() < 0.5
        target = Target(
            start_s=start,
            end_s=start + random.uniform(4.5, 8.0),
            yaw_deg=yaw,
            pitch_deg=float(np.clip(random.normal(0, 14), -35, 35)),
            yaw_speed_deg_s=random.choice([-1, 1]) * random.uniform(3, 10),
            bob_deg=random.uniform(-6, 6),
            hidden_s=random.uniform(2.0, 3.0) if heard_first else 0.0,
            tone_hz=random.uniform(220, 880) if sounding else None,
            radius_deg=random.uniform(9, 14),
            hue=random.random(),
        )
        targets.append(target)
        start = target.end_s
        yaw += target.yaw_speed_deg_s * (target.end_s - target.start_s) + random.uniform(50, 310)
    return Scene(seconds, tuple(targets), landscape)


def generate_scenes(videos: int, seconds: float, seed: int = 0) -> dict[str, Scene]:
    """Make random scenes. Asking for more videos or seconds keeps the earlier ones as they were.

    Args:
        videos: How many scenes.
        seconds: The length of each, from 1 s to 48 h.
        seed: Decides every random choice.

    Returns:
        The scenes by video id.

    Raises:
        ViewcastError: An argument is out of range.

    Example:
        >>> list(generate_scenes(videos=2, seconds=10))
        ['scene-000', 'scene-001']
    """
    if videos < 1 or not 1 <= seconds <= MAX_MEDIA_TIME_S or seed < 0:
        raise ViewcastError(
            f"Cannot generate {videos} scenes of {seconds} s from seed {seed}. Ask for at least "
            "one scene, of 1 s to 48 h, and a seed of 0 or more."
        )
    return {
        f"scene-{index:03d}": _generate_scene(seconds, np.random.default_rng([seed, index, 0]))
        for index in range(videos)
    }
