"""Turns a model's bare paths into a distribution, from the errors it made on `val` viewers."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel

from viewcast.models.runner import Prediction
from viewcast.sphere.directions import Directions, Floats, to_yaw_pitch, wrap_deg
from viewcast.sphere.mixture import Mixture, logistic_pdf

_MOST_PATHS = 16
_ROUNDS = 25
_MEAN_DEVIATION = 2 * np.log(2)
"""Of the standard logistic distribution."""


class Spread(BaseModel):
    """Blobs of a few widths around every path. Each field is (steps, widths)."""

    weight: list[list[float]]
    yaw_spread: list[list[float]]
    pitch_spread: list[list[float]]
    pitch_kept: list[list[float]]
    """The share of the path's pitch that a blob keeps, as heads tend to level out."""

    @classmethod
    def fit(cls, paths: Directions, future: Directions) -> "Spread":
        """Expectation-maximisation, for (n, samples, 25, 3) paths and the (n, 25, 3) truth."""
        yaw, pitch = _by_step(paths.astype(np.float32))
        true_yaw, true_pitch = _by_step(future[:, None].astype(np.float32))
        yaw_error = np.abs(wrap_deg(true_yaw - yaw))
        widths = np.array([0.2, 0.7, 2] if paths.shape[1] == 1 else [0.2, 1], np.float32)
        yaw_spread = pitch_spread = (yaw_error.mean(axis=(0, 2), keepdims=True) + 1) * widths
        weight = kept = np.ones_like(yaw_spread)

        def total(values: Floats) -> Floats:
            summed: Floats = values.sum(axis=(0, 2), keepdims=True) + 1e-9
            return summed

        for _ in range(_ROUNDS):
            pitch_error = np.abs(true_pitch - kept * pitch)
            fits = logistic_pdf(yaw_error, yaw_spread) * logistic_pdf(pitch_error, pitch_spread)
            responsibility = weight * fits + 1e-20
            responsibility /= responsibility.sum(axis=(2, 3), keepdims=True)
            mass = total(responsibility)
            weight = mass / mass.sum(axis=-1, keepdims=True)
            yaw_spread = np.maximum(total(responsibility * yaw_error) / mass / _MEAN_DEVIATION, 0.5)
            pitch_spread = np.maximum(
                total(responsibility * pitch_error) / mass / _MEAN_DEVIATION, 0.5
            )
            kept = np.clip(
                total(responsibility * true_pitch * pitch) / total(responsibility * pitch**2), 0, 1
            )
        fitted = (weight, yaw_spread, pitch_spread, kept)
        tables = (values[0, :, 0].astype(float).round(4).tolist() for values in fitted)
        return cls(**dict(zip(cls.model_fields, tables, strict=True)))

    def around(self, prediction: Prediction) -> Mixture:
        yaw, pitch = _by_step(centres_of(prediction))
        weight, yaw_spread, pitch_spread, kept = self._tables
        fields = (weight / yaw.shape[2], yaw, pitch * kept, yaw_spread, pitch_spread)
        shape = (*yaw.shape[:2], -1)
        return Mixture(*(field.reshape(shape) for field in np.broadcast_arrays(*fields)))

    @cached_property
    def _tables(self) -> Floats:
        tables = np.array([self.weight, self.yaw_spread, self.pitch_spread, self.pitch_kept])
        tables[0] /= tables[0].sum(axis=-1, keepdims=True)
        return tables[:, :, None].astype(np.float32)


def centres_of(prediction: Prediction) -> Directions:
    """(n, samples, 25, 3): the paths that a spread is laid around."""
    paths = prediction.paths
    return prediction.directions()[:, None] if paths is None else paths[:, :_MOST_PATHS]


def _by_step(paths: Directions) -> tuple[Floats, Floats]:
    """Yaw and pitch as (n, steps, samples, 1)."""
    return to_yaw_pitch(paths.swapaxes(1, 2)[:, :, :, None])
