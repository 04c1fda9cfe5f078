"""The units of an experiment's work: a run to train, and the scores to take of it."""

import json
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from viewcast.errors import ViewcastError
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.devices import torch_predictor
from viewcast.evaluation.scoring import evaluate
from viewcast.experiments.costs import count_flops
from viewcast.experiments.definition import AudienceSize, ModelVariant, Scoring
from viewcast.experiments.stored_scores import StoredScore
from viewcast.forecasting.loading import load
from viewcast.forecasting.predictor import Predictor
from viewcast.forecasting.runs import CONFIG, GRAPH, RunConfig, checksum
from viewcast.forecasting.torch_runner import TorchRunner, load_network
from viewcast.models.maps import FROM_AUDIENCE, NO_MAPS
from viewcast.models.network import Network, Preset
from viewcast.models.registry import NETWORKS, network_class
from viewcast.models.runner import Arrays, NetworkModel
from viewcast.sphere.directions import Floats
from viewcast.training.budget import Budget
from viewcast.training.distillation import rebuild_with_sampler
from viewcast.training.initialization import Start, choose_start
from viewcast.training.job import claim_run_folder, train_run
from viewcast.training.loop import accelerator
from viewcast.training.sampling import WindowSampler
from viewcast.training.saving import CHECKPOINT

_KEY_DIGITS = 10


def short_hash(fields: object) -> str:
    """Names a result by all that decides it, so that a stale one is never taken for it."""
    text = json.dumps(fields, sort_keys=True, default=str)
    return sha256(text.encode()).hexdigest()[:_KEY_DIGITS]


class RowKey(NamedTuple):
    """One row of an experiment's tables."""

    dataset: str
    audience: str
    variant: str


@dataclass(frozen=True)
class RunPlan:
    """A run to train. The fields are the arguments of `viewcast.train`."""

    model: str
    preset: str | None
    init: str | None
    settings: dict[str, Any]
    maps: str | None
    seed: int
    budget: Budget
    export: bool
    datasets: tuple[Dataset, ...]

    def start(self) -> Start:
        """Build the network, and refuse bad settings and leaks."""
        return choose_start(
            self.model, self.datasets, self.preset, self.init, self.settings, self.maps, self.seed
        )

    def fields(self) -> dict[str, Any]:
        """What decides the run, besides its code and its first weights."""
        return {
            "preset": self.preset,
            "settings": self.settings,
            "maps": self.maps,
            "seed": self.seed,
            "budget": asdict(self.budget),
            "export": self.export,
            "datasets": [dataset.checksum for dataset in self.datasets],
        }


