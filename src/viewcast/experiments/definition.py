"""An experiment as its TOML file describes it."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from viewcast.datasets.registry import dataset_of
from viewcast.errors import ViewcastError, check_format_version, first_problem, option
from viewcast.evaluation.metrics import BENCHMARK_TILING
from viewcast.experiments.toml_files import expand_shorthand, experiment_file
from viewcast.files import StrPath
from viewcast.training.budget import Budget

FORMAT_VERSION = 1

AudienceSize = Annotated[int, Field(ge=0, strict=True)] | Literal["all"]
FigureName = Literal["differences", "horizon", "paths", "curves", "parameters"]
Measure = Literal[
    "long_od",
    "long_iou",
    "short_od",
    "short_iou",
    "coverage_area_3s",
    "calibration_error",
    "best_of",
    "best_of_candidates",
    "one_sample_od",
    "energy_score",
    "speed_deg_s",
    "true_speed_deg_s",
    "val_long_od",
    "steps",
    "kept_step",
    "training_s",
    "parameters",
    "viewer_flops",
    "moment_flops",
    "latency_ms",
]

_MOST_SEEDS = 1000
_QUICK_STEPS = 2
_QUICK_WINDOWS = 16
_QUICK_SETTINGS = {"batch_size": 8, "validation_windows": 8, "validate_every": _QUICK_STEPS}


class _Table(BaseModel):
    """A table of the file. A misspelt key is an error, since it would change a result unseen."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


class Scoring(_Table):
    """How runs are scored. The fields are those of `viewcast.evaluate`.

    Attributes:
        audiences: Each size of audience gives a table of its own.
    """

    part: Literal["val", "test"] = "test"
    audiences: list[AudienceSize] = Field(default=["all"], min_length=1)
    live: bool = False
    best_of: int = 0
    max_windows: int | None = None
    tiles: tuple[int, int] = (BENCHMARK_TILING.rows, BENCHMARK_TILING.cols)
    fov: float | tuple[float, float] = BENCHMARK_TILING.fov

    def with_changes(self, *others: "Scoring") -> "Scoring":
        """Each of `others` replaces the fields that were set in it."""
        changes = {name: getattr(o, name) for o in others for name in o.model_fields_set}
        return self.model_copy(update=changes)

    @property
    def is_benchmark(self) -> bool:
        """Whether published figures were measured in the same way, as far as is known."""
        usual = Scoring()
        return all(getattr(self, n) == getattr(usual, n) for n in ("part", "live", "tiles", "fov"))


class DatasetEntry(_Table):
    """One of `[datasets]`.

    Attributes:
        traces: A public dataset's name, or logs. By default, the entry's own name.
        split: A split file. By default, the public one or a split by viewer.
        content: The folder that `analyze` wrote, or a folder of such folders.
        direction: Follow the head, or the recorded gaze.
        hold_out_each_video: Train once for each video, on the others, and score on that one.
        scored: If false, it is only there for a variant's `train_on`.
        scored_videos: Score only these videos.
        budget: Replaces the experiment's.
        scoring: Changes to the experiment's and the variants'.
    """

    traces: str | None = None
    split: str | None = None
    content: str | None = None
    direction: Literal["head", "gaze"] = "head"
    hold_out_each_video: bool = False
    scored: bool = True
    scored_videos: list[str] | None = Field(default=None, min_length=1)
    budget: Budget | None = None
    scoring: Scoring = Scoring()


class SamplerChoice(_Table):
    """The arguments of `with_sampler`."""

    method: Literal["ddim", "ddpm", "distilled"] = "ddim"
    steps: int | None = None
    samples: int | None = None


class PublishedScore(_Table):
    """A paper's long OD in radians and long IoU in percent."""

    long_od: float
    long_iou: float


