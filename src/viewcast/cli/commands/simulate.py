import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from viewcast.cli.given_options import given_options
from viewcast.cli.options import (
    AllowOtherMapsOption,
    AllowSeenOption,
    ContentOption,
    Direction,
    DirectionOption,
    JsonOption,
    ModelsOption,
    PartOption,
    ReportOption,
    ScoredPart,
    SeedOption,
    SplitOption,
    TracesArgument,
)
from viewcast.cli.output import echo, print_table
from viewcast.cli.streaming_options import (
    SegmentOption,
    TilesOption,
    VideoOption,
    parse_columns,
    parse_fov,
    parse_tiles,
)

if TYPE_CHECKING:
    from viewcast.simulation.results import Simulation


def simulate(
    context: typer.Context,
    source: TracesArgument,
    manifest: Annotated[
        str,
        typer.Option(
            metavar="PATH",
            help="What is streamed: a folder from `encode --versions` or `package`, a tiled JSON "
            "or MPD, a folder of these, or a ladder in kbit/s such as 2000,6000,18000.",
        ),
    ],
    network: Annotated[
        list[Path],
        typer.Option(metavar="PATH", help="A network trace, or a folder of them. Repeatable."),
    ],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=HEADER",
            help="Name a column of the network traces, as in bandwidth_kbps=DL or time_ms=2. The "
            "roles are time, duration, bandwidth, bytes and latency. Repeatable.",
        ),
    ] = None,
    video: VideoOption = None,
    split: SplitOption = None,
    models: ModelsOption = None,
    part: PartOption = ScoredPart.TEST,
    buffer: Annotated[
        float, typer.Option(help="The most seconds of video that a policy holds.")
    ] = 40.0,
    segment: SegmentOption = None,
    tiles: TilesOption = None,
    fov: Annotated[
        str | None,
        typer.Option(help="The view in degrees. Default: 110x90, or 100x100 for an encode."),
    ] = None,
    content: ContentOption = None,
    direction: DirectionOption = Direction.HEAD,
    as_json: JsonOption = False,
    report: ReportOption = None,
    replays: Annotated[Path | None, typer.Option(help="Write each replay's figures here.")] = None,
    allow_seen: AllowSeenOption = False,
    allow_other_maps: AllowOtherMapsOption = False,
    seed: SeedOption = 0,
) -> None:
    """Replay held-out viewers over recorded networks.

    It counts bytes, viewed quality and stalls. Without --model, it tries crowd and last-pose.
    """
    from viewcast.files import check_outputs, check_outside, check_page_path
    from viewcast.logs.sources import files_of
    from viewcast.logs.writing import check_table_path, write_table
    from viewcast.simulation import simulator

    if replays:
        check_table_path(replays)
    check_page_path(report)
    check_outputs([replays], files_of(source, split, content, manifest, *network, *(models or ())))
    check_outside([replays], source)
    result = simulator.simulate(
        source,
        manifest,
        network,
        models or ["crowd", "last-pose"],
        video=video,
        split=split,
        part="val" if part is ScoredPart.VAL else "test",
        buffer_s=buffer,
        fov=None if fov is None else parse_fov(fov),
        tiles=None if tiles is None else parse_tiles(tiles),
        segment_s=segment,
        columns=parse_columns(column or []),
        content=content,
        direction=direction.value,
        allow_seen=allow_seen,
        allow_other_maps=allow_other_maps,
        seed=seed,
    )
    if replays:
        write_table(result.replays(), replays)
    if report:
        from viewcast.reports.simulation import write_report

        write_report(result, report, given_options(context))
    if as_json:
        echo(json.dumps(result.summary(), indent=2))
    else:
        _print_simulation(result)


def _print_simulation(simulation: "Simulation") -> None:
    from viewcast.reports.simulation_tables import result_tables
    from viewcast.reports.simulation_verdict import cautions, describe, explanation, headline

    names = {name: name for name in simulation.scores}
    echo(describe(simulation) + "\n")
    for table in result_tables(simulation, names):
        print_table(*table)
    paragraphs = [
        headline(simulation, names),
        *explanation(simulation, names),
        *cautions(simulation),
    ]
    echo("\n\n".join(paragraphs))


def register(app: typer.Typer) -> None:
    example = "viewcast simulate views.csv --manifest hall --network networks --report replay.html"
    app.command(epilog=f"Example: {example}")(simulate)