@dataclass(frozen=True)
class ExperimentTrial:
    """One score: a variant with one seed, on one fold of a dataset, with one size of audience."""

    row: RowKey
    seed: int
    held_out_video: str | None
    variant: ModelVariant
    run: Path
    plan: RunPlan | None
    """None for a run that is scored as it is."""
    dataset: Dataset
    scoring: Scoring
    audience: AudienceSize
    counts_flops: bool
    scores_folder: Path

    @property
    def is_trained(self) -> bool:
        return (self.run / CONFIG).exists() and not (self.run / CHECKPOINT).exists()

    @property
    def score_file(self) -> Path:
        """Known once the run is trained, as it depends on the weights."""
        fields = [
            checksum(self.run / CONFIG),
            self.scoring.model_dump(exclude={"audiences"}),
            self.variant.model_dump(include={"sampler", "blank", "buffers"}),
            self.audience,
            self.counts_flops,
        ]
        return self.scores_folder / f"{self.run.name}-{short_hash(fields)}.json"

    @property
    def is_done(self) -> bool:
        return self.is_trained and self.score_file.exists()

    def describe(self) -> str:
        """For a log or an error."""
        fold = "" if self.held_out_video is None else f" without {self.held_out_video}"
        return f"{self.row.variant} on {self.row.dataset}{fold}, seed {self.seed}"

    def train(self) -> None:
        """Train the run, or finish it."""
        assert self.plan is not None
        with claim_run_folder(self.run):
            plan = self.plan
            train_run(plan.start(), plan.datasets, self.run, plan.budget, export=plan.export)

    def score(self) -> None:
        """Score the run on the training device, and store the result."""
        predictor, scoring = self.predictor(prefer_onnx=self.plan is None), self.scoring
        evaluation = evaluate(
            self.dataset,
            {self.row.variant: predictor},
            part=scoring.part,
            audience_size=None if self.audience == "all" else self.audience,
            live=scoring.live,
            best_of=scoring.best_of,
            max_windows=scoring.max_windows,
            tiles=scoring.tiles,
            fov=scoring.fov,
        )
        stored = StoredScore.of(evaluation, self.dataset, predictor.config)
        stored.facts["inputs"] = _describe_inputs(predictor.config, self.dataset)
        if self.variant.changes_network:
            stored.drop_tile_measures()  # The run's spread was fitted without the changes.
        if self.counts_flops and self._has_code(predictor.config):
            stored.measures["viewer_flops"], stored.measures["moment_flops"] = self._flops()
        stored.write(self.score_file)

    def predictor(self, prefer_onnx: bool) -> Predictor:
        """The run with the variant's changes: in ONNX Runtime, or on the training device."""
        config = RunConfig.read(self.run)
        is_formula = not config.checksums
        has_graph = GRAPH in config.checksums
        if not self.variant.changes_network and (is_formula or (prefer_onnx and has_graph)):
            return load(self.run)
        network, config = self._network()
        predictor = torch_predictor(self.row.variant, network, config, accelerator().device)
        if self.variant.blank:
            runner = _BlankingRunner(network, self.variant.blank)
            predictor.model = NetworkModel(network.signature, config.maps, runner)
        return predictor

    def _has_code(self, config: RunConfig) -> bool:
        """A finished run of someone else's model brings its graphs, and not its class."""
        return self.plan is not None or config.model in NETWORKS

    def _network(self) -> tuple[Network, RunConfig]:
        network: Network
        if sampler := self.variant.sampler:
            network, config = rebuild_with_sampler(
                self.run, sampler.method, sampler.steps, sampler.samples
            )
        else:
            config = RunConfig.read(self.run)
            kind = None if self.plan is None else network_class(self.plan.model)
            network = load_network(self.run, config, kind)
        check_changes(self.variant, network)
        for name, value in self.variant.buffers.items():
            network.get_buffer(name).fill_(value)
        return network, config

    def _flops(self) -> tuple[int, int]:
        network, _ = self._network()
        one_window = Preset(batch_size=1, mirror=False)
        batch = next(WindowSampler([self.dataset], network.signature, one_window, NO_MAPS, 0)(0, 0))
        return count_flops(network, {name: torch.as_tensor(rows) for name, rows in batch.items()})


def check_changes(variant: ModelVariant, network: Network) -> None:
    """Refuse changes that this network has nothing for, as the row would pass for an ablation."""
    for source in variant.blank:
        if source not in network.signature.maps:
            raise ViewcastError(f"blank names {source!r}, which this network does not read.")
    for name in variant.buffers:
        if name not in dict(network.named_buffers()):
            raise ViewcastError(f"buffers names {name!r}, which this network does not have.")


class _BlankingRunner(TorchRunner):
    """Reads zeros for some kinds of map, as a network does when a video lacks them."""

    def __init__(self, network: Network, sources: list[Any]) -> None:
        super().__init__(network)
        self._sources = sources

    def encode(self, maps: Arrays) -> Floats:
        return super().encode(maps | {name: np.zeros_like(maps[name]) for name in self._sources})


def _describe_inputs(config: RunConfig, dataset: Dataset) -> str:
    if config.model == "audience":
        return "audience"
    signature, inputs = config.signature, ["head"]
    if signature.reads_gaze and "gaze_u" in dataset.traces.frame.columns:
        inputs.append("gaze")
    if "ring" in signature.inputs:
        inputs.append("audience")
    if config.maps == FROM_AUDIENCE:
        sees_ahead = any(window.first + window.steps > 1 for window in signature.maps.values())
        inputs.append("audience maps" if sees_ahead else "past audience maps")
    elif config.maps != NO_MAPS:
        inputs += signature.maps
    return " + ".join(inputs)
