"""Forecast where viewers of 360° video will look."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from viewcast.errors import ViewcastError

if TYPE_CHECKING:
    from viewcast.adaptation.allocation import Choice as Choice
    from viewcast.adaptation.allocation import allocate as allocate
    from viewcast.adaptation.allocation import choose_rungs as choose_rungs
    from viewcast.adaptation.encodes import Encode as Encode
    from viewcast.adaptation.loading import load_manifest as load_manifest
    from viewcast.adaptation.manifest import Manifest as Manifest
    from viewcast.audience.catalogue import Catalogue as Catalogue
    from viewcast.audience.sums import Audience as Audience
    from viewcast.datasets.reading import read_traces as read_traces
    from viewcast.encoding.catalogue import encode_catalogue as encode_catalogue
    from viewcast.encoding.encoder import encode as encode
    from viewcast.encoding.ladder import Rung as Rung
    from viewcast.encoding.savings import Savings as Savings
    from viewcast.encoding.savings import savings as savings
    from viewcast.encoding.tile_package import package as package
    from viewcast.evaluation.dataset import Dataset as Dataset
    from viewcast.evaluation.results import Evaluation as Evaluation
    from viewcast.evaluation.scoring import evaluate as evaluate
    from viewcast.evaluation.splits import Split as Split
    from viewcast.forecasting.forecast import Forecast as Forecast
    from viewcast.forecasting.forecast import Forecasts as Forecasts
    from viewcast.forecasting.loading import load as load
    from viewcast.forecasting.predictor import Predictor as Predictor
    from viewcast.forecasting.tracker import Tracker as Tracker
    from viewcast.media.analysis import analyze as analyze
    from viewcast.media.content import Content as Content
    from viewcast.simulation.bandwidth import NetworkTrace as NetworkTrace
    from viewcast.simulation.results import Simulation as Simulation
    from viewcast.simulation.simulator import simulate as simulate
    from viewcast.traces.table import Traces as Traces
    from viewcast.training.api import train as train

# Names load on first use, so that `viewcast --help` does not wait for NumPy and Polars.
_HOMES = {
    "Audience": "audience.sums",
    "Catalogue": "audience.catalogue",
    "Choice": "adaptation.allocation",
    "Content": "media.content",
    "Dataset": "evaluation.dataset",
    "Encode": "adaptation.encodes",
    "Evaluation": "evaluation.results",
    "Forecast": "forecasting.forecast",
    "Forecasts": "forecasting.forecast",
    "Manifest": "adaptation.manifest",
    "NetworkTrace": "simulation.bandwidth",
    "Predictor": "forecasting.predictor",
    "Rung": "encoding.ladder",
    "Savings": "encoding.savings",
    "Simulation": "simulation.results",
    "Split": "evaluation.splits",
    "Traces": "traces.table",
    "Tracker": "forecasting.tracker",
    "allocate": "adaptation.allocation",
    "analyze": "media.analysis",
    "choose_rungs": "adaptation.allocation",
    "encode": "encoding.encoder",
    "encode_catalogue": "encoding.catalogue",
    "evaluate": "evaluation.scoring",
    "load": "forecasting.loading",
    "load_manifest": "adaptation.loading",
    "package": "encoding.tile_package",
    "read_traces": "datasets.reading",
    "savings": "encoding.savings",
    "simulate": "simulation.simulator",
    "train": "training.api",
}
__all__ = ["ViewcastError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'viewcast' has no attribute {name!r}")
    return getattr(import_module(f"viewcast.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
