"""Saliency from motion and contrast, with no weights."""

import numpy as np

from viewcast.media.content import SALIENCY_SHAPE, Pictures
from viewcast.sphere.directions import Floats, grid_areas, grid_directions
from viewcast.sphere.smoothing import blur, to_unit_range

# Brightness, red against green, and blue against yellow.
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [-0.5, -0.5, 1]], np.float32) / 255
_COARSE = (32, 64)
_SPREAD_KAPPA = 60.0
_SURROUND_KAPPA = 6.0
_CODEC_NOISE = 0.015
_CLEAR_MOTION = 0.004
_CLEAR_CONTRAST = 0.01
_CUT_CHANGE, _CUT_SHARE = 0.1, 0.6
_WEIGHT_AT_POLES = 0.15
_ROUNDING_ERROR = 1e-5
_MOTION_WEIGHT = 3.0


def _contrast(colours: Floats) -> Floats:
    """How far each place's colour is from its surroundings', favouring the horizon."""
    # Sky and ground differ all the way round, which draws nobody to any one yaw.
    unusual = colours - colours.mean(axis=-1, keepdims=True)
    unusual -= blur(unusual, _SURROUND_KAPPA)
    cos_squared_pitch = 1 - grid_directions(*SALIENCY_SHAPE)[:, :1, 2].astype(np.float32) ** 2
    by_pitch = _WEIGHT_AT_POLES + (1 - _WEIGHT_AT_POLES) * cos_squared_pitch**4
    return blur(np.abs(unusual).sum(axis=1) * by_pitch, _SPREAD_KAPPA, _COARSE)


def _motion(colours: Floats, earlier: Floats) -> Floats:
    """Change that stands out from the change around it, which a moving camera causes."""
    change = np.maximum(np.abs(colours - earlier).sum(axis=1) - _CODEC_NOISE, 0)
    local = blur(change, _SPREAD_KAPPA, _COARSE)
    local = np.maximum(local - blur(local, _SURROUND_KAPPA) / 2, 0)
    # At a cut nearly everything changes, and none of it is motion.
    changed = (change > _CUT_CHANGE).mean(axis=2) @ grid_areas(len(change[0]), 1)[:, 0]
    local[changed > _CUT_SHARE] = 0
    return local


def _relative(maps: Floats, clear: float) -> Floats:
    """Peaks well above `clear` come to 1, and faint ones stay faint."""
    scaled: Floats = maps / (maps.max(axis=(1, 2), keepdims=True) + clear)
    return scaled


class MotionSaliency:
    """Whatever moves against its surroundings; where nothing does, whatever contrasts with them."""

    kind = "motion"
    rows = SALIENCY_SHAPE[0]

    def __call__(self, clip: Pictures, before: Pictures | None = None) -> Floats:
        # A video's first picture has none before it, so it is compared with its second.
        first = clip[:2][-1:] if before is None else before[-1:]
        pixels = np.concatenate([first, clip]).astype(np.float32)
        colours = _OPPONENTS @ pixels.reshape(len(pixels), -1, 3).mT
        colours = colours.reshape(-1, 3, *SALIENCY_SHAPE)
        motion = _relative(_motion(colours[1:], colours[:-1]), _CLEAR_MOTION)
        contrast = _relative(_contrast(colours[1:]), _CLEAR_CONTRAST)
        scores = (_MOTION_WEIGHT * motion + contrast) ** 2
        scores[scores < _ROUNDING_ERROR] = 0  # Or a blank picture would get a map.
        return to_unit_range(blur(scores, 2 * _SPREAD_KAPPA, SALIENCY_SHAPE))
