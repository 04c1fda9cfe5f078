"""Turns an experiment into its trials, and refuses what would fail after hours of training."""

import inspect
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from viewcast.datasets.registry import dataset_of
from viewcast.errors import ViewcastError, option
from viewcast.evaluation.dataset import Dataset
from viewcast.evaluation.scoring import benchmark_tiling, check_counts
from viewcast.evaluation.splits import Part, PartName
from viewcast.evaluation.windows import part_windows
from viewcast.experiments.definition import DatasetEntry, Experiment, ModelVariant, Scoring
from viewcast.experiments.trials import ExperimentTrial, RowKey, RunPlan, check_changes, short_hash
from viewcast.forecasting.loading import bundled_models, locate
from viewcast.forecasting.runs import CONFIG, RunConfig, checksum
from viewcast.media.content import ContentLibrary, folder_name
from viewcast.models.maps import FROM_AUDIENCE, NO_MAPS
from viewcast.models.registry import NETWORKS, network_class
from viewcast.training.distillation import check_sampler

_COSTS_IN_FLOPS = {"viewer_flops", "moment_flops"}

_log = logging.getLogger(__name__)


class Planner:
    """Opens each dataset once, and gives each run and score a place that only it can have."""

    def __init__(
        self, experiment: Experiment, folder: Path, base: Path, opened: Mapping[str, Dataset]
    ) -> None:
        """Relative paths start from `base`. Datasets that are in `opened` are not read again."""
        self._experiment, self._folder, self._base = experiment, folder.resolve(), base.resolve()
        self._opened = dict(opened)
        self._views: dict[tuple[object, ...], Dataset] = {}

    def trials(self) -> list[ExperimentTrial]:
        """Every trial, in the order of the tables."""
        trials: list[ExperimentTrial] = []
        for dataset in (name for name, e in self._experiment.datasets.items() if e.scored):
            self._dataset(dataset)
            for name, variant in self._experiment.variants.items():
                if variant.datasets is None or dataset in variant.datasets:
                    try:
                        own = list(self._trials_of(dataset, name, variant))
                        _check(own)
                    except ViewcastError as error:
                        raise ViewcastError(f"{name} on {dataset}: {error}") from None
                    trials += own
        if not trials:
            raise ViewcastError("No variant can be scored on these datasets. Add one that can.")
        return trials

    def _trials_of(
        self, dataset: str, name: str, variant: ModelVariant
    ) -> Iterator[ExperimentTrial]:
        experiment, entry = self._experiment, self._entry(dataset)
        scoring = experiment.scoring.with_changes(variant.scoring, entry.scoring)
        finished = None if variant.run is None else locate(self._run_place(variant.run)).resolve()
        maps = variant.maps if finished is None else RunConfig.read(finished).maps
        content = None if maps in (FROM_AUDIENCE, NO_MAPS) else self._content(dataset, variant)
        for video in self._folds(dataset, scoring):
            scored = self._view(dataset, content, video, scoring.part)
            if finished and RunConfig.read(finished).first_trained_on(
                scored.held_out(scoring.part)
            ):
                _log.warning("%s has seen what %s holds out, so it is left out.", name, dataset)
                return
            for seed in range(1 if finished else experiment.seeds):
                plan = None if finished else self._plan(dataset, variant, video, seed)
                for audience in dict.fromkeys(scoring.audiences):
                    yield ExperimentTrial(
                        row=RowKey(dataset, str(audience), name),
                        seed=seed,
                        held_out_video=video,
                        variant=variant,
                        run=finished if plan is None else self._run_folder(plan),  # type: ignore[arg-type]
                        plan=plan,
                        dataset=scored,
                        scoring=scoring,
                        audience=audience,
                        counts_flops=not _COSTS_IN_FLOPS.isdisjoint(experiment.columns),
                        scores_folder=self._folder_of(scored) / "scores",
                    )

    def _plan(self, dataset: str, variant: ModelVariant, video: str | None, seed: int) -> RunPlan:
        assert variant.model is not None
        if variant.train_on and video is not None:
            raise ViewcastError("train_on cannot be combined with hold_out_each_video.")
        model = self._model_place(variant.model)
        kind = network_class(model)
        datasets = tuple(
            self._view(name, None if variant.maps else self._content(name, variant), video)
            for name in variant.train_on or [dataset]
        )
        has_content = any(each.content for each in datasets)
        starts_at_random = variant.init is None
        usual = kind.settings_without_content if starts_at_random and not has_content else {}
        return RunPlan(
            model=model,
            # Without a preset, a name with bundled weights would be fine-tuned.
            preset=variant.preset or (next(iter(kind.presets)) if starts_at_random else None),
            init=None if variant.init is None else self._run_place(variant.init),
            settings=usual | variant.settings,
            maps=variant.maps,
            seed=seed,
            budget=variant.budget or self._entry(dataset).budget or self._experiment.budget,
            export=self._experiment.export,
            datasets=datasets,
        )

    def _run_folder(self, plan: RunPlan) -> Path:
        kind, fields = network_class(plan.model), plan.fields()
        place, _, name = plan.model.rpartition(":")
        fields["model"] = name
        if plan.preset in kind.presets:
            fields["recipe"] = kind.presets[plan.preset].model_dump(exclude_defaults=True)
        if plan.model not in NETWORKS:  # An edited file is a new model.
            source = place if place.endswith(".py") else inspect.getfile(kind)
            fields["source"] = checksum(Path(source))
        if plan.init is not None:
            RunConfig.read(locate(plan.init))
            fields["init"] = checksum(locate(plan.init) / CONFIG)
        label = f"{name}-{plan.preset or 'tuned'}-seed{plan.seed}-{short_hash(fields)}"
        return self._folder_of(plan.datasets[0]) / "runs" / folder_name(label)

    def _folder_of(self, dataset: Dataset) -> Path:
        # No other traces, split or content can share it.
        return self._folder / f"{folder_name(dataset.name)}-{dataset.checksum[:8]}"

    def _entry(self, name: str) -> DatasetEntry:
        """`train_on` may name traces that are not among those scored."""
        return self._experiment.datasets.get(name, DatasetEntry())

    def _dataset(self, name: str) -> Dataset:
        if name not in self._opened:
            entry = self._entry(name)
            traces = entry.traces or name
            source = traces if dataset_of(traces) else str(self._path(traces))
            split = None if entry.split is None else self._path(entry.split)
            self._opened[name] = Dataset.open(source, split, direction=entry.direction)
        return self._opened[name]

    def _content(self, dataset: str, variant: ModelVariant) -> Path | None:
        named, library = self._entry(dataset).content, self._dataset(dataset).content
        root = self._path(named) if named else library.folder.resolve() if library else None
        if variant.content is None:
            return root
        if root is None:
            raise ViewcastError(
                f"It reads the maps in a subfolder {variant.content!r}. "
                f"Give {option('content')} the folder that holds it."
            )
        return root / variant.content

    def _folds(self, dataset: str, scoring: Scoring) -> list[str] | list[None]:
        entry = self._entry(dataset)
        if not entry.hold_out_each_video:
            return [None]
        return entry.scored_videos or sorted(self._dataset(dataset).viewings(scoring.part))

    def _view(
        self, name: str, content: Path | None, held_out: str | None, scored: PartName | None = None
    ) -> Dataset:
        """The dataset with this content and fold: to train on, or to score the part `scored` of."""
        key = (name, content, held_out, scored)
        if key not in self._views:
            whole = self._dataset(name)
            parts: dict[str, Part] = {}
            if held_out is not None:
                for part in ("train", "val"):
                    videos = whole.split.part(part).videos or whole.traces.videos
                    others = [video for video in videos if video != held_out]
                    parts[part] = Part(viewers=whole.split.part(part).viewers, videos=others)
                parts["test"] = Part(viewers=whole.split.test.viewers, videos=[held_out])
            only = self._entry(name).scored_videos if held_out is None else [held_out]
            if scored is not None and only is not None:
                parts[scored] = Part(viewers=whole.split.part(scored).viewers, videos=only)
            view = replace(
                whole,
                split=whole.split.model_copy(update=parts),
                content=None if content is None else ContentLibrary(content),
            )
            # Equal views are one object, which looks for copied viewings only once.
            same = (other for other in self._views.values() if other.checksum == view.checksum)
            self._views[key] = next((other for other in same if other.name == view.name), view)
        return self._views[key]

    def _path(self, written: str) -> Path:
        return self._base / Path(written).expanduser()

    def _run_place(self, run: str) -> str:
        return run if run in bundled_models() or run in NETWORKS else str(self._path(run))

    def _model_place(self, model: str) -> str:
        place, _, name = model.rpartition(":")
        return f"{self._path(place)}:{name}" if place.endswith(".py") else model


def _check(trials: list[ExperimentTrial]) -> None:
    """Try all that is quick to try, once for each fold of a variant that has work left."""
    pending = {trial.held_out_video: trial for trial in trials if not trial.is_done}
    for trial in pending.values():
        scoring, dataset = trial.scoring, trial.dataset
        check_counts(scoring.best_of, None, scoring.max_windows)
        benchmark_tiling(scoring.tiles, scoring.fov)
        for moments in part_windows(dataset, scoring.part, scoring.max_windows).values():
            dataset.content_of([viewing for viewing, _ in moments])
        if trial.plan is None:
            if trial.variant.changes_network:
                trial.predictor(prefer_onnx=False)
            continue
        start = trial.plan.start()
        check_changes(trial.variant, start.network)
        if sampler := trial.variant.sampler:
            check_sampler(start.config, sampler.method, sampler.steps, sampler.samples)
