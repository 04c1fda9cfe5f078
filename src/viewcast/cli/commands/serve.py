import os
from pathlib import Path
from typing import Annotated

import typer

from viewcast.cli import log_options
from viewcast.cli.options import (
    AllowOtherMapsOption,
    AudienceOption,
    ContentOption,
    Direction,
    DirectionOption,
    ModelOption,
)
from viewcast.cli.streaming_options import (
    TilesOption,
    parse_tiles,
)
from viewcast.errors import require_extra


def serve(
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    model: ModelOption = "crowd",
    audience: AudienceOption = None,
    direction: DirectionOption = Direction.HEAD,
    content: ContentOption = None,
    allow_other_maps: AllowOtherMapsOption = False,
    manifests: Annotated[
        str | None, typer.Option(help="A folder of manifests, one manifest, or a ladder in kbit/s.")
    ] = None,
    tiles: TilesOption = None,
    store: Annotated[
        Path | None,
        typer.Option(help="The file of posted viewings. Read-only without VIEWCAST_WRITE_TOKEN."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Count an audience only up to each viewer's present.")
    ] = False,
    form: log_options.FormOption = None,
    angles: log_options.AnglesOption = None,
    axes: log_options.AxesOption = None,
    flip: log_options.FlipOption = None,
    yaw_offset: log_options.YawOffsetOption = 0.0,
    time_unit: log_options.TimeUnitOption = None,
    video: Annotated[
        Path | None, typer.Option(help="A file for the live page. Default: a generated scene.")
    ] = None,
    video_id: Annotated[
        str | None, typer.Option(help="That file's id. Default: its name, less the extension.")
    ] = None,
    projection: Annotated[
        str | None, typer.Option(help="That file's layout: mono, top-bottom or side-by-side.")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes. One a core.")] = 1,
    max_connections: Annotated[
        int, typer.Option(min=1, help="Open WebSockets and requests, for each worker.")
    ] = 2000,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="VIEWCAST_TOKEN",
            help="What clients must send. Prefer VIEWCAST_TOKEN, which `ps` does not show.",
        ),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ORIGIN", help="Let this origin's pages call the service. Repeatable."
        ),
    ] = None,
) -> None:
    """Serve forecasts and rungs over HTTP and WebSockets, with a live page."""
    require_extra("serve", "The service")
    from viewcast.serving.settings import Settings

    settings = Settings(
        model=model,
        audience=audience,
        direction=direction.value,
        content=content,
        allow_other_maps=allow_other_maps,
        manifests=manifests,
        tiles=None if tiles is None else parse_tiles(tiles),
        store=store,
        live=live,
        convention=log_options.convention(form, angles, axes, flip, yaw_offset, time_unit),
        video=video,
        video_id=video_id,
        projection=projection,
        host=host,
        port=port,
        workers=workers,
        max_connections=max_connections,
        token=token,
        write_token=os.environ.get("VIEWCAST_WRITE_TOKEN") or None,
        allow_origins=allow_origin or (),
    )
    from viewcast.serving import running

    def announce(url: str) -> None:
        page = f"{url}/#token=YOUR_TOKEN" if token else f"{url}/"
        typer.echo(f"Serving {model} at {url}\nLive page: {page}")
        if store is not None:
            typer.echo(f"{store} is {'open to posts' if settings.write_token else 'read-only'}.")

    running.serve(settings, announce)


StoreArgument = Annotated[
    Path, typer.Argument(metavar="STORE", help="The file of `serve --store`.")
]


def snapshot(
    store: StoreArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The snapshot to write.")],
) -> None:
    """Copy a running service's posted audiences, for read-only replicas."""
    from viewcast.serving.store import AudienceStore

    videos = AudienceStore(store).snapshot(output)
    typer.echo(f"Wrote {videos} posted audiences to {output}. Serve it with --store {output}")


def forget(
    store: StoreArgument, video: Annotated[str, typer.Option(help="The video's id.")]
) -> None:
    """Delete one video's posted viewings for good, also under a running service."""
    from viewcast.serving.store import AudienceStore

    AudienceStore(store)  # Refuses a mistyped path, where a writable store would begin.
    viewings = AudienceStore(store, writable=True).forget(video)
    typer.echo(f"Deleted the {viewings:,} posted viewings of {video!r} from {store}")


def register(app: typer.Typer) -> None:
    app.command()(serve)
    app.command()(snapshot)
    app.command()(forget)
