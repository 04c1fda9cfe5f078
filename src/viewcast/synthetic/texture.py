"""Drifting clouds and waving grass, so that a generated scene costs bits all over the sphere."""

import math

import numpy as np

from viewcast.media.content import Pictures
from viewcast.sphere.directions import Floats, grid_directions

_WIND_DEG_S = 1.5
_WAVE_PERIOD_S = 3.0
_CLOUD_COLOUR = np.array([242, 244, 248], np.float32)
_GRASS_TINT = np.array([13, 16, 7], np.float32)
"""What one standard deviation of the grass's noise adds to red, green and blue."""


def _fractal_noise(
    rng: np.random.Generator, rows: int, smoothness: float, widening: float
) -> Floats:
    """(rows, 2·rows) of unit variance, which wraps around. Amplitude falls as 1 / f^smoothness."""
    down, across = np.fft.fftfreq(rows)[:, None], np.fft.rfftfreq(2 * rows)
    largest_feature = 4 / rows
    frequency = np.hypot(np.hypot(down, widening * across), largest_feature)
    spectrum = np.fft.rfft2(rng.normal(size=(rows, 2 * rows))) / frequency**smoothness
    noise = np.fft.irfft2(spectrum)
    return np.asarray((noise - noise.mean()) / noise.std(), np.float32)


class Texture:
    """Fine, moving detail for a landscape's sky and ground.

    Args:
        seed: Decides the clouds and the grass.
        sky_share: (rows, 2·rows, 1), from 0 on the ground to 1 in the sky.
    """

    def __init__(self, seed: int, sky_share: Floats) -> None:
        rng, rows = np.random.default_rng([seed, 1]), len(sky_share)
        # Detail fades at the poles, where a row of the picture shrinks to a point.
        cos_pitch = np.sqrt(1 - grid_directions(rows, 1)[..., 2:] ** 2)
        fade = np.minimum(2 * cos_pitch, 1)
        self._sky = (fade * sky_share).astype(np.float32)
        clouds = _fractal_noise(rng, rows, smoothness=1.4, widening=2.5)[..., None]
        self._cloud_cover = np.clip(0.3 + 0.35 * clouds, 0, 1)
        grass = np.stack([_fractal_noise(rng, rows, 1.0, widening=1.3) for _ in range(3)])
        self._grass = (fade * (1 - sky_share) * grass[..., None]).astype(np.float32)

    def over(self, landscape: Pictures, time_s: float) -> Pictures:
        """The landscape with its texture at a media time."""
        cols = landscape.shape[1]
        whole, part = divmod(_WIND_DEG_S * time_s * cols / 360, 1)
        behind, ahead = (np.roll(self._cloud_cover, int(whole) + n, axis=1) for n in (0, 1))
        cover = self._sky * (behind + part * (ahead - behind))
        phase = 2 * np.pi * time_s / _WAVE_PERIOD_S
        still, swaying, following = self._grass
        grass = still + 0.5 * (math.cos(phase) * swaying + math.sin(phase) * following)
        picture = landscape + cover * (_CLOUD_COLOUR - landscape) + grass * _GRASS_TINT
        return np.asarray(np.clip(picture, 0, 255), np.uint8)
