"""A loaded model, shared by all the viewers that it tracks."""

import logging
from collections.abc import Iterable

import numpy as np

from viewcast.audience.sums import Audience
from viewcast.errors import ViewcastError, option
from viewcast.forecasting.forecast import Forecasts
from viewcast.forecasting.runs import RunConfig
from viewcast.forecasting.tracker import Tracker, gather, keep_memories
from viewcast.media.content import Content
from viewcast.models.maps import FROM_AUDIENCE, NO_MAPS, kind_of
from viewcast.models.observations import Observations, VideoContext
from viewcast.models.runner import Model, Prediction
from viewcast.traces.clock import HORIZON_STEPS, STEP_S
from viewcast.traces.viewing import Viewing


class Predictor:
    """A loaded model, which any number of viewers and threads may share. `load` makes one.

    Attributes:
        name: The model as it was named to `load`.
        config: What its run records, such as `parameters` and `training`.
    """

    def __init__(self, name: str, model: Model, config: RunConfig) -> None:
        self.name, self.model, self.config = name, model, config
        self.allow_other_maps = False
        """Set this to give the model another kind of map than it was trained on."""
        self._reads = (config.signature.reads_gaze, "roll" in config.signature.inputs)
        self._noted_no_content = False

    def __repr__(self) -> str:
        return f"<Predictor {self.name}: {self.config.parameters:,} parameters>"

    def track(
        self,
        audience: Audience | None = None,
        content: Content | None = None,
        *,
        live: bool = False,
        state: bytes | None = None,
    ) -> Tracker:
        """Start to follow one viewer.

        Args:
            audience: The video's earlier viewers. Without it, `crowd` reads the poses alone.
            content: The video's maps, for a model that was trained on them.
            live: Whether the audience counts only up to the viewer's present.
            state: Bytes from an earlier `Tracker.state()`, in any process, to go on from.

        Returns:
            A tracker, which takes that viewer's poses and gives their forecasts.

        Raises:
            ViewcastError: If the model cannot read this content, or the state is damaged.
        """
        tracker = Tracker(self, self.scene(audience, content, live))
        if state is not None:
            tracker.restore(state)
        return tracker

    def forecast_many(self, trackers: Iterable[Tracker]) -> Forecasts:
        """Forecast for many viewers in one batch, which is far quicker than one at a time.

        Args:
            trackers: Each must have observed a pose. They may be watching different videos.

        Returns:
            What each tracker's `forecast()` would give, in their order.

        Raises:
            ViewcastError: If a tracker has observed no pose.
        """
        if not (batch := list(trackers)):
            return _no_forecasts()
        observations, now = gather(batch, *self._reads)
        prediction = self.model(observations)
        if prediction.memory is not None:
            keep_memories(batch, prediction.memory)
        return Forecasts(
            prediction, observations.scenes, now, observations.speed, self.config.spread
        )

    def forecast_recorded(self, observations: Observations) -> Forecasts:
        """Forecast from moments of recorded viewings, with no trackers.

        Args:
            observations: What `models.observations.observe` gives for those moments.

        Returns:
            One forecast for each moment.
        """
        if not len(observations):
            return _no_forecasts()
        now = observations.step * STEP_S
        return Forecasts(
            self.model(observations), observations.scenes, now, None, self.config.spread
        )

    def scene(
        self, audience: Audience | None = None, content: Content | None = None, live: bool = False
    ) -> VideoContext:
        """Bundle what is known of a video, once this model is known to read it.

        Args:
            audience: The video's earlier viewers. Without it, `crowd` reads the poses alone.
            content: The video's maps, for a model that was trained on them.
            live: Whether the audience counts only up to the viewer's present.

        Returns:
            The three together, for `Tracker.scene` or `observe`.

        Raises:
            ViewcastError: If one is of the wrong type, or the maps are not of the model's kind.
        """
        if not isinstance(audience, Audience | None):
            raise ViewcastError(
                f"audience is a {type(audience).__name__}. Give one video's Audience, such as "
                "Audience.from_traces(traces, video) or catalogue[video]."
            )
        if not isinstance(content, Content | None):
            raise ViewcastError(
                f"content is a {type(content).__name__}. Give one video's Content.load(folder)."
            )
        trained_on = self.config.maps
        if trained_on == NO_MAPS:
            return VideoContext(audience, None, live)
        if content is None:
            if trained_on != FROM_AUDIENCE and not self._noted_no_content:
                self._noted_no_content = True
                note = "%s was trained on %r maps, and forecasts without them. Pass %s."
                logging.getLogger(__name__).warning(note, self.name, trained_on, option("content"))
        elif kind_of(content) != trained_on and not self.allow_other_maps:
            raise ViewcastError(
                f"{self.name} was trained on {trained_on!r} maps, and {content.name} has "
                f"{kind_of(content)!r}. Train on these, or pass {option('allow_other_maps', True)}."
            )
        return VideoContext(audience, content, live)

    def check_unseen(self, viewings: Iterable[Viewing]) -> None:
        """Refuse to be scored on viewings that this model was trained on.

        Args:
            viewings: The held-out viewings.

        Raises:
            ViewcastError: If one of them, under any ids, was a training viewing.
        """
        if seen := self.config.first_trained_on(viewings):
            raise ViewcastError(
                f"{self.name} was trained on viewer {seen.viewer!r} of {seen.video!r}, which this "
                "split holds out. Use the split that it was trained with, or pass "
                f"{option('allow_seen', True)}."
            )


def _no_forecasts() -> Forecasts:
    path, blobs = np.zeros((0, HORIZON_STEPS, 2)), np.zeros((0, 5, HORIZON_STEPS, 1))
    return Forecasts(Prediction(path, blobs=blobs), [], np.zeros(0), None, None)
