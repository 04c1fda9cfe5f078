import json
from pathlib import Path
from typing import Annotated

import typer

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
from viewcast.cli.streaming_options import (
    FovOption,
    ManifestOption,
    SegmentOption,
    TilesOption,
    VideoOption,
    parse_fov,
    parse_tiles,
)


def simulate(
    source: TracesArgument,
    manifest: ManifestOption,
    network: Annotated[
        list[Path],
        typer.Option(metavar="PATH", help="A network trace, or a folder of them. Repeatable."),
    ],
    video: VideoOption = None,
    split: SplitOption = None,
    models: ModelsOption = None,
    part: PartOption = ScoredPart.TEST,
    buffer: Annotated[
        float, typer.Option(help="Most seconds buffered. uniform and plan always keep 40.")
    ] = 40.0,
    segment: SegmentOption = None,
    tiles: TilesOption = None,
    fov: FovOption = "110x90",
    content: ContentOption = None,
    direction: DirectionOption = Direction.HEAD,
    as_json: JsonOption = False,
    report: ReportOption = None,
    replays: Annotated[Path | None, typer.Option(help="Write each replay's figures here.")] = None,
    allow_seen: AllowSeenOption = False,
    allow_other_maps: AllowOtherMapsOption = False,
    seed: SeedOption = 0,
) -> None:
    """Replay held-out viewers over recorded networks. Default models: crowd and last-pose."""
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
        fov=parse_fov(fov),
        tiles=None if tiles is None else parse_tiles(tiles),
        segment_s=segment,
        content=content,
        direction=direction.value,
        allow_seen=allow_seen,
        allow_other_maps=allow_other_maps,
        seed=seed,
    )
    if replays:
        write_table(result.replays(), replays)
    if report:
        from viewcast.reports.streaming import write_report

        write_report(result, report)
    if as_json:
        typer.echo(json.dumps(result.summary(), indent=2))
    else:
        from viewcast.cli.output import print_table
        from viewcast.reports.simulation_tables import result_tables
        from viewcast.reports.simulation_verdict import caution, headline

        typer.echo(result.description + "\n")
        for table in result_tables(result):
            print_table(*table)
        typer.echo(f"{headline(result)}\n{caution(result)}".strip())


def register(app: typer.Typer) -> None:
    app.command()(simulate)
