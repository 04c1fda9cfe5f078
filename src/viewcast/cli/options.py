"""Arguments and options that several commands share."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from viewcast.errors import ViewcastError

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Direction(StrEnum):
    HEAD = "head"
    GAZE = "gaze"


class ScoredPart(StrEnum):
    TEST = "test"
    VAL = "val"


TracesArgument = Annotated[
    str, typer.Argument(metavar="TRACES", help="A log, a folder or glob of logs, or a dataset.")
]
TablesArgument = Annotated[list[str], typer.Argument(metavar="TRACES", help="Logs or datasets.")]
DirectionOption = Annotated[
    Direction, typer.Option("--direction", help="Follow the head, or the recorded gaze.")
]
ModelOption = Annotated[str, typer.Option("--model", help="A model's name or a run's folder.")]
ModelsOption = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="MODEL", help="A name or a run's folder. Repeatable."),
]
SplitOption = Annotated[
    Path | None, typer.Option("--split", help="A split file. Default: a seeded split by viewer.")
]
SplitsOption = Annotated[
    list[Path] | None,
    typer.Option("--split", metavar="FILE", help="One for each table. Default: seeded, by viewer."),
]
AudienceOption = Annotated[
    str | None,
    typer.Option("--audience", help="Earlier viewers: traces, or a `viewcast audience` folder."),
]
ContentOption = Annotated[
    Path | None, typer.Option("--content", help="The folder that `viewcast analyze` wrote.")
]
FolderOption = Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
ReportOption = Annotated[Path | None, typer.Option("--report", help="Write an HTML report here.")]
SeedOption = Annotated[
    int, typer.Option("--seed", min=0, help="Seed of every random choice but the split.")
]
AllowSeenOption = Annotated[
    bool, typer.Option("--allow-seen", help="Score a run even on traces that it was trained on.")
]
AllowOtherMapsOption = Annotated[
    bool,
    typer.Option("--allow-other-maps", help="Give a run another kind of map than it trained on."),
]
MinutesOption = Annotated[float | None, typer.Option("--minutes", help="Time budget.")]
StepsOption = Annotated[
    int | None, typer.Option("--steps", help="Step budget, which repeats exactly.")
]
EpochsOption = Annotated[
    float | None, typer.Option("--epochs", help="Budget in passes over the training windows.")
]
TrainOption = Annotated[
    bool, typer.Option("--train/--no-train", help="With --no-train, list only the finished runs.")
]
PartOption = Annotated[
    ScoredPart, typer.Option("--part", help="Choose settings on val; report on test.")
]
MaxWindowsOption = Annotated[
    int | None,
    typer.Option("--max-windows", min=1, help="Score an even sample of about this many."),
]
SettingsOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Override the preset or the network."),
]


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    """Values are JSON where they can be, and otherwise text."""
    settings = {}
    for name, equals, value in (pair.partition("=") for pair in pairs or ()):
        if not equals:
            raise ViewcastError(f"--set {name!r} is not NAME=VALUE, as in --set batch_size=64.")
        try:
            settings[name] = json.loads(value)
        except ValueError:
            # As text, Python's False would switch a setting on.
            settings[name] = _SWITCHES.get(value.lower(), value)
    return settings