class ModelVariant(_Table):
    """One row of the tables: a `model` to train for each seed, or a finished `run` to score.

    Variants that differ only in how they are scored share their runs.

    Attributes:
        model: A name, or "file.py:Class".
        run: A run's folder, or the name of a bundled model.
        preset: By default, the model's first.
        init: Fine-tune this run or bundled model. By default, weights start at random.
        settings: Other values for fields of the preset, or for arguments of the network.
        maps: Read "audience" maps or "none", even where there is content.
        content: Read this subfolder of the dataset's content, such as one kind of saliency.
        train_on: Train once on these datasets together, and not on each one that is scored.
        budget: Replaces the dataset's and the experiment's.
        datasets: Score only on these.
        scoring: Changes to the experiment's.
        sampler: Score a run of DiffVP with this sampler.
        blank: Score with zeros in place of these maps.
        buffers: Score with these buffers of the network filled with a value.
        against: The variant that this one's difference is taken from.
        published: A paper's figures for this row, by dataset.
    """

    model: str | None = None
    run: str | None = None
    preset: str | None = None
    init: str | None = None
    settings: dict[str, Any] = {}
    maps: Literal["audience", "none"] | None = None
    content: str | None = None
    train_on: list[str] = []
    budget: Budget | None = None

    datasets: list[str] | None = None
    scoring: Scoring = Scoring()
    sampler: SamplerChoice | None = None
    blank: list[Literal["saliency", "audio", "frames"]] = []
    buffers: dict[str, float] = {}

    against: str | None = None
    published: dict[str, PublishedScore] = {}

    @model_validator(mode="after")
    def _trains_or_is_finished(self) -> Self:
        if (self.model is None) == (self.run is None):
            raise ValueError("give either a model to train or a run to score")
        for name in ("preset", "init", "settings", "maps", "train_on", "budget"):
            if self.run is not None and getattr(self, name):
                raise ValueError(f"a run is scored as it is, so it takes no {name}")
        return self

    @property
    def changes_network(self) -> bool:
        """Whether it is scored in another way than its run is stored."""
        return bool(self.sampler or self.blank or self.buffers)


