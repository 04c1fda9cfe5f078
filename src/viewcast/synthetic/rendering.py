"""What a scene looks and sounds like."""

import colorsys
from collections.abc import Iterator

import numpy as np

from viewcast.media.ambisonics import panning_gains
from viewcast.media.content import Pictures
from viewcast.sphere.directions import Floats, from_yaw_pitch, grid_directions
from viewcast.sphere.smoothing import blur
from viewcast.synthetic.scene import Scene, Target
from viewcast.synthetic.texture import Texture

_SKY, _GROUND = np.array([135, 165, 200]), np.array([95, 110, 80])
_ROCKS = 5
_TONE_LEVEL, _HISS_LEVEL = 0.1, 3e-4
_FADE_S = 0.02


def _landscape(seed: int, rows: int) -> tuple[Pictures, Floats]:
    """Mottled sky and ground with a few dull rocks, and each pixel's share of sky."""
    random = np.random.default_rng(seed)
    directions = grid_directions(rows, 2 * rows)
    mottle = blur(random.normal(size=(24, 48)), 150.0, (rows, 2 * rows))[..., None]
    above = 0.5 + 0.5 * np.tanh(12 * directions[..., 2:] + mottle)
    picture = _GROUND + above * (_SKY - _GROUND) + 9 * mottle
    for rock in from_yaw_pitch(random.uniform(-180, 180, _ROCKS), random.uniform(-35, 5, _ROCKS)):
        picture[directions @ rock > np.cos(np.radians(random.uniform(4, 8)))] *= 0.75
    return np.asarray(np.clip(picture, 0, 255), np.uint8), above


def _paint(picture: Pictures, directions: Floats, target: Target, time_s: float) -> None:
    """A ball of rings that flow outward, so that it changes even while it moves slowly."""
    cos = directions @ target.directions(np.array(time_s)).astype(np.float32)
    radius = np.radians(target.radius_deg)
    inside = cos > np.cos(radius)
    phase = 1.5 * np.arccos(np.minimum(cos[inside], 1)) / radius - 1.5 * time_s
    rings = 0.7 + 0.3 * np.cos(2 * np.pi * phase)
    picture[inside] = 255 * rings[:, None] * colorsys.hsv_to_rgb(target.hue, 0.85, 1)


def render_pictures(
    scene: Scene, rows: int, rate_hz: float, textured: bool = False
) -> Iterator[Pictures]:
    """(rows, 2·rows, 3) RGB equirectangular pictures, from media time 0. See `write_scene`."""
    landscape, sky_share = _landscape(scene.seed, rows)
    texture = Texture(scene.seed, sky_share) if textured else None
    directions = grid_directions(rows, 2 * rows).astype(np.float32)
    for index in range(round(scene.seconds * rate_hz)):
        time_s = index / rate_hz
        picture = texture.over(landscape, time_s) if texture else landscape.copy()
        for target in scene.active(time_s, time_s):
            if time_s >= target.start_s + target.hidden_s:
                _paint(picture, directions, target, time_s)
        yield picture


def render_sound(scene: Scene, rate_hz: int, first: int, count: int) -> Floats:
    """(count, 4) AmbiX samples from sample `first` on: the targets' tones over a diffuse hiss."""
    times_s = (first + np.arange(count)) / rate_hz
    hiss = np.random.default_rng([scene.seed, first]).random((4, count), np.float32) - 0.5
    channels = hiss * (_HISS_LEVEL * np.sqrt([[12], [4], [4], [4]], dtype=np.float32))
    ramp = np.linspace(0, 1, count, dtype=np.float32)
    for target in scene.active(times_s[0], times_s[-1]):
        if target.tone_hz is None:
            continue
        phase = (2 * np.pi * (target.tone_hz * times_s % 1)).astype(np.float32)
        fade = np.minimum(times_s - target.start_s, target.end_s - times_s) / _FADE_S
        tone = _TONE_LEVEL * np.clip(fade, 0, 1) * (np.sin(phase) + 0.4 * np.sin(2 * phase))
        # Blocks are a picture long, so the gains at their ends describe the move between.
        start, end = panning_gains(target.directions(times_s[[0, -1]]))[..., None]
        channels += (start + (end - start) * ramp) * tone
    return channels.T
