"""How long a run trains, and how far it has come."""

import math
from dataclasses import astuple, dataclass, replace

from pydantic import BaseModel

from viewcast.errors import ViewcastError

_LARGEST_LIMIT = 1e12


class CurvePoint(BaseModel):
    """One row of a run's curves."""

    step: int
    seconds: float
    loss: float | None = None
    """The mean over the steps since the point before, in the first process."""
    learning_rate: float | None = None
    validation: float | None = None
    """Long OD in radians for a forecaster. None where the weights were not validated."""


class TrainingState(BaseModel):
    """What a checkpoint holds besides tensors."""

    step: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    """Of the steps alone, summed over the threads."""
    curve: list[CurvePoint] = []
    best_score: float = 0.0
    best_step: int = 0

    @property
    def scores(self) -> list[float]:
        """The result of each validation, the starting weights' first."""
        return [point.validation for point in self.curve if point.validation is not None]


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever limit comes first. Only steps and epochs repeat exactly.

    Attributes:
        steps: Updates of the weights.
        minutes: Time on the clock, validation included.
        epochs: One epoch draws as many windows as the training viewings hold.
        cpu_minutes: Processor time, summed over the threads, so that a busy machine shortens
            nobody's training. Validation is not charged, as it would cost a model that is slow to
            sample its steps.

    Raises:
        ViewcastError: A limit is not above 0.
    """

    steps: int | None = None
    minutes: float | None = None
    epochs: float | None = None
    cpu_minutes: float | None = None

    def __post_init__(self) -> None:
        if not all(limit is None or 0 < limit < _LARGEST_LIMIT for limit in astuple(self)):
            raise ViewcastError("Give a budget above 0, in steps, epochs or minutes.")

    def in_steps(self, steps_per_epoch: float) -> "Budget":
        """The same budget, with its epochs counted as steps."""
        if self.epochs is None:
            return self
        steps = math.ceil(self.epochs * steps_per_epoch)
        return replace(self, steps=min(steps, self.steps or steps), epochs=None)

    def share_used(self, state: TrainingState) -> float:
        """From 0 to 1. Epochs must have been turned into steps."""
        shares = [
            state.step / (self.steps or math.inf),
            state.seconds / 60 / (self.minutes or math.inf),
            state.cpu_seconds / 60 / (self.cpu_minutes or math.inf),
        ]
        return min(max(shares), 1.0)