class Experiment(_Table):
    """Named variants, each trained with each seed on each dataset, and scored alike.

    Attributes:
        title: Of the tables.
        note: Printed under the title.
        seeds: Runs of each variant, with seeds from 0 up.
        budget: Of each run. By default, its preset's steps.
        scoring: How runs are scored.
        export: Write each run's ONNX graphs, which serving needs and scoring does not.
        against: The variant that differences are taken from. By default, the first.
        columns: The measures that the Markdown and LaTeX tables show.
        intervals_over: What the intervals in those tables resample.
        figures: The figures to draw.
        datasets: By name.
        variants: By name, in the order of the tables' rows.

    Example:
        >>> experiment = Experiment.read("diffvp-table3")
        >>> experiment.seeds, experiment.datasets["david"].budget.steps
        (3, 450)
    """

    format_version: int = FORMAT_VERSION
    title: str = "Experiment"
    note: str = ""
    seeds: int = Field(default=1, ge=1, le=_MOST_SEEDS, strict=True)
    budget: Budget = Budget()
    scoring: Scoring = Scoring()
    export: bool = True
    against: str | None = None
    columns: list[Measure] = ["long_od", "long_iou", "short_od", "steps"]
    intervals_over: list[Literal["viewers", "videos"]] = ["viewers"]
    figures: list[FigureName] = ["differences", "horizon", "paths", "curves"]
    datasets: dict[str, DatasetEntry] = Field(min_length=1)
    variants: dict[str, ModelVariant] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        _check_names("against", [self.against], self.variants)
        for name, variant in self.variants.items():
            _check_names(f"variants.{name}.against", [variant.against], self.variants)
            _check_names(f"variants.{name}.datasets", variant.datasets or [], self.datasets)
        return self

    @classmethod
    def read(cls, source: StrPath, quick: bool = False) -> "Experiment":
        """Open an experiment's file.

        Args:
            source: A TOML file, or the name of one that comes with viewcast.
            quick: Apply the file's `[quick]` table, and cut every run to one seed, two steps and
                a few windows. This checks in seconds that it runs; the scores mean nothing.

        Returns:
            The experiment, with `[defaults]` and `like` applied to its variants.

        Raises:
            ViewcastError: The file is missing, is not TOML, or has an unknown key or a bad value.
        """
        path = experiment_file(source)
        try:
            fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
            raise ViewcastError(f"{path} is not TOML in UTF-8: {error}.") from None
        if isinstance(version := fields.get("format_version"), int):
            check_format_version(path, version, FORMAT_VERSION)
        try:
            experiment = cls.model_validate({"title": path.stem} | expand_shorthand(fields, quick))
        except ValueError as error:
            problem = first_problem(error).replace("Value error, ", "").rstrip(".")
            raise ViewcastError(f"{path}: {problem}.") from None
        return experiment._shortened() if quick else experiment

    def with_changes(
        self,
        *,
        seeds: int | None = None,
        budget: Budget | None = None,
        preset: str | None = None,
        settings: Mapping[str, Any] | None = None,
        scoring: Scoring | None = None,
        against: str | None = None,
        variants: Sequence[str] = (),
    ) -> "Experiment":
        """Override the file, for every dataset and variant.

        Args:
            seeds: Runs of each variant.
            budget: Of every run.
            preset: Of every variant that is trained.
            settings: Added to those of every variant that is trained.
            scoring: The fields that were set in it apply to every variant.
            against: The variant that every difference is taken from.
            variants: Keep only these.

        Returns:
            A new experiment.

        Raises:
            ViewcastError: A name is none of the variants'.
        """
        _check_names(option("variant"), variants, self.variants)
        kept = {name: v for name, v in self.variants.items() if not variants or name in variants}
        _check_names(option("against"), [against], kept)

        rescored = scoring or Scoring()

        def changed(variant: ModelVariant) -> ModelVariant:
            fields: dict[str, Any] = {"scoring": variant.scoring.with_changes(rescored)}
            if against is not None or variant.against not in kept:
                fields["against"] = None
            if variant.model is not None:
                fields["settings"] = {**variant.settings, **(settings or {})}
                fields |= {"preset": preset or variant.preset, "budget": budget or variant.budget}
            return variant.model_copy(update=fields)

        fields = {
            "seeds": seeds or self.seeds,
            "against": against or (self.against if self.against in kept else None),
            "variants": {name: changed(variant) for name, variant in kept.items()},
            "datasets": {
                name: entry.model_copy(update={"scoring": entry.scoring.with_changes(rescored)})
                for name, entry in self.datasets.items()
            },
        }
        return self.model_copy(update=fields)

    def on_datasets(
        self,
        sources: Sequence[str] = (),
        splits: Sequence[StrPath] = (),
        content: Sequence[StrPath] = (),
    ) -> "Experiment":
        """Choose among the file's datasets, or bring others. Paths start from the current folder.

        Args:
            sources: Names of the file's datasets or of public ones, or logs. By default, all of
                the file's.
            splits: A split file for each dataset.
            content: Folders that `analyze` wrote: one for all datasets, or one for each.

        Returns:
            A new experiment. Variants that name their datasets are scored on new ones too.

        Raises:
            ViewcastError: The counts differ, or two datasets have one name.
        """
        entries: dict[str, DatasetEntry] = {}
        for source in sources or [name for name, entry in self.datasets.items() if entry.scored]:
            is_named = source in self.datasets or dataset_of(source)
            name = source if is_named else Path(source).resolve().stem
            if name in entries:
                raise ViewcastError(f"Two datasets are called {name!r}. Rename one.")
            logs = DatasetEntry(traces=None if is_named else _absolute(source))
            entries[name] = self.datasets.get(source, logs).model_copy(update={"scored": True})
        folders = list(content) * len(entries) if len(content) == 1 else content
        for field, paths in {"split": splits, "content": folders}.items():
            if paths and len(paths) != len(entries):
                raise ViewcastError(
                    f"There are {len(entries)} datasets and {len(paths)} of {option(field)}. "
                    "Give one for each, in their order."
                )
            for name, path in zip(entries, paths, strict=False):
                entries[name] = entries[name].model_copy(update={field: _absolute(path)})
        new = [name for name in entries if name not in self.datasets]
        variants = {
            name: v if v.datasets is None else v.model_copy(update={"datasets": v.datasets + new})
            for name, v in self.variants.items()
        }
        for name, entry in self.datasets.items():  # A variant may still train on these.
            entries.setdefault(name, entry.model_copy(update={"scored": False}))
        return self.model_copy(update={"datasets": entries, "variants": variants})

    def reference_of(self, variant: str) -> str:
        """The variant that this one's difference is taken from."""
        return self.variants[variant].against or self.against or next(iter(self.variants))

    def _shortened(self) -> "Experiment":
        shortened = self.with_changes(
            seeds=1,
            budget=Budget(steps=_QUICK_STEPS),
            settings=_QUICK_SETTINGS,
            scoring=Scoring(max_windows=_QUICK_WINDOWS),
        )
        note = "Quick mode only checks that the experiment runs. These figures mean nothing."
        return shortened.model_copy(update={"export": False, "note": note})


def _absolute(path: StrPath) -> str:
    # Not resolved, since it may be a glob.
    return str(Path(path).expanduser().absolute())


def _check_names(place: str, names: Sequence[str | None], known: Mapping[str, object]) -> None:
    for name in names:
        if name is not None and name not in known:
            choices = ", ".join(map(repr, known))
            raise ViewcastError(f"{place} names {name!r}. Choose from: {choices}.")
